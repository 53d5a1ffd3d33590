package sequence

import (
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/scheduler"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/pipeline/request"
	"rookery/pipeline/shared"
)

// validator turns write requests into txns, with Java's checks in Java's order,
// and records each success in the pending tree. It needs the tree's read lock.
type validator struct {
	state   *shared.State
	options *Options
	// tree is not replaced during a Service. pending is that tree as it will be once every proposed txn is applied.
	tree    *tree.Tree
	pending *tree.PendingTree

	// These hold for one batch. room is the memory that the znodes may need.
	now        scheduler.Instant
	room       int64
	heapIsFull bool
	// multiEntries counts those of the batch's multis.
	multiEntries int

	// These describe the request in hand. sessionStatus is OK unless its session has expired or moved.
	header        txn.Header
	who           []auth.Identity
	sessionStatus jute.Code
	isLocal       bool
	sizeBefore    tree.Size

	warnings *warnings
	// These are scratch space.
	entries   []request.Write
	path, acl []byte
}

type warnings struct{ noRoom, outOfNumbers, quota shared.Warning }

func (v *validator) start(state *shared.State, options *Options, t *tree.Tree) {
	*v = validator{state: state, options: options, tree: t, pending: tree.NewPendingTree(t), warnings: new(warnings)}
	v.warnings.quota.Burst = shared.WarningBurst
	if options.EnforceQuota {
		v.pending.FollowQuotas()
	}
}

// appendTxn appends the whole txn for a request. A refusal is a txn too.
func (v *validator) appendTxn(out, body []byte) []byte {
	start := len(out)
	out = v.header.Append(out)
	v.sizeBefore = v.pending.Size()
	code := jute.OK
	switch v.header.Type {
	case jute.OpMulti:
		out, code = v.appendMulti(out, body)
	case jute.OpCloseSession:
		out = v.appendCloseSession(out)
	case jute.OpCreateSession:
		out = append(out, body[:4]...) // The timeout.
	default:
		out, code = v.appendWrite(out, body)
	}
	if code != jute.OK {
		v.header.Type = jute.OpError
		return jute.AppendInt32(v.header.Append(out[:start]), code)
	}
	return txn.AppendDigest(out, v.pending.Digest())
}

func (v *validator) appendWrite(out, body []byte) ([]byte, jute.Code) {
	if !request.IsWrite(v.header.Type) { // A Java learner forwards a few types that clients must not send.
		return out, jute.Unimplemented
	}
	var w request.Write
	d := jute.NewDecoder(body)
	if known := w.Decode(v.header.Type, &d); !known || d.Err() != nil {
		return out, jute.MarshallingError
	}
	var op txn.Op
	if code := v.validate(&w, &op); code != jute.OK {
		return out, code
	}
	return op.Append(out), jute.OK
}

func (v *validator) appendMulti(out, body []byte) ([]byte, jute.Code) {
	var wellFormed bool
	v.entries, wellFormed = request.DecodeMulti(v.entries[:0], body)
	if !wellFormed {
		return out, jute.MarshallingError
	}
	// Expanding auth ACLs can make a txn far larger than its request, and Java cannot read one past this size.
	limit := len(out) + 2*v.options.MaxBuffer - 64
	out = jute.AppendInt32(out, int32(len(v.entries)))
	v.multiEntries += len(v.entries)
	v.pending.Mark()
	failed := false
	for i := range v.entries {
		var op txn.Op
		code := jute.RuntimeInconsistency
		if !failed {
			code = v.validate(&v.entries[i], &op)
		}
		if code != jute.OK {
			op, failed = txn.Op{Type: jute.OpError, Code: code}, true
		} else if op.Type == jute.OpCreate2 {
			op.Type = jute.OpCreate // Java 3.8 silently stops applying a multi at a create2.
		}
		out = op.AppendEntry(out)
		if len(out) > limit {
			v.pending.Undo()
			return out, jute.BadArguments
		}
	}
	if failed {
		v.pending.Undo()
	} else {
		v.pending.Keep()
	}
	return out, jute.OK
}

// appendCloseSession lists the session's ephemerals, so that replay over a fuzzy
// snapshot can restore their parents. A list too long for Java to read is left
// empty; every server then deletes by its own table.
func (v *validator) appendCloseSession(out []byte) []byte {
	out, start := jute.BeginFrame(out)
	limit := len(out) + min(v.options.MaxBuffer, 1<<20)/2
	var count int32
	v.pending.CloseSession(v.header.Zxid, v.header.Session, func(path []byte) {
		if len(out) <= limit {
			out = jute.AppendBuffer(out, path)
			count++
		}
	})
	if len(out) > limit {
		return out[:start+4]
	}
	jute.AppendInt32(out[:start], count)
	return out
}
