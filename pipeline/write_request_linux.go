package pipeline

import (
	"rookery/internal/model/txn"
	"rookery/jute"
)

// writeRequest is a decoded create, delete, setData, setACL or check. Its slices point into the frame.
type writeRequest struct {
	op              jute.Op
	version         int32
	path, data, acl []byte
	mode            jute.CreateMode
	ttlMillis       int64
}

// decode reads the body of a request of type op, and reports whether op is one of the types above.
func (w *writeRequest) decode(op jute.Op, d *jute.Decoder) bool {
	w.op, w.path = op, d.Buffer()
	switch op {
	case jute.OpSetData:
		w.data, w.version = d.Buffer(), d.Int32()
	case jute.OpCreate, jute.OpCreate2, jute.OpCreateContainer, jute.OpCreateTTL:
		w.data, w.acl, w.mode, w.ttlMillis = d.Buffer(), d.RawACLs(), jute.CreateMode(d.Int32()), -1
		if op == jute.OpCreateTTL {
			w.ttlMillis = d.Int64()
		}
	case jute.OpDelete, jute.OpCheck:
		w.version = d.Int32()
	case jute.OpSetACL:
		w.acl, w.version = d.RawACLs(), d.Int32()
	default:
		return false
	}
	return true
}

// wellFormedWrite is checked before a write leaves the reactor, because a Java
// 3.9 leader that cannot decode one gives its error txn a zxid already used.
// A multi is exempt: every leader gives a broken one a zxid of its own.
func wellFormedWrite(op jute.Op, body []byte) bool {
	d := jute.NewDecoder(body)
	switch op {
	case jute.OpMulti, jute.OpCloseSession:
	case jute.OpReconfig:
		_, _, _, _ = d.Buffer(), d.Buffer(), d.Buffer(), d.Int64()
	default:
		new(writeRequest).decode(op, &d)
	}
	return d.Err() == nil
}

// decodeMulti appends the entries of a multi to ops, and reports whether the whole is well formed.
func decodeMulti(ops []writeRequest, body []byte) ([]writeRequest, bool) {
	d := jute.NewDecoder(body)
	for {
		var header jute.MultiHeader
		header.Decode(&d)
		if header.Done || d.Err() != nil {
			return ops, d.Err() == nil
		}
		var w writeRequest
		if header.Op == jute.OpSetACL || !w.decode(header.Op, &d) || w.path == nil {
			return ops, false
		}
		if txn.IsCreate(w.op) && !w.takeTypeFromMode() {
			return ops, false
		}
		ops = append(ops, w)
	}
}

// takeTypeFromMode follows Java, where inside a multi the flags outrank the opcode.
func (w *writeRequest) takeTypeFromMode() bool {
	switch {
	case !validMode(w.mode) && w.op != jute.OpCreateTTL:
		return false
	case hasTTL(w.mode):
		w.op = jute.OpCreateTTL
	case w.mode == jute.Container:
		w.op, w.ttlMillis = jute.OpCreateContainer, -1
	case w.op == jute.OpCreateTTL:
		w.op, w.ttlMillis = jute.OpCreate, -1
	}
	return true
}

func validMode(mode jute.CreateMode) bool {
	return mode >= jute.Persistent && mode <= jute.TTLSequential
}
func hasTTL(mode jute.CreateMode) bool { return mode == jute.TTL || mode == jute.TTLSequential }

func isEphemeral(mode jute.CreateMode) bool {
	return mode == jute.Ephemeral || mode == jute.EphemeralSequential
}

func isSequential(mode jute.CreateMode) bool {
	return mode == jute.PersistentSequential || mode == jute.EphemeralSequential || mode == jute.TTLSequential
}
