package tree

import (
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"rookery/internal/model/txn"
	"rookery/internal/yield"
	"rookery/jute"
)

var (
	errViewClosed  = errors.New("the view of the tree has been closed")
	errViewWritten = errors.New("the view has been written once, and the tree has changed since it was taken")
)

// View is a tree as it was at one zxid, which any goroutine may write out while the tree moves on.
//
// It keeps no copy of the tree. A snapshot may list znodes in any order that has each after its parent, so a View marks
// those that it has yet to save, and reads them from the tree itself. Before the tree changes or deletes a marked znode,
// it saves that one out of turn, after any marked ancestors. So a marked znode is always as it was at the View's zxid.
//
// Saved znodes wait in a queue, already encoded, which WriteTo empties before it saves more. While the writer keeps up
// with the changes, a View takes a bit for each znode. If it stalls, the queue grows to the snapshot's size at most.
type View struct {
	tree     *Tree
	zxid     jute.Zxid
	digest   txn.Digest
	acls     []aclSlot
	sessions orderedMap[jute.SessionID, int32]

	// The rest is guarded by the tree's viewSet.
	unsaved nodeBits
	// cursor is a word of unsaved, before which no bit is set.
	cursor int
	queue  byteQueue
	// lineage is scratch space.
	lineage []NodeID

	written, treeChanged, closed bool
}

// viewSet is the open views of a tree.
type viewSet struct {
	// mu is held by a View while it reads the tree, for a block of the queue at a time, and by the tree for the whole
	// of a change. While count is zero the tree does without it: only View raises that, and never during a change.
	mu    sync.Mutex
	open  []*View
	count atomic.Int32
}

// View freezes the present state. The caller must Close it.
func (t *Tree) View() *View {
	v := &View{
		tree: t, zxid: t.zxid, digest: t.digest, unsaved: t.nodes.all(),
		acls: slices.Clone(t.acls.slots), sessions: t.sessions.cloneForIteration(),
	}
	t.views.mu.Lock()
	defer t.views.mu.Unlock()
	t.views.open = append(t.views.open, v)
	t.views.count.Add(1)
	return v
}

// Zxid returns the last zxid in the view.
func (v *View) Zxid() jute.Zxid { return v.zxid }

// Digest returns the tree digest at Zxid.
func (v *View) Digest() txn.Digest { return v.digest }

// Close ends the tree's work for this view. It needs no lock, and may be called twice.
func (v *View) Close() {
	views := &v.tree.views
	views.mu.Lock()
	defer views.mu.Unlock()
	if v.closed {
		return
	}
	v.closed, v.unsaved, v.queue = true, nil, byteQueue{}
	views.open = slices.DeleteFunc(views.open, func(other *View) bool { return other == v })
	views.count.Add(-1)
}

// tolerableBacklog is how much a View's queue may hold before its writer stops giving way to other work.
const tolerableBacklog = 1 << 20

// IsBehind reports whether changes to the tree are gaining on WriteTo, so that any pause in that costs memory.
func (v *View) IsBehind() bool {
	v.tree.views.mu.Lock()
	defer v.tree.views.mu.Unlock()
	return v.queue.size > tolerableBacklog
}

// mutable returns a node whose Stat, ACL or value is about to change, or that is about to be deleted.
func (t *Tree) mutable(id NodeID) *node {
	for _, v := range t.views.open {
		v.noteChange(id)
	}
	return t.nodes.at(id)
}

func (v *View) noteChange(id NodeID) {
	v.treeChanged = true
	v.save(id)
}

// save queues a node if it is unsaved, after those of its ancestors that are unsaved too.
func (v *View) save(id NodeID) {
	lineage := v.lineage[:0]
	for ; v.unsaved.has(id); id = v.tree.nodes.at(id).parent {
		v.unsaved.clear(id)
		lineage = append(lineage, id)
	}
	for _, id := range slices.Backward(lineage) {
		v.enqueue(v.tree.nodes.at(id))
	}
	if cap(lineage) > cap(v.lineage) {
		v.lineage = lineage
	}
}

func (v *View) enqueue(n *node) {
	var r record
	n.unpack(v.tree.blobs.slabs, &r)
	b, start := jute.BeginFrame(v.queue.room())
	b = jute.AppendInt32(jute.EndFrame(v.tree.appendPath(b, n), start), r.dataLen)
	if data := n.data(v.tree.blobs.slabs); len(data) <= blockSlack/2 {
		b = append(b, data...)
	} else {
		v.queue.pushRoom(b)
		v.queue.push(data)
		b = v.queue.room()
	}
	v.queue.pushRoom(r.appendStored(b))
}

// In a snapshot the open ACL has this id and is not in the table.
const storedOpenACL = -1

// appendStored appends what follows a node's value in a snapshot.
func (r *record) appendStored(b []byte) []byte {
	acl := int64(r.acl)
	if r.acl == openACLID {
		acl = storedOpenACL
	}
	b = append(b, make([]byte, storedStatSize)...)
	order, stat := binary.BigEndian, (*[storedStatSize]byte)(b[len(b)-storedStatSize:])
	order.PutUint64(stat[0:], uint64(acl))
	order.PutUint64(stat[8:], uint64(r.Czxid))
	order.PutUint64(stat[16:], uint64(r.Mzxid))
	order.PutUint64(stat[24:], uint64(r.Ctime))
	order.PutUint64(stat[32:], uint64(r.Mtime))
	order.PutUint32(stat[40:], uint32(r.Version))
	order.PutUint32(stat[44:], uint32(r.Creations))
	order.PutUint32(stat[48:], uint32(r.Aversion))
	order.PutUint64(stat[52:], uint64(r.Owner))
	order.PutUint64(stat[60:], uint64(r.Pzxid))
	return b
}

// WriteTo writes the session, ACL and node sections of a snapshot. It yields its processor after each block, so that
// requests do not wait behind it. It can be called again only while the tree has not changed since View.
func (v *View) WriteTo(w io.Writer) (int64, error) {
	if err := v.beginWriting(); err != nil {
		return 0, err
	}
	out := sectionWriter{to: w}
	v.writeSessionsAndACLs(&out)
	var block []byte
	for out.err == nil {
		block, out.err = v.nextBlock(block)
		if len(block) == 0 {
			break
		}
		out.write(block)
		if !v.IsBehind() {
			out.pacer.Yield()
		}
	}
	out.write(jute.AppendBuffer(nil, rootPath))
	return out.written, out.err
}

func (v *View) beginWriting() error {
	v.tree.views.mu.Lock()
	defer v.tree.views.mu.Unlock()
	switch {
	case v.closed:
		return errViewClosed
	case v.written && v.treeChanged:
		return errViewWritten
	case v.written:
		v.unsaved, v.cursor, v.queue = v.tree.nodes.all(), 0, byteQueue{}
	}
	v.written = true
	return nil
}

// nextBlock takes back the block before it. It returns no bytes once every node has been returned.
func (v *View) nextBlock(spent []byte) ([]byte, error) {
	v.tree.views.mu.Lock()
	defer v.tree.views.mu.Unlock()
	if v.closed {
		return nil, errViewClosed
	}
	v.queue.recycle(spent)
	for v.queue.full.Empty() && v.cursor < len(v.unsaved) {
		if word := v.unsaved[v.cursor]; word != 0 {
			v.save(NodeID(v.cursor*bitsPerWord + bits.TrailingZeros64(word)))
		} else {
			v.cursor++
		}
	}
	return v.queue.pop(), nil
}

func (v *View) writeSessionsAndACLs(out *sectionWriter) {
	b := jute.AppendInt32(nil, int32(v.sessions.len()))
	for id, timeout := range v.sessions.all() {
		b = out.writeIfFull(jute.AppendInt32(jute.AppendInt64(b, id), timeout))
	}
	var stored []aclID
	for id, slot := range v.acls {
		if slot.acl != nil && aclID(id) != openACLID {
			stored = append(stored, aclID(id))
		}
	}
	b = jute.AppendInt32(b, int32(len(stored)))
	for _, id := range stored {
		b = out.writeIfFull(append(jute.AppendInt64(b, int64(id)), v.acls[id].acl.Encoded...))
	}
	out.write(b)
}

// sectionWriter writes nothing after its first error.
type sectionWriter struct {
	to      io.Writer
	pacer   yield.Pacer
	written int64
	err     error
}

func (w *sectionWriter) write(b []byte) {
	if w.err == nil {
		var n int
		n, w.err = w.to.Write(b)
		w.written += int64(n)
	}
}

// writeIfFull returns what it has not written.
func (w *sectionWriter) writeIfFull(b []byte) []byte {
	if len(b) < blockSize {
		return b
	}
	w.write(b)
	w.pacer.Yield()
	return b[:0]
}
