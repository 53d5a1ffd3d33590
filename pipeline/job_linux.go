package pipeline

import (
	"encoding/binary"
	"time"

	"github.com/valyala/bytebufferpool"

	"rookery/internal/mpsc"
	"rookery/internal/security/auth"
	"rookery/jute"
)

// These are handshakes for an existing session. As with createSession, the body is the timeout. They are never on a wire.
const (
	opResume      jute.Op = -100
	opResumeLocal jute.Op = -101
)

var jobBuffers bytebufferpool.Pool

// job is the requests that one connection sent on in one turn. It belongs to one stage at a time.
type job struct {
	client *client
	who    []auth.Identity
	// frames holds length-prefixed requests, each with a whole header.
	frames *bytebufferpool.ByteBuffer
	cost   mpsc.Cost
	began  time.Duration
	// These are this job's parts of its client's.
	creating, promisedWatches int
	// local means that the session was local when the requests arrived.
	local bool
	// dropped means that the requests were never sequenced, and get no reply.
	dropped bool
}

func newJob(c *client) *job {
	return &job{client: c, who: c.who, frames: jobBuffers.Get(), local: c.local.Load()}
}

// add copies in a request and returns the bytes charged for it.
func (j *job) add(frame []byte, extra int) int64 {
	charge := int64(len(frame) + extra)
	j.frames.B = jute.AppendBuffer(j.frames.B, frame)
	j.cost.Items++
	j.cost.Bytes += charge
	return charge
}

func (j *job) releaseFrames() {
	if cap(j.frames.B) <= maxPooled {
		jobBuffers.Put(j.frames)
	}
	j.frames = nil
}

// request is one frame of a job. body points into the job.
type request struct {
	jute.RequestHeader
	body []byte
}

const lengthSize, lengthAndHeader = 4, 12

// peekRequest returns the opcode and the end of the first frame. The end is zero unless that is a whole request.
func peekRequest(frames []byte) (op jute.Op, end int) {
	if len(frames) < lengthAndHeader {
		return 0, 0
	}
	end = 4 + int(binary.BigEndian.Uint32(frames))
	if end < lengthAndHeader || end > len(frames) {
		return 0, 0
	}
	return jute.Op(binary.BigEndian.Uint32(frames[8:])), end
}

// nextRequest splits the first request off a non-empty tail of a job's frames.
func nextRequest(frames []byte) (r request, rest []byte) {
	end := 4 + int(binary.BigEndian.Uint32(frames))
	r.Xid, r.Op = jute.Xid(binary.BigEndian.Uint32(frames[4:])), jute.Op(binary.BigEndian.Uint32(frames[8:]))
	r.body = frames[lengthAndHeader:end:end]
	return r, frames[end:]
}

// isWrite reports whether a client's request of this type becomes a txn.
func isWrite(op jute.Op) bool {
	switch op {
	case jute.OpSetData, jute.OpCreate, jute.OpCreate2, jute.OpCreateContainer, jute.OpCreateTTL,
		jute.OpDelete, jute.OpSetACL, jute.OpMulti, jute.OpCloseSession, jute.OpReconfig:
		return true
	}
	return false
}

// isNodeRead reports whether the apply stage can answer a request of this type.
func isNodeRead(op jute.Op) bool {
	switch op {
	case jute.OpGetData, jute.OpExists, jute.OpGetChildren, jute.OpGetChildren2, jute.OpPing:
		return true
	}
	return false
}
