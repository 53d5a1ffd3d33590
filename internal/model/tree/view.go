package tree

import (
	"io"
	"slices"
	"sync/atomic"

	"rookery/internal/model/txn"
	"rookery/internal/yield"
	"rookery/jute"
)

// generation counts the views taken of a tree.
type generation uint64

// View is a tree frozen at one zxid, readable with no lock while the tree moves
// on. The tree copies a page or blob before its first change, so an open view
// costs at most one more copy of the tree.
type View struct {
	zxid       jute.Zxid
	digest     txn.Digest
	pages      pageTable
	slabs      [][]byte
	acls       []aclSlot
	sessions   orderedMap[jute.SessionID, int32]
	generation generation
	closed     atomic.Bool
}

// View freezes the present state. The caller must Close it.
func (t *Tree) View() *View {
	t.Sweep(sweptPerOp)
	t.views.newest++
	v := &View{
		zxid: t.zxid, digest: t.digest, generation: t.views.newest,
		pages: slices.Clone(t.nodes.pages), slabs: slices.Clone(t.blobs.slabs),
		acls: slices.Clone(t.acls.slots), sessions: t.sessions.cloneForIteration(),
	}
	t.views.open = append(t.views.open, v)
	return v
}

// Zxid returns the last zxid in the view.
func (v *View) Zxid() jute.Zxid { return v.zxid }

// Digest returns the tree digest at Zxid.
func (v *View) Digest() txn.Digest { return v.digest }

// Close lets the tree reuse what only this view needed. It needs no lock.
func (v *View) Close() {
	v.pages, v.slabs, v.acls, v.sessions.slots = nil, nil, nil, nil
	v.closed.Store(true)
}

// In a snapshot the open ACL has this id and is not in the table.
const storedOpenACL = -1

// WriteTo writes the session, ACL and node sections of a snapshot. It yields its processor after each chunk, so that
// requests do not wait behind it.
func (v *View) WriteTo(w io.Writer) (int64, error) {
	const chunk = 32 << 10
	var pacer yield.Pacer
	var written int64
	var err error
	b := make([]byte, 0, chunk+chunk/8)
	flushPast := func(size int) {
		if len(b) > size {
			if err == nil {
				var n int
				n, err = w.Write(b)
				written += int64(n)
				pacer.Yield()
			}
			b = b[:0]
		}
	}

	b = jute.AppendInt32(b, int32(v.sessions.len()))
	for id, timeout := range v.sessions.all() {
		b = jute.AppendInt32(jute.AppendInt64(b, id), timeout)
		flushPast(chunk)
	}

	var stored []aclID
	for id, slot := range v.acls {
		if slot.acl != nil && aclID(id) != openACLID {
			stored = append(stored, aclID(id))
		}
	}
	b = jute.AppendInt32(b, int32(len(stored)))
	for _, id := range stored {
		b = append(jute.AppendInt64(b, int64(id)), v.acls[id].acl.Encoded...)
		flushPast(chunk)
	}

	for _, n := range v.pages.subtree(rootID) {
		b = n.appendStored(b, v.slabs)
		flushPast(chunk)
		if err != nil {
			break
		}
	}
	b = jute.AppendBuffer(b, rootPath)
	flushPast(0)
	return written, err
}

func (n *node) appendStored(b []byte, slabs [][]byte) []byte {
	acl := int64(n.acl)
	if n.acl == openACLID {
		acl = storedOpenACL
	}
	b = jute.AppendInt64(jute.AppendBuffer(jute.AppendBuffer(b, n.path(slabs)), n.data(slabs)), acl)
	b = jute.AppendInt64(jute.AppendInt64(b, n.Czxid), n.Mzxid)
	b = jute.AppendInt64(jute.AppendInt64(b, n.Ctime), n.Mtime)
	b = jute.AppendInt32(jute.AppendInt32(jute.AppendInt32(b, n.Version), n.Creations), n.Aversion)
	return jute.AppendInt64(jute.AppendInt64(b, n.Owner), n.Pzxid)
}

// viewSet keeps blobs alive for the views that may read them.
type viewSet struct {
	newest  generation
	open    []*View       // Oldest first.
	retired []retiredBlob // Oldest first.
}

// retiredBlob is a blob that the tree no longer uses, but that the views up to and including a generation may still
// read.
type retiredBlob struct {
	ref     blobRef
	through generation
}

func (s *viewSet) any() bool { return len(s.open) > 0 }

func (s *viewSet) retire(ref blobRef) { s.retired = append(s.retired, retiredBlob{ref, s.newest}) }

// sweptPerOp is how many retired blobs Apply frees for each op. It is more than an op can retire, so the list shrinks,
// and few enough that no single txn has to free all that a snapshot kept alive.
const sweptPerOp = 64

// Sweep forgets the closed views, and frees up to most of the blobs that were kept only for them.
func (t *Tree) Sweep(most int) {
	s := &t.views
	if !s.any() && s.retired == nil {
		return
	}
	s.open = slices.DeleteFunc(s.open, func(v *View) bool { return v.closed.Load() })
	for n := 0; n < most && len(s.retired) > 0; n++ {
		if s.any() && s.open[0].generation <= s.retired[0].through {
			return
		}
		t.blobs.free(s.retired[0].ref)
		s.retired = s.retired[1:]
	}
	if len(s.retired) == 0 {
		s.retired = nil
	}
}
