package tree

import (
	"bytes"
	"iter"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// PendingTree is a tree as it will be once every txn proposed so far is applied. A leader validates requests against
// it. It holds no values, only what the checks and the digest need.
//
// It has an entry for each path that a recent request has used, and reads every other path from the tree. Every change
// goes through the PendingTree before it reaches the tree, so an entry is never out of date. It only becomes redundant
// once the tree has caught up. Entries are kept in two layers, and the older layer is dropped whole when the tree has
// applied all of it. So there are at most twice as many entries as the txns in flight need.
//
// One goroutine owns a PendingTree, and holds the tree's read lock while using it.
type PendingTree struct {
	tree         *Tree
	newer, older *layer
	olderThrough jute.Zxid
	digest       txn.Digest
	hasher       hasher
	growth       growthQueue
	hint         Hint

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
func (p *PendingTree) Digest() txn.Digest { return p.digest }

// Settle drops entries that the tree has caught up with. proposed is the zxid of the last change made.
func (p *PendingTree) Settle(proposed jute.Zxid) {
	p.growth.dropThrough(p.tree.zxid)
	if p.tree.zxid >= p.olderThrough {
		p.older.reset()
		p.newer, p.older, p.olderThrough = p.older, p.newer, proposed
	}
}

// Expect gives a hint at the node that the next request will use.
func (p *PendingTree) Expect(hint Hint) { p.hint = hint }

// Find returns the node at path, or nil.
func (p *PendingTree) Find(path []byte) *Entry {
	if e := p.entry(path); e.exists {
		return e
	}
	return nil
}

func (p *PendingTree) entry(path []byte) *Entry {
	path = storedPath(path)
	hash := p.tree.hash(path)
	if e := p.newer.find(path, uint32(hash)); e != nil {
		return e
	}
	e := p.newer.add(path, uint32(hash))
	if old := p.older.find(path, uint32(hash)); old != nil {
		e.entryState = old.entryState
		return e
	}
	id := NodeID(p.hint)
	if !p.tree.isRight(p.hint, path) {
		id = p.tree.findHashed(path, hash)
	}
	if id != 0 {
		p.tree.nodes.at(id).unpackMeta(p.tree.blobs.slabs, &e.Meta)
		e.ACL, e.exists = p.tree.ACL(id), true
	}
	return e
}

// entries yields the newest entry of each path in the two layers.
func (p *PendingTree) entries() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, l := range []*layer{p.newer, p.older} {
			for _, e := range l.entries[:l.used] {
				if (l == p.newer || p.newer.find(e.path, e.hash) == nil) && !yield(e) {
					return
				}
			}
		}
	}
}

// Mark starts a group of changes that may have to be taken back, as those of a multi. Keep or Undo must follow.
func (p *PendingTree) Mark() {
	p.undoing, p.undoDigest, p.undoGrowth = true, p.digest, len(p.growth.txns)
}

// Keep accepts the changes since Mark.
func (p *PendingTree) Keep() {
	clear(p.undo)
	p.undoing, p.undo = false, p.undo[:0]
}

// Undo takes back the changes since Mark.
func (p *PendingTree) Undo() {
	for i := len(p.undo) - 1; i >= 0; i-- {
		p.undo[i].entry.entryState = p.undo[i].state
	}
	p.digest = p.undoDigest
	p.growth.truncate(p.undoGrowth)
	p.Keep()
}

// save records an entry for Undo. It must be called before every change to one.
func (p *PendingTree) save(e *Entry) {
	if p.undoing {
		p.undo = append(p.undo, savedEntry{e, e.entryState})
	}
}

// beginChange takes an entry out of the digest, before a change that the digest covers.
func (p *PendingTree) beginChange(e *Entry) {
	p.save(e)
	if e.exists {
		p.digest -= e.digestPart(e.path)
	}
}

func (p *PendingTree) restat(e *Entry, change func(*Meta)) {
	p.beginChange(e)
	p.hasher.restat(&e.Meta, change)
	p.digest += e.digestPart(e.path)
}

// finishWithData ends a change that gives an entry a value, and puts the entry back in the digest.
func (p *PendingTree) finishWithData(e *Entry, data []byte) {
	e.setDataSize(data)
	p.quotaNodeFilled(e, data)
	p.hasher.recompute(&e.Meta, e.path, data)
	p.digest += e.digestPart(e.path)
}

// Create records a validated create.
func (p *PendingTree) Create(header *txn.Header, op *txn.Op, parent *Entry) {
	p.restat(parent, func(m *Meta) { m.childCreated(header.Zxid, op.Version) })
	parent.Children++

	e := p.entry(op.Path)
	p.beginChange(e)
	e.entryState = entryState{Meta: newMeta(header, OwnerOf(op, header.Session)), ACL: p.tree.acls.shared(op.ACL), exists: true}
	p.finishWithData(e, op.Data)
	p.growth.add(header.Zxid, p.CreateGrowth(header, op))
	p.quotaNodeCreated(e)
	p.account(e.path, Usage{Count: 1, Bytes: int64(len(op.Data))})
	if op.Ephemeral {
		p.newer.ephemerals[header.Session] = append(p.newer.ephemerals[header.Session], e)
	}
}

// Delete records a validated delete.
func (p *PendingTree) Delete(zxid jute.Zxid, e, parent *Entry) {
	p.restat(parent, func(m *Meta) { m.childDeleted(zxid) })
	parent.Children--
	size := e.DataSize()
	p.growth.add(zxid, Size{Nodes: -1, Bytes: -nodeFootprint(e.path, size, e.Owner)})
	p.beginChange(e)
	e.entryState = entryState{}
	p.account(e.path, Usage{Count: -1, Bytes: -int64(size)})
}

// SetData records a validated setData.
func (p *PendingTree) SetData(header *txn.Header, op *txn.Op, e *Entry) {
	change := len(op.Data) - e.DataSize()
	p.growth.add(header.Zxid, p.SetDataGrowth(op, e))
	p.beginChange(e)
	e.dataSet(header, op.Version)
	p.finishWithData(e, op.Data)
	if change != 0 {
		p.account(e.path, Usage{Bytes: int64(change)})
	}
}

// SetACL records a validated setACL.
func (p *PendingTree) SetACL(zxid jute.Zxid, op *txn.Op, e *Entry) {
	p.growth.add(zxid, p.SetACLGrowth(op))
	p.restat(e, func(m *Meta) { m.Aversion = op.Version })
	e.ACL = p.tree.acls.shared(op.ACL)
}

// CloseSession deletes a session's ephemerals and reports each path, which is valid until Settle.
func (p *PendingTree) CloseSession(zxid jute.Zxid, session jute.SessionID, deleted func(path []byte)) {
	drop := func(path []byte) {
		if e := p.Find(path); e != nil && e.Owner == Owner(session) {
			p.Delete(zxid, e, p.Find(Parent(path)))
			deleted(e.path)
		}
	}
	for path := range p.tree.Ephemerals(session) {
		drop(path)
	}
	for _, l := range []*layer{p.older, p.newer} {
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
	// ephemerals lists the ephemerals created in this layer. Some may since have been undone or deleted.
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
	e.entryState = entryState{}
	e.path, e.hash = append(e.path[:0], path...), hash
	l.index.insert(hash, uint32(l.used))
	return e
}

func (l *layer) reset() {
	// A burst of large multis or long paths should not hold its memory for good.
	const keptEntries, keptPathBytes = 1 << 15, 256
	const slotsPerRemove = 32 // Clearing that many takes about as long as removing one.
	if l.used > keptEntries {
		*l = *newLayer()
		return
	}
	isDense := l.used*slotsPerRemove >= len(l.index.slots)
	if isDense {
		l.index.clear()
	}
	for i, e := range l.entries[:l.used] {
		if !isDense {
			l.index.remove(e.hash, uint32(i+1))
		}
		if cap(e.path) > keptPathBytes {
			e.path = nil
		}
	}
	l.used = 0
	clear(l.ephemerals)
	clear(l.quotas)
}
