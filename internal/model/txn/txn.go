// Package txn encodes and decodes transactions: the bytes that are a log
// record's payload and a proposal's data alike.
package txn

import (
	"encoding/binary"
	"fmt"
	"slices"

	"rookery/jute"
)

// Digest is ZooKeeper's checksum of a whole tree.
type Digest uint64

// DigestVersion is the only digest algorithm that ZooKeeper has released.
const DigestVersion int32 = 2

// HeaderSize is the encoded size of a Header, and so the least size of a txn.
const HeaderSize = 32

// Header starts every txn. Time is in milliseconds since 1970.
type Header struct {
	Session jute.SessionID
	Cxid    jute.Xid
	Zxid    jute.Zxid
	Time    int64
	Type    jute.Op
}

// Append appends h.
func (h *Header) Append(b []byte) []byte {
	b = jute.AppendInt32(jute.AppendInt64(b, h.Session), h.Cxid)
	return jute.AppendInt32(jute.AppendInt64(jute.AppendInt64(b, h.Zxid), h.Time), h.Type)
}

// ZxidOf returns the zxid of an encoded txn of at least HeaderSize bytes.
func ZxidOf(payload []byte) jute.Zxid { return jute.Zxid(binary.BigEndian.Uint64(payload[12:])) }

// Follows reports whether next may come directly after prev in a history:
// counters have no gaps, and an epoch starts at 1. A standalone server's
// counter simply carries into the epoch.
func Follows(prev, next jute.Zxid) bool {
	return next == prev+1 || (next.Epoch() > prev.Epoch() && next.Counter() == 1)
}

// MayBorrowZxid reports whether payload is the error txn for a write that could not be decoded. Java 3.9 gives that txn
// no zxid of its own, and logs it under the zxid of the txn before it. It changes nothing in the tree.
func MayBorrowZxid(payload []byte) bool {
	var t Txn
	return t.Decode(payload) == nil && t.Type == jute.OpError && t.Ops[0].Code == jute.MarshallingError
}

// AppendDigest appends the optional last field of a txn.
func AppendDigest(b []byte, digest Digest) []byte {
	return jute.AppendInt64(jute.AppendInt32(b, DigestVersion), int64(digest))
}

// Txn is a decoded transaction. Its slices point into the payload.
type Txn struct {
	Header
	// Ops holds the entries of a multi, one delete per ephemeral listed in a
	// closeSession, and otherwise the txn's only operation.
	Ops []Op
	// Digest is that of the tree after this txn, if HasDigest.
	Digest    Digest
	HasDigest bool
}

// Decode fills t from payload, reusing the memory of t.Ops.
func (t *Txn) Decode(payload []byte) error {
	d := jute.NewDecoder(payload)
	t.Session, t.Cxid = jute.SessionID(d.Int64()), jute.Xid(d.Int32())
	t.Zxid, t.Time, t.Type = jute.Zxid(d.Int64()), d.Int64(), jute.Op(d.Int32())
	t.Ops = t.Ops[:0]
	err := t.decodeBody(&d)
	if err == nil {
		err = d.Err()
	}
	if err != nil {
		return fmt.Errorf("txn %v of type %d: %w", t.Zxid, t.Type, err)
	}
	t.HasDigest = len(d.Rest()) >= 12 && d.Int32() == DigestVersion
	if t.HasDigest {
		t.Digest = Digest(d.Int64())
	}
	return nil
}

func (t *Txn) decodeBody(d *jute.Decoder) error {
	switch t.Type {
	case jute.OpCloseSession:
		if closeHasNoList(d.Rest()) {
			return nil
		}
		for n := d.Count(); n > 0 && d.Err() == nil; n-- {
			t.nextOp(jute.OpDelete).Path = d.Buffer()
		}
	case jute.OpMulti:
		for n := d.Count(); n > 0 && d.Err() == nil; n-- {
			op := t.nextOp(jute.Op(d.Int32()))
			body := jute.NewDecoder(d.Buffer())
			if err := op.decode(&body); err != nil {
				return err
			}
		}
	default:
		return t.nextOp(t.Type).decode(d)
	}
	return nil
}

// closeHasNoList recognises a closeSession written with closeSessionTxn.enabled=false:
// nothing, or only a digest. Two paths cannot fit in a digest's twelve bytes.
func closeHasNoList(body []byte) bool {
	return len(body) == 0 || (len(body) == 12 && int32(binary.BigEndian.Uint32(body)) == DigestVersion)
}

// nextOp fills its op in place. To copy a struct that has just been built, the processor waits for every earlier store.
func (t *Txn) nextOp(kind jute.Op) *Op {
	t.Ops = slices.Grow(t.Ops, 1)[:len(t.Ops)+1]
	op := &t.Ops[len(t.Ops)-1]
	*op = Op{}
	op.Type = kind
	return op
}

// Failed reports whether t records a refused request, and so changes nothing.
func (t *Txn) Failed() bool {
	for i := range t.Ops {
		if t.Ops[i].Type == jute.OpError {
			return true
		}
	}
	return false
}
