package request

import (
	"rookery/internal/model/txn"
	"rookery/jute"
)

// Write is a decoded create, delete, setData, setACL or check. Its slices point into the request.
type Write struct {
	Op              jute.Op
	Version         int32
	Path, Data, ACL []byte
	Mode            jute.CreateMode
	TTLMillis       int64
}

// Decode reads the body of a request of type op, and reports whether op is one of the types above.
func (w *Write) Decode(op jute.Op, d *jute.Decoder) bool {
	w.Op, w.Path = op, d.Buffer()
	switch op {
	case jute.OpSetData:
		w.Data, w.Version = d.Buffer(), d.Int32()
	case jute.OpCreate, jute.OpCreate2, jute.OpCreateContainer, jute.OpCreateTTL:
		w.Data, w.ACL, w.Mode, w.TTLMillis = d.Buffer(), d.RawACLs(), jute.CreateMode(d.Int32()), -1
		if op == jute.OpCreateTTL {
			w.TTLMillis = d.Int64()
		}
	case jute.OpDelete, jute.OpCheck:
		w.Version = d.Int32()
	case jute.OpSetACL:
		w.ACL, w.Version = d.RawACLs(), d.Int32()
	default:
		return false
	}
	return true
}

// DecodeMulti appends the entries of a multi to writes, and reports whether the whole is well formed.
func DecodeMulti(writes []Write, body []byte) ([]Write, bool) {
	d := jute.NewDecoder(body)
	for {
		var header jute.MultiHeader
		header.Decode(&d)
		if header.Done || d.Err() != nil {
			return writes, d.Err() == nil
		}
		var w Write
		known := w.Decode(header.Op, &d)
		if !known || header.Op == jute.OpSetACL || w.Path == nil {
			return writes, false
		}
		if txn.IsCreate(w.Op) {
			if !w.HasValidMode() && w.Op != jute.OpCreateTTL {
				return writes, false
			}
			w.takeTypeFromMode()
		}
		writes = append(writes, w)
	}
}

// takeTypeFromMode follows Java, where inside a multi the flags outrank the opcode.
func (w *Write) takeTypeFromMode() {
	switch {
	case w.HasTTL():
		w.Op = jute.OpCreateTTL
	case w.Mode == jute.Container:
		w.Op, w.TTLMillis = jute.OpCreateContainer, -1
	case w.Op == jute.OpCreateTTL:
		w.Op, w.TTLMillis = jute.OpCreate, -1
	}
}

// HasValidMode reports whether a create's flags are any that ZooKeeper knows.
func (w *Write) HasValidMode() bool { return w.Mode >= jute.Persistent && w.Mode <= jute.TTLSequential }

// HasTTL reports whether a create's flags ask for a TTL node.
func (w *Write) HasTTL() bool { return w.Mode == jute.TTL || w.Mode == jute.TTLSequential }

// IsEphemeral reports whether a create's flags ask for an ephemeral node.
func (w *Write) IsEphemeral() bool {
	return w.Mode == jute.Ephemeral || w.Mode == jute.EphemeralSequential
}

// IsSequential reports whether a create's flags ask for a sequence number.
func (w *Write) IsSequential() bool {
	return w.Mode == jute.PersistentSequential || w.Mode == jute.EphemeralSequential || w.Mode == jute.TTLSequential
}
