package pipeline

import (
	"bytes"
	"math"
	"slices"

	"rookery/internal/model/tree"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/watch"
)

// The reads that both a reactor and the apply stage answer. All need the tree's lock.

// watchToSet is the watch that a read asks for, if kind is not zero. path points into the request.
type watchToSet struct {
	kind watch.Kind
	path []byte
}

func (p *Pipeline) permits(acl *tree.ACL, need jute.Perms, who []auth.Identity) bool {
	return acl.Anyone&need != 0 || p.authority.Permits(acl.Entries, need, who)
}

func (p *Pipeline) findReadable(path []byte, need jute.Perms, who []auth.Identity) (tree.NodeID, jute.Code) {
	if path == nil {
		return 0, jute.MarshallingError
	}
	id := p.tree.Find(path)
	if id == 0 {
		return 0, jute.NoNode
	}
	if !p.permits(p.tree.ACL(id), need, who) {
		return 0, jute.NoAuth
	}
	return id, jute.OK
}

// appendNodeRead appends the whole reply to a request for which isNodeRead holds.
func (p *Pipeline) appendNodeRead(out []byte, r request, who []auth.Identity) ([]byte, watchToSet) {
	zxid := p.tree.Zxid()
	if r.Op == jute.OpPing {
		return jute.EndFrame(beginReply(out, jute.XidPing, zxid, jute.OK)), watchToSet{}
	}
	d := jute.NewDecoder(r.body)
	path, wantsWatch := d.Buffer(), d.Bool()
	id, code := p.findReadable(path, jute.PermRead, who)
	if d.Err() != nil {
		code = jute.MarshallingError
	} else if code == jute.NoNode && r.Op == jute.OpExists && bytes.IndexByte(path, 0) >= 0 {
		code = jute.BadArguments
	}

	out, start := beginReply(out, r.Xid, zxid, code)
	if code == jute.OK {
		out = p.appendNode(out, r.Op, id, path)
	}
	out = jute.EndFrame(out, start)
	switch {
	case !wantsWatch, code != jute.OK && (code != jute.NoNode || r.Op != jute.OpExists):
		return out, watchToSet{}
	case code == jute.NoNode:
		return out, watchToSet{watch.Absent, path}
	case r.Op == jute.OpGetChildren, r.Op == jute.OpGetChildren2:
		return out, watchToSet{watch.Child, path}
	}
	return out, watchToSet{watch.Data, path}
}

// appendNode appends the body of a successful read.
func (p *Pipeline) appendNode(out []byte, op jute.Op, id tree.NodeID, path []byte) []byte {
	switch op {
	case jute.OpGetData:
		out = jute.AppendBuffer(out, p.tree.Data(id))
	case jute.OpGetChildren, jute.OpGetChildren2:
		// Growing a buffer step by step to hold a long list leaves several times its size as garbage.
		const longList, shortName = 1024, 16
		if count := p.tree.NumChildren(id); count > longList && cap(out)-len(out) < count*shortName {
			out = slices.Grow(out, p.tree.ChildrenSize(id, math.MaxInt))
		}
		start := len(out)
		out = p.tree.AppendChildren(out, id)
		if len(out)-start > p.config.MaxBuffer {
			p.warnLargeReply(path, len(out)-start)
		}
		if op == jute.OpGetChildren {
			return out
		}
	}
	var stat jute.Stat
	p.tree.Stat(id, &stat)
	return stat.Append(out)
}

func (p *Pipeline) warnLargeReply(path []byte, size int) {
	p.warnings.largeReply.Do(func() {
		p.logger.Warn("a list of children is larger than jute.maxbuffer; a client with that limit drops the reply and reconnects",
			"path", string(path), "bytes", size, "limit", p.config.MaxBuffer)
	})
}
