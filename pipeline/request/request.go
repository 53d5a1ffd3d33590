// Package request takes clients' requests apart and starts their replies, for every stage alike.
// It has no state, and copies nothing: what it returns points into what it was given.
package request

import (
	"encoding/binary"

	"rookery/internal/replication"
	"rookery/jute"
)

// These stand for the handshake of an existing session. As with createSession, the body is the timeout. No client can send them.
const (
	OpResume              = replication.OpResume
	OpResumeLocal jute.Op = -101
)

// The sizes of a frame's length, and of that with the xid and the opcode.
const (
	LengthSize      = 4
	LengthAndHeader = 12
)

// Request is a request whose body has not been decoded.
type Request struct {
	jute.RequestHeader
	Body []byte
}

// Peek returns the opcode and the end of the first of some length-prefixed frames, which
// may be malformed. The end is zero unless that frame is a whole request.
func Peek(frames []byte) (op jute.Op, end int) {
	if len(frames) < LengthAndHeader {
		return 0, 0
	}
	end = LengthSize + int(binary.BigEndian.Uint32(frames))
	if end < LengthAndHeader || end > len(frames) {
		return 0, 0
	}
	return jute.Op(binary.BigEndian.Uint32(frames[8:])), end
}

// Next splits the first request off the frames of a job, of which there must be one.
func Next(frames []byte) (r Request, rest []byte) {
	end := LengthSize + int(binary.BigEndian.Uint32(frames))
	r.Xid, r.Op = jute.Xid(binary.BigEndian.Uint32(frames[4:])), jute.Op(binary.BigEndian.Uint32(frames[8:]))
	r.Body = frames[LengthAndHeader:end:end]
	return r, frames[end:]
}

// IsWrite reports whether a client's request of this type becomes a txn.
func IsWrite(op jute.Op) bool {
	switch op {
	case jute.OpSetData, jute.OpCreate, jute.OpCreate2, jute.OpCreateContainer, jute.OpCreateTTL,
		jute.OpDelete, jute.OpSetACL, jute.OpMulti, jute.OpCloseSession, jute.OpReconfig:
		return true
	}
	return false
}

// IsNodeRead reports whether a request of this type is one of the common reads, which
// may follow a write of its connection down the pipeline and be answered by the apply stage.
func IsNodeRead(op jute.Op) bool {
	switch op {
	case jute.OpGetData, jute.OpExists, jute.OpGetChildren, jute.OpGetChildren2, jute.OpPing:
		return true
	}
	return false
}

// IsWellFormed is asked of a write or a sync before it leaves its server, because a Java
// 3.9 leader that cannot decode one gives its error txn a zxid that is already used.
// A multi is exempt: every leader gives a broken one a zxid of its own.
func (r Request) IsWellFormed() bool {
	d := jute.NewDecoder(r.Body)
	switch r.Op {
	case jute.OpMulti, jute.OpCloseSession:
	case jute.OpSync:
		d.Buffer()
	case jute.OpReconfig:
		_, _, _, _ = d.Buffer(), d.Buffer(), d.Buffer(), d.Int64()
	default:
		new(Write).Decode(r.Op, &d)
	}
	return d.Err() == nil
}

// OpSet has a bit for each of the opcodes below 64.
type OpSet uint64

// The common requests whose body starts with the path of one znode.
const (
	PathReads  OpSet = 1<<jute.OpGetData | 1<<jute.OpExists | 1<<jute.OpGetChildren | 1<<jute.OpGetChildren2
	PathWrites OpSet = 1<<jute.OpSetData | 1<<jute.OpDelete | 1<<jute.OpCreate | 1<<jute.OpCreate2
)

// Has reports whether op is in the set.
func (s OpSet) Has(op jute.Op) bool { return s>>uint32(op)&1 != 0 }
