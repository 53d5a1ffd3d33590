package tree

import (
	"bytes"
	"hash/maphash"
	"iter"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// PendingTree is a tree as it will be once every txn proposed so far is applied. It
// is what a leader validates against. It holds no data, only what checks and
// the digest need.
//
// Every change goes through the PendingTree before it reaches the tree, so an entry
// is never wrong, only in time redundant. Entries are dropped a layer at a
// time: the older layer goes once the tree has caught up with it. Its size is
// thus bounded by twice the work in flight.
//
// One goroutine owns a PendingTree, and holds the tree's read lock while using it.
type PendingTree struct {
	tree         *Tree
	newer, older *layer
	olderThrough jute.Zxid
	digest       txn.Digest
	hasher       hasher
	growth       growthQueue

	followsQuotas bool
	quotaPath     []byte

	undoing    bool
	undo       []savedEntry
	undoDigest txn.Digest
	undoGrowth int
}

// Entry is a node in a PendingTree. It is valid until the next Settle.
type Entry struct {
	entryState
	path []byte
	hash uint32
}

type entryState struct {
	Meta
	ACL    *ACL
	quota  *quotaValue
	exists bool
}

type savedEntry struct {
	entry *Entry
	state entryState
}

// NewPendingTree starts from t, which must have no txn in flight.
func NewPendingTree(t *Tree) *PendingTree {
	return &PendingTree{tree: t, newer: newLayer(), older: newLayer(), digest: t.digest}
}

// Digest returns the tree digest after the changes made so far.
func (d *PendingTree) Digest() txn.Digest { return d.digest }

// Settle drops entries that the tree has caught up with. proposed is the zxid of the last change made.
func (d *PendingTree) Settle(proposed jute.Zxid) {
	d.growth.dropThrough(d.tree.zxid)
	if d.tree.zxid >= d.olderThrough {
		d.older.reset()
		d.newer, d.older, d.olderThrough = d.older, d.newer, proposed
	}
}

// Find returns the node at path, or nil.
func (d *PendingTree) Find(path []byte) *Entry {
	if e := d.entry(path); e.exists {
		return e
	}
	return nil
}

func (d *PendingTree) entry(path []byte) *Entry {
	path = storedPath(path)
	hash := maphash.Bytes(d.tree.seed, path)
	if e := d.newer.find(path, uint32(hash)); e != nil {
		return e
	}
	e := d.newer.add(path, uint32(hash))
	if old := d.older.find(path, uint32(hash)); old != nil {
		e.entryState = old.entryState
	} else if id := d.tree.findHashed(path, hash); id != 0 {
		e.entryState = entryState{Meta: d.tree.nodes.at(id).Meta, ACL: d.tree.ACL(id), exists: true}
	}
	return e
}

// entries yields the newest entry of each path.
func (d *PendingTree) entries() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, l := range []*layer{d.newer, d.older} {
			for _, e := range l.entries[:l.used] {
				if (l == d.newer || d.newer.find(e.path, e.hash) == nil) && !yield(e) {
					return
				}
			}
		}
	}
}

// Mark starts a txn's changes, and ends with Keep or Undo.
func (d *PendingTree) Mark() {
	d.undoing, d.undoDigest, d.undoGrowth = true, d.digest, len(d.growth.txns)
}

// Keep accepts the changes since Mark.
func (d *PendingTree) Keep() {
	clear(d.undo)
	d.undoing, d.undo = false, d.undo[:0]
}

// Undo takes back the changes since Mark.
func (d *PendingTree) Undo() {
	for i := len(d.undo) - 1; i >= 0; i-- {
		d.undo[i].entry.entryState = d.undo[i].state
	}
	d.digest = d.undoDigest
	d.growth.truncate(d.undoGrowth)
	d.Keep()
}

// save comes before every change to an entry.
func (d *PendingTree) save(e *Entry) {
	if d.undoing {
		d.undo = append(d.undo, savedEntry{e, e.entryState})
	}
}

// open starts a change that the digest covers.
func (d *PendingTree) open(e *Entry) {
	d.save(e)
	if e.exists {
		d.digest -= e.share(e.path)
	}
}

func (d *PendingTree) restat(e *Entry, change func(*Meta)) {
	d.open(e)
	d.hasher.restat(&e.Meta, change)
	d.digest += e.share(e.path)
}

// fill ends a change that gives an entry a value.
func (d *PendingTree) fill(e *Entry, data []byte) {
	e.setDataSize(data)
	d.quotaNodeFilled(e, data)
	d.hasher.seal(&e.Meta, e.path, data)
	d.digest += e.share(e.path)
}

// Create records a validated create.
func (d *PendingTree) Create(header *txn.Header, op *txn.Op, parent *Entry) {
	d.restat(parent, func(m *Meta) { m.childCreated(header.Zxid, op.Version) })
	parent.Children++

	e := d.entry(op.Path)
	d.open(e)
	e.entryState = entryState{Meta: newMeta(header, OwnerOf(op, header.Session)), ACL: d.tree.acls.shared(op.ACL), exists: true}
	d.fill(e, op.Data)
	d.growth.add(header.Zxid, d.CreateGrowth(header, op))
	d.quotaNodeCreated(e)
	d.account(e.path, Usage{Count: 1, Bytes: int64(len(op.Data))})
	if op.Ephemeral {
		d.newer.ephemerals[header.Session] = append(d.newer.ephemerals[header.Session], e)
	}
}

// Delete records a validated delete.
func (d *PendingTree) Delete(zxid jute.Zxid, e, parent *Entry) {
	d.restat(parent, func(m *Meta) { m.childDeleted(zxid) })
	parent.Children--
	size := e.DataSize()
	d.growth.add(zxid, Size{Nodes: -1, Bytes: -nodeFootprint(e.path, size, e.Owner)})
	d.open(e)
	e.entryState = entryState{}
	d.account(e.path, Usage{Count: -1, Bytes: -int64(size)})
}

// SetData records a validated setData.
func (d *PendingTree) SetData(header *txn.Header, op *txn.Op, e *Entry) {
	change := len(op.Data) - e.DataSize()
	d.growth.add(header.Zxid, d.SetDataGrowth(op, e))
	d.open(e)
	e.dataSet(header, op.Version)
	d.fill(e, op.Data)
	if change != 0 {
		d.account(e.path, Usage{Bytes: int64(change)})
	}
}

// SetACL records a validated setACL.
func (d *PendingTree) SetACL(zxid jute.Zxid, op *txn.Op, e *Entry) {
	d.growth.add(zxid, d.SetACLGrowth(op))
	d.restat(e, func(m *Meta) { m.Aversion = op.Version })
	e.ACL = d.tree.acls.shared(op.ACL)
}

// CloseSession deletes a session's ephemerals and reports each path, which is valid until Settle.
func (d *PendingTree) CloseSession(zxid jute.Zxid, session jute.SessionID, deleted func(path []byte)) {
	drop := func(path []byte) {
		if e := d.Find(path); e != nil && e.Owner == Owner(session) {
			d.Delete(zxid, e, d.Find(Parent(path)))
			deleted(e.path)
		}
	}
	for path := range d.tree.Ephemerals(session) {
		drop(path)
	}
	for _, l := range []*layer{d.older, d.newer} {
		for _, e := range l.ephemerals[session] {
			drop(e.path)
		}
	}
}

// layer is a set of entries whose memory is reused after a reset.
type layer struct {
	index   hashTable // Holds positions in entries, plus one.
	entries []*Entry
	used    int
	// ephemerals lists creates, some of which may since be undone or deleted.
	ephemerals map[jute.SessionID][]*Entry
	// quotas likewise lists the paths that were given a limits node.
	quotas map[string]struct{}
}

func newLayer() *layer {
	return &layer{ephemerals: map[jute.SessionID][]*Entry{}, quotas: map[string]struct{}{}}
}

func (l *layer) find(path []byte, hash uint32) *Entry {
	position := l.index.find(hash, func(position uint32) bool { return bytes.Equal(l.entries[position-1].path, path) })
	if position == 0 {
		return nil
	}
	return l.entries[position-1]
}

func (l *layer) add(path []byte, hash uint32) *Entry {
	if l.used == len(l.entries) {
		l.entries = append(l.entries, new(Entry))
	}
	e := l.entries[l.used]
	l.used++
	*e = Entry{path: append(e.path[:0], path...), hash: hash}
	l.index.insert(hash, uint32(l.used))
	return e
}

func (l *layer) reset() {
	// A burst of large multis or long paths should not hold its memory for good.
	const keptEntries, keptPathBytes = 1 << 15, 256
	if l.used > keptEntries {
		*l = *newLayer()
		return
	}
	for i, e := range l.entries[:l.used] {
		l.index.remove(e.hash, uint32(i+1))
		if cap(e.path) > keptPathBytes {
			e.path = nil
		}
	}
	l.used = 0
	clear(l.ephemerals)
	clear(l.quotas)
}
