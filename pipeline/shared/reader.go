package shared

import (
	"bytes"

	"rookery/internal/model/tree"
	"rookery/internal/scheduler"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/pipeline/request"
	"rookery/watch"
)

// Reader answers the common reads, for a frontend and for apply alike. Each has its own, and sets Tree while it holds the tree's lock.
type Reader struct {
	State *State
	// MaxBuffer is jute.maxbuffer.
	MaxBuffer int
	Tree      *tree.Tree
	Now       scheduler.Instant
	// Ahead is the stage's Lookahead for reads, which has mostly found their znodes already.
	Ahead *Lookahead
	// LongList is nil in apply.
	LongList *LongList
}

// WatchToSet is the watch that a read asks for, unless Kind is zero. Path points into the request.
type WatchToSet struct {
	Kind watch.Kind
	Path []byte
}

// Permits reports whether acl gives who any of the permissions in need.
func (s *State) Permits(acl *tree.ACL, need jute.Perms, who []auth.Identity) bool {
	return acl.Anyone&need != 0 || s.Authority.Permits(acl.Entries, need, who)
}

// Find returns the znode at path, if who may use it.
func (r *Reader) Find(path []byte, need jute.Perms, who []auth.Identity) (tree.NodeID, jute.Code) {
	if path == nil {
		return 0, jute.MarshallingError
	}
	id := r.Tree.FindWith(r.Ahead.paths.NextHint(), path)
	if id == 0 {
		return 0, jute.NoNode
	}
	if !r.State.Permits(r.Tree.ACL(id), need, who) {
		return 0, jute.NoAuth
	}
	return id, jute.OK
}

// AppendReply appends the whole reply to a request for which request.IsNodeRead holds.
func (r *Reader) AppendReply(out []byte, read request.Request, who []auth.Identity) ([]byte, WatchToSet) {
	zxid := r.Tree.Zxid()
	if read.Op == jute.OpPing {
		return request.AppendReply(out, jute.XidPing, zxid, jute.OK), WatchToSet{}
	}
	d := jute.NewDecoder(read.Body)
	path, wantsWatch := d.Buffer(), d.Bool()
	id, code := r.Find(path, jute.PermRead, who)
	if d.Err() != nil {
		code = jute.MarshallingError
	} else if code == jute.NoNode && read.Op == jute.OpExists && bytes.IndexByte(path, 0) >= 0 {
		code = jute.BadArguments
	}
	out, start := request.BeginReply(out, read.Xid, zxid, code)
	if code == jute.OK {
		out = r.AppendNode(out, read.Op, id, path)
	}
	out = jute.EndFrame(out, start)

	switch {
	case !wantsWatch:
		return out, WatchToSet{}
	case code == jute.NoNode && read.Op == jute.OpExists:
		return out, WatchToSet{watch.Absent, path}
	case code != jute.OK:
		return out, WatchToSet{}
	case read.Op == jute.OpGetChildren, read.Op == jute.OpGetChildren2:
		return out, WatchToSet{watch.Child, path}
	}
	return out, WatchToSet{watch.Data, path}
}

// AppendNode appends the body of a successful read.
func (r *Reader) AppendNode(out []byte, op jute.Op, id tree.NodeID, path []byte) []byte {
	switch op {
	case jute.OpGetData:
		out = jute.AppendBuffer(out, r.Tree.Data(id))
	case jute.OpGetChildren:
		return r.appendChildren(out, id, path)
	case jute.OpGetChildren2:
		out = r.appendChildren(out, id, path)
	}
	var stat jute.Stat
	r.Tree.Stat(id, &stat)
	return stat.Append(out)
}

func (r *Reader) appendChildren(out []byte, id tree.NodeID, path []byte) []byte {
	start := len(out)
	out = r.LongList.appendChildren(out, r.Tree, id)
	if size := len(out) - start; size > r.MaxBuffer && r.State.Warnings.LargeReply.Allow(r.Now) {
		r.State.Logger.Warn("a list of children is larger than jute.maxbuffer; a client with that limit drops the reply and reconnects",
			"path", string(path), "bytes", size, "limit", r.MaxBuffer)
	}
	return out
}
