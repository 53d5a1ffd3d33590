package sequence

import (
	"bytes"
	"cmp"
	"fmt"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
	"rookery/pipeline/request"
)

// validate checks one operation and, if it passes, makes its change in the pending tree.
// It fills op, whose slices last until the next call.
func (v *validator) validate(w *request.Write, op *txn.Op) jute.Code {
	op.Type, op.Path = w.Op, w.Path
	switch {
	case v.sessionStatus != jute.OK:
		return v.sessionStatus
	case txn.IsCreate(w.Op):
		return v.create(w, op)
	case w.Op == jute.OpDelete:
		return v.delete(w)
	case !tree.ValidPath(w.Path):
		return jute.BadArguments
	case w.Op == jute.OpSetData:
		return v.setData(w, op)
	case w.Op == jute.OpSetACL:
		return v.setACL(w, op)
	}
	return v.checkVersion(w, op)
}

func (v *validator) setData(w *request.Write, op *txn.Op) jute.Code {
	node, code := v.find(w.Path, jute.PermWrite)
	if code != jute.OK {
		return code
	}
	if code := v.checkQuota(w.Path, tree.Usage{Bytes: int64(len(w.Data) - node.DataSize())}); code != jute.OK {
		return code
	}
	op.Data = w.Data
	op.Version, code = nextVersion(node.Version, w.Version)
	if code != jute.OK {
		return code
	}
	if code := v.checkRewrite(op, node); code != jute.OK {
		return code
	}
	v.pending.SetData(&v.header, op, node)
	return jute.OK
}

// checkVersion is the check of a multi.
func (v *validator) checkVersion(w *request.Write, op *txn.Op) jute.Code {
	node, code := v.find(w.Path, jute.PermRead)
	if code == jute.OK {
		op.Version, code = nextVersion(node.Version, w.Version)
	}
	return code
}

func (v *validator) create(w *request.Write, op *txn.Op) (code jute.Code) {
	if code := cmp.Or(v.checkMode(w), checkHasParent(w.Path)); code != jute.OK {
		return code
	}
	op.ACL, code = v.resolveACL(w.ACL)
	if code != jute.OK {
		return code
	}
	parent, code := v.find(tree.Parent(w.Path), jute.PermCreate)
	if code != jute.OK {
		return code
	}
	// Agreed passwords show that every member is a Rookery, and not on its way back to Java, which cannot wrap.
	count, moves := parent.NextCount(parent.NearCountLimit() && v.state.Passwords.Load().Agreed())
	if w.IsSequential() {
		if !moves {
			return v.refuseNumber(tree.Parent(w.Path), parent)
		}
		v.path = fmt.Appendf(append(v.path[:0], w.Path...), "%010d", parent.Creations)
		op.Path = v.path
	}
	switch {
	case !tree.ValidPath(op.Path):
		return jute.BadArguments
	case v.pending.Find(op.Path) != nil:
		return jute.NodeExists
	case v.tree.Session(parent.Owner) != 0:
		return jute.NoChildrenForEphemerals
	}
	if code := v.checkQuota(op.Path, tree.Usage{Count: 1, Bytes: int64(len(w.Data))}); code != jute.OK {
		return code
	}
	op.Data, op.Version, op.TTLMillis = w.Data, count, w.TTLMillis
	op.Ephemeral = w.IsEphemeral() && w.Op != jute.OpCreateContainer
	if code := v.checkGrowth(op.Path, v.pending.CreateGrowth(&v.header, op)); code != jute.OK {
		return code
	}
	v.pending.Create(&v.header, op, parent)
	return jute.OK
}

func (v *validator) checkMode(w *request.Write) jute.Code {
	switch {
	case !w.HasValidMode(), w.Op == jute.OpCreateTTL && !w.HasTTL():
		return jute.BadArguments
	case v.isLocal && w.IsEphemeral():
		return jute.SessionExpired
	case !w.HasTTL():
	case !v.options.ExtendedTypes:
		return jute.Unimplemented
	case w.TTLMillis < 1 || w.TTLMillis > tree.MaxTTLMillis:
		return jute.BadArguments
	}
	return jute.OK
}

func (v *validator) refuseNumber(path []byte, parent *tree.Entry) jute.Code {
	if v.warnings.outOfNumbers.Allow(v.now) {
		way := "delete the parent and create it again"
		if parent.Creations > 0 {
			way += ", or let the numbers wrap, as they do once every member is a Rookery and rookery.sessionPasswords is not java"
		}
		v.state.Logger.Error("refusing sequential znodes under a parent that has run out of numbers; "+way, "parent", fmt.Sprintf("%.256s", path))
	}
	return jute.SystemError
}

func (v *validator) delete(w *request.Write) jute.Code {
	if code := checkHasParent(w.Path); code != jute.OK {
		return code
	}
	if tree.IsBuiltIn(w.Path) {
		return jute.BadArguments
	}
	parent, code := v.find(tree.Parent(w.Path), jute.PermDelete)
	if code != jute.OK {
		return code
	}
	node := v.pending.Find(w.Path)
	switch {
	case node == nil:
		return jute.NoNode
	case w.Version != jute.AnyVersion && w.Version != node.Version:
		return jute.BadVersion
	case node.Children > 0:
		return jute.NotEmpty
	}
	v.pending.Delete(v.header.Zxid, node, parent)
	return jute.OK
}

func (v *validator) setACL(w *request.Write, op *txn.Op) (code jute.Code) {
	op.ACL, code = v.resolveACL(w.ACL)
	if code != jute.OK {
		return code
	}
	node, code := v.find(w.Path, jute.PermAdmin)
	if code != jute.OK {
		return code
	}
	op.Version, code = nextVersion(node.Aversion, w.Version)
	if code != jute.OK {
		return code
	}
	if code := v.checkGrowth(w.Path, v.pending.SetACLGrowth(op)); code != jute.OK {
		return code
	}
	v.pending.SetACL(v.header.Zxid, op, node)
	return jute.OK
}

// resolveACL checks an ACL, and puts the client's identities in the place of its auth entries.
func (v *validator) resolveACL(requested []byte) ([]byte, jute.Code) {
	if bytes.Equal(requested, tree.OpenACL.Encoded) {
		return requested, jute.OK
	}
	d := jute.NewDecoder(requested)
	entries, code := v.state.Authority.Resolve(d.ACLs(), v.who)
	if code != jute.OK {
		return nil, code
	}
	v.acl = jute.AppendACLs(v.acl[:0], entries)
	if len(v.acl) > v.options.MaxBuffer-64 {
		return nil, jute.InvalidACL
	}
	return v.acl, jute.OK
}

func (v *validator) find(path []byte, need jute.Perms) (*tree.Entry, jute.Code) {
	node := v.pending.Find(path)
	if node == nil {
		return nil, jute.NoNode
	}
	if !v.state.Permits(node.ACL, need, v.who) {
		return nil, jute.NoAuth
	}
	return node, jute.OK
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

func nextVersion(current, expected int32) (int32, jute.Code) {
	switch {
	case expected != jute.AnyVersion && expected != current:
		return 0, jute.BadVersion
	case current+1 == jute.AnyVersion: // After wrapping round, a version must not become the wildcard.
		return 0, jute.OK
	}
	return current + 1, jute.OK
}
