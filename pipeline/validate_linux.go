package pipeline

import (
	"bytes"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/security/auth"
	"rookery/jute"
)

// validator turns write requests into txns, with Java's checks in Java's order,
// and records each success in the draft. It needs the tree's read lock.
type validator struct {
	p     *Pipeline
	draft *tree.PendingTree

	// The request in hand.
	header txn.Header
	who    []auth.Identity
	// standing is OK unless the session has expired or moved.
	standing jute.Code
	local    bool

	// room and crowded are the budget's word for this batch.
	room    int64
	crowded bool
	// before is the draft's size at the start of this txn.
	before tree.Size
	// outOfNumbers limits the warning that a parent has no sequence number left.
	outOfNumbers rate.Sometimes

	// multiEntries counts those of this batch's multis.
	multiEntries int

	entries   []writeRequest
	path, acl []byte
}

func (v *validator) start(p *Pipeline) {
	v.p, v.draft = p, tree.NewPendingTree(p.tree)
	v.outOfNumbers.Interval = 10 * time.Second
	if p.config.EnforceQuota {
		v.draft.FollowQuotas()
	}
}

// appendTxn appends the whole txn for a request. A refusal is a txn too.
func (v *validator) appendTxn(out []byte, body []byte) []byte {
	start := len(out)
	out = v.header.Append(out)
	v.before = v.draft.Size()
	code := jute.OK
	switch v.header.Type {
	case jute.OpMulti:
		out, code = v.appendMulti(out, body)
	case jute.OpCloseSession:
		out = v.appendClose(out)
	case jute.OpCreateSession:
		out = append(out, body[:4]...)
	default:
		var w writeRequest
		var op txn.Op
		switch d := jute.NewDecoder(body); {
		case !isWrite(v.header.Type): // A Java learner forwards a few types that clients must not send.
			code = jute.Unimplemented
		case !w.decode(v.header.Type, &d) || d.Err() != nil:
			code = jute.MarshallingError
		default:
			code = v.check(&w, &op)
			if code == jute.OK {
				out = op.Append(out)
			}
		}
	}
	if code != jute.OK {
		v.header.Type = jute.OpError
		return jute.AppendInt32(v.header.Append(out[:start]), code)
	}
	return txn.AppendDigest(out, v.draft.Digest())
}

func (v *validator) appendMulti(out, body []byte) ([]byte, jute.Code) {
	var wellFormed bool
	v.entries, wellFormed = decodeMulti(v.entries[:0], body)
	if !wellFormed {
		return out, jute.MarshallingError
	}
	// Expanding auth ACLs can make a txn far larger than its request, and Java cannot read one past this size.
	limit := len(out) + 2*v.p.config.MaxBuffer - 64
	out = jute.AppendInt32(out, int32(len(v.entries)))
	v.multiEntries += len(v.entries)
	v.draft.Mark()
	failed := false
	for i := range v.entries {
		var op txn.Op
		code := jute.RuntimeInconsistency
		if !failed {
			code = v.check(&v.entries[i], &op)
		}
		if code != jute.OK {
			op, failed = txn.Op{Type: jute.OpError, Code: code}, true
		} else if op.Type == jute.OpCreate2 {
			op.Type = jute.OpCreate // Java 3.8 silently stops applying a multi at a create2.
		}
		out = op.AppendEntry(out)
		if len(out) > limit {
			v.draft.Undo()
			return out, jute.BadArguments
		}
	}
	if failed {
		v.draft.Undo()
	} else {
		v.draft.Keep()
	}
	return out, jute.OK
}

// appendClose lists the session's ephemerals, so that replay over a fuzzy
// snapshot can restore their parents. A list too long for Java to read is left
// empty; every server then deletes by its own table.
func (v *validator) appendClose(out []byte) []byte {
	out, start := jute.BeginFrame(out)
	limit := len(out) + min(v.p.config.MaxBuffer, 1<<20)/2
	var count int32
	v.draft.CloseSession(v.header.Zxid, v.header.Session, func(path []byte) {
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

// check validates one operation and fills op, whose slices last until the next call.
func (v *validator) check(w *writeRequest, op *txn.Op) jute.Code {
	op.Type, op.Path = w.op, w.path
	switch {
	case v.standing != jute.OK:
		return v.standing
	case txn.IsCreate(w.op):
		return v.checkCreate(w, op)
	case w.op == jute.OpDelete:
		return v.checkDelete(w)
	case !tree.ValidPath(w.path):
		return jute.BadArguments
	case w.op == jute.OpSetACL:
		return v.checkSetACL(w, op)
	}
	need := jute.PermWrite
	if w.op == jute.OpCheck {
		need = jute.PermRead
	}
	node, code := v.find(w.path, need)
	if code == jute.OK && w.op == jute.OpSetData {
		code = v.checkQuota(w.path, tree.Usage{Bytes: int64(len(w.data) - node.DataSize())})
	}
	if code == jute.OK {
		op.Version, code = nextVersion(node.Version, w.version)
	}
	if code != jute.OK || w.op != jute.OpSetData {
		return code
	}
	op.Data = w.data
	code = v.checkRewrite(op, node)
	if code == jute.OK {
		v.draft.SetData(&v.header, op, node)
	}
	return code
}

func (v *validator) find(path []byte, need jute.Perms) (*tree.Entry, jute.Code) {
	node := v.draft.Find(path)
	if node == nil {
		return nil, jute.NoNode
	}
	if !v.p.permits(node.ACL, need, v.who) {
		return nil, jute.NoAuth
	}
	return node, jute.OK
}

func nextVersion(current, expected int32) (int32, jute.Code) {
	switch {
	case expected != jute.AnyVersion && expected != current:
		return 0, jute.BadVersion
	case current+1 == jute.AnyVersion: // After wrapping round, a version must not become the wildcard.
		return 0, jute.OK
	}
	return current + 1, jute.OK
}

func (v *validator) checkMode(w *writeRequest) jute.Code {
	switch {
	case !validMode(w.mode), w.op == jute.OpCreateTTL && !hasTTL(w.mode):
		return jute.BadArguments
	case v.local && isEphemeral(w.mode):
		return jute.SessionExpired
	case !hasTTL(w.mode):
	case !v.p.config.ExtendedTypes:
		return jute.Unimplemented
	case w.ttlMillis < 1 || w.ttlMillis > tree.MaxTTLMillis:
		return jute.BadArguments
	}
	return jute.OK
}

func checkHasParent(path []byte) jute.Code {
	switch {
	case path == nil:
		return jute.MarshallingError
	case !tree.HasParent(path):
		return jute.BadArguments
	}
	return jute.OK
}

func (v *validator) checkCreate(w *writeRequest, op *txn.Op) (code jute.Code) {
	code = v.checkMode(w)
	if code != jute.OK {
		return code
	}
	code = checkHasParent(w.path)
	if code != jute.OK {
		return code
	}
	op.ACL, code = v.resolveACL(w.acl)
	if code != jute.OK {
		return code
	}
	parent, code := v.find(tree.Parent(w.path), jute.PermCreate)
	if code != jute.OK {
		return code
	}
	count, moves := parent.NextCount(parent.NearCountLimit() && v.p.onlyRookeries())
	if isSequential(w.mode) {
		if !moves {
			return v.refuseNumber(tree.Parent(w.path), parent)
		}
		v.path = fmt.Appendf(append(v.path[:0], w.path...), "%010d", parent.Creations)
		op.Path = v.path
	}
	switch {
	case !tree.ValidPath(op.Path):
		return jute.BadArguments
	case v.draft.Find(op.Path) != nil:
		return jute.NodeExists
	case v.p.tree.Session(parent.Owner) != 0:
		return jute.NoChildrenForEphemerals
	}
	code = v.checkQuota(op.Path, tree.Usage{Count: 1, Bytes: int64(len(w.data))})
	if code != jute.OK {
		return code
	}
	op.Data, op.Version, op.TTLMillis = w.data, count, w.ttlMillis
	op.Ephemeral = isEphemeral(w.mode) && w.op != jute.OpCreateContainer
	code = v.checkGrowth(op.Path, v.draft.CreateGrowth(&v.header, op))
	if code == jute.OK {
		v.draft.Create(&v.header, op, parent)
	}
	return code
}

func (v *validator) refuseNumber(path []byte, parent *tree.Entry) jute.Code {
	v.outOfNumbers.Do(func() {
		way := "delete the parent and create it again"
		if parent.Creations > 0 {
			way += ", or let the numbers wrap, as they do once every member is a Rookery and rookery.sessionPasswords is not java"
		}
		v.p.logger.Error("refusing sequential znodes under a parent that has run out of numbers; "+way, "parent", fmt.Sprintf("%.256s", path))
	})
	return jute.SystemError
}

func (v *validator) checkDelete(w *writeRequest) jute.Code {
	if code := checkHasParent(w.path); code != jute.OK {
		return code
	}
	if tree.IsBuiltIn(w.path) {
		return jute.BadArguments
	}
	parent, code := v.find(tree.Parent(w.path), jute.PermDelete)
	if code != jute.OK {
		return code
	}
	node := v.draft.Find(w.path)
	switch {
	case node == nil:
		return jute.NoNode
	case w.version != jute.AnyVersion && w.version != node.Version:
		return jute.BadVersion
	case node.Children > 0:
		return jute.NotEmpty
	}
	v.draft.Delete(v.header.Zxid, node, parent)
	return jute.OK
}

func (v *validator) checkSetACL(w *writeRequest, op *txn.Op) (code jute.Code) {
	op.ACL, code = v.resolveACL(w.acl)
	if code != jute.OK {
		return code
	}
	node, code := v.find(w.path, jute.PermAdmin)
	if code != jute.OK {
		return code
	}
	op.Version, code = nextVersion(node.Aversion, w.version)
	if code != jute.OK {
		return code
	}
	code = v.checkGrowth(w.path, v.draft.SetACLGrowth(op))
	if code == jute.OK {
		v.draft.SetACL(v.header.Zxid, op, node)
	}
	return code
}

func (v *validator) resolveACL(requested []byte) ([]byte, jute.Code) {
	if bytes.Equal(requested, tree.OpenACL.Encoded) {
		return requested, jute.OK
	}
	d := jute.NewDecoder(requested)
	entries, code := v.p.authority.Resolve(d.ACLs(), v.who)
	if code != jute.OK {
		return nil, code
	}
	v.acl = jute.AppendACLs(v.acl[:0], entries)
	if len(v.acl) > v.p.config.MaxBuffer-64 {
		return nil, jute.InvalidACL
	}
	return v.acl, jute.OK
}

// checkQuota counts the writes in flight, which Java does not. A hard limit replaces the soft one, which only warns.
func (v *validator) checkQuota(path []byte, change tree.Usage) jute.Code {
	q, ok := v.draft.Quota(path)
	if !ok {
		return jute.OK
	}
	passes := func(limit tree.Usage) bool {
		return (change.Count != 0 && limit.Count >= 0 && q.Used.Count+change.Count > limit.Count) ||
			(change.Bytes != 0 && limit.Bytes >= 0 && q.Used.Bytes+change.Bytes > limit.Bytes)
	}
	refused := passes(q.Hard)
	if refused || passes(q.Soft) {
		v.p.warnings.quota.Do(func() {
			v.p.logger.Warn("a write passes its quota", "quota", string(q.Path), "refused", refused,
				"count", q.Used.Count+change.Count, "bytes", q.Used.Bytes+change.Bytes)
		})
	}
	if refused {
		return jute.QuotaExceeded
	}
	return jute.OK
}
