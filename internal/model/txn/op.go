package txn

import (
	"errors"

	"rookery/jute"
)

// ErrUnknownType is returned for a txn type that ZooKeeper 3.9 does not have.
var ErrUnknownType = errors.New("unknown txn type")

// Op is one operation of a txn. It holds results, not requests: sequence
// suffixes are filled in and auth ACLs are expanded. Type decides which fields count.
type Op struct {
	Type jute.Op
	// Version is the new version (setData, check), the new aversion (setACL)
	// or the parent's new stored cversion (creates).
	Version    int32
	Path, Data []byte
	// ACL is an encoded vector of entries.
	ACL           []byte
	TTLMillis     int64
	TimeoutMillis int32
	Code          jute.Code
	Ephemeral     bool
}

// IsCreate reports whether kind is one of the four ways to create a znode.
func IsCreate(kind jute.Op) bool {
	return kind == jute.OpCreate || kind == jute.OpCreate2 || kind == jute.OpCreateContainer || kind == jute.OpCreateTTL
}

func (op *Op) decode(d *jute.Decoder) error {
	switch op.Type {
	case jute.OpSetData, jute.OpReconfig:
		op.Path, op.Data, op.Version = d.Buffer(), d.Buffer(), d.Int32()
	case jute.OpCreate, jute.OpCreate2:
		op.Path, op.Data, op.ACL, op.Ephemeral = d.Buffer(), d.Buffer(), d.RawACLs(), d.Bool()
		op.Version = d.Int32()
	case jute.OpCreateContainer:
		op.Path, op.Data, op.ACL, op.Version = d.Buffer(), d.Buffer(), d.RawACLs(), d.Int32()
	case jute.OpCreateTTL:
		op.Path, op.Data, op.ACL, op.Version = d.Buffer(), d.Buffer(), d.RawACLs(), d.Int32()
		op.TTLMillis = d.Int64()
	case jute.OpDelete, jute.OpDeleteContainer:
		op.Path = d.Buffer()
	case jute.OpSetACL:
		op.Path, op.ACL, op.Version = d.Buffer(), d.RawACLs(), d.Int32()
	case jute.OpCheck:
		op.Path, op.Version = d.Buffer(), d.Int32()
	case jute.OpCreateSession:
		op.TimeoutMillis = d.Int32()
	case jute.OpError:
		op.Code = jute.Code(d.Int32())
	default:
		return ErrUnknownType
	}
	return d.Err()
}

// Append appends the body of op.
func (op *Op) Append(b []byte) []byte {
	switch op.Type {
	case jute.OpCreateSession:
		return jute.AppendInt32(b, op.TimeoutMillis)
	case jute.OpError:
		return jute.AppendInt32(b, op.Code)
	}
	b = jute.AppendBuffer(b, op.Path)
	switch op.Type {
	case jute.OpDelete, jute.OpDeleteContainer:
		return b
	case jute.OpSetData, jute.OpReconfig:
		b = jute.AppendBuffer(b, op.Data)
	case jute.OpCreate, jute.OpCreate2:
		b = jute.AppendBool(append(jute.AppendBuffer(b, op.Data), op.ACL...), op.Ephemeral)
	case jute.OpCreateContainer, jute.OpCreateTTL:
		b = append(jute.AppendBuffer(b, op.Data), op.ACL...)
	case jute.OpSetACL:
		b = append(b, op.ACL...)
	}
	b = jute.AppendInt32(b, op.Version)
	if op.Type == jute.OpCreateTTL {
		b = jute.AppendInt64(b, op.TTLMillis)
	}
	return b
}

// AppendEntry appends op as an entry of a multi.
func (op *Op) AppendEntry(b []byte) []byte {
	b, start := jute.BeginFrame(jute.AppendInt32(b, op.Type))
	return jute.EndFrame(op.Append(b), start)
}
