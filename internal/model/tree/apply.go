package tree

import (
	"bytes"
	"slices"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// Change is something that fires watches. ACL is the node's at that moment.
type Change struct {
	Type jute.EventType
	Path []byte
	ACL  *ACL
}

// Effects is what one txn did. Paths may point into the txn.
type Effects struct {
	Changes []Change
	// Stats has an entry for each op of a txn that succeeded, as of that op.
	// It is zero where the op leaves no node to describe.
	Stats []jute.Stat
}

func (e *Effects) changed(kind jute.EventType, path []byte, acl *ACL) {
	e.Changes = slices.Grow(e.Changes, 1)[:len(e.Changes)+1]
	c := &e.Changes[len(e.Changes)-1]
	c.Type, c.Path, c.ACL = kind, path, acl // As in txn.Txn.nextOp.
}

// Apply makes the changes of x, and overwrites effects with what they were.
//
// It validates nothing, and may be given a txn that the tree already holds in whole or in part. That is needed for
// Java's snapshots, which are fuzzy: Java applies txns while it writes one. Replaying the log over such a snapshot ends
// in the exact state.
func (t *Tree) Apply(x *txn.Txn, effects *Effects) { t.ApplyWith(0, x, effects) }

// ApplyWith is Apply with a hint at the node that x sets.
func (t *Tree) ApplyWith(hint Hint, x *txn.Txn, effects *Effects) {
	if t.views.count.Load() > 0 {
		t.views.mu.Lock()
		defer t.views.mu.Unlock()
	}
	t.compact()
	t.zxid = x.Zxid
	effects.Changes, effects.Stats = effects.Changes[:0], effects.Stats[:0]
	if x.Failed() {
		return
	}
	for i := range x.Ops {
		effects.Stats = append(effects.Stats, jute.Stat{})
		if id := t.applyOp(hint, &x.Header, &x.Ops[i], effects); id != 0 {
			t.Stat(id, &effects.Stats[i])
		}
	}
	if x.Type == jute.OpCloseSession {
		t.closeSession(x.Zxid, x.Session, effects)
	}
}

// closeSession deletes the ephemerals that the txn did not list. Java can be set to list none.
func (t *Tree) closeSession(zxid jute.Zxid, session jute.SessionID, effects *Effects) {
	for path := range t.Ephemerals(session) {
		t.delete(zxid, bytes.Clone(path), effects)
	}
	t.sessions.delete(session)
}

func (t *Tree) applyOp(hint Hint, header *txn.Header, op *txn.Op, effects *Effects) NodeID {
	switch op.Type {
	case jute.OpSetData, jute.OpReconfig:
		return t.setData(t.FindWith(hint, op.Path), header, op, effects)
	case jute.OpCreate, jute.OpCreate2, jute.OpCreateContainer, jute.OpCreateTTL:
		return t.create(header, op, effects)
	case jute.OpDelete, jute.OpDeleteContainer:
		t.delete(header.Zxid, op.Path, effects)
	case jute.OpSetACL:
		id := t.Find(op.Path)
		if id != 0 {
			t.replaceACL(id, storedPath(op.Path), op.ACL)
			t.restat(id, storedPath(op.Path), func(m *Meta) { m.Aversion = op.Version })
		}
		return id
	case jute.OpCreateSession:
		t.sessions.set(header.Session, op.TimeoutMillis)
	}
	return 0
}

// restat changes a node's Stat and keeps the digest in step.
func (t *Tree) restat(id NodeID, path []byte, change func(*Meta)) {
	n, r := t.mutable(id), &t.changing
	n.unpack(t.blobs.slabs, r)
	count := r.Creations
	t.digest -= r.digestPart(path)
	t.hasher.restat(&r.Meta, change)
	t.digest += r.digestPart(path)
	t.counts.move(id, count, r.Creations)
	t.storeRecord(n, path, r)
}

func (t *Tree) replaceACL(id NodeID, path, encoded []byte) {
	n := t.mutable(id)
	var r record
	n.unpack(t.blobs.slabs, &r)
	old := r.acl
	r.acl = t.acls.acquire(encoded)
	t.acls.release(old)
	t.storeRecord(n, path, &r)
}

func (t *Tree) create(header *txn.Header, op *txn.Op, effects *Effects) NodeID {
	parentPath := Parent(op.Path)
	parent := t.Find(parentPath)
	if parent == 0 || len(op.Path) < 2 {
		return 0
	}
	t.restat(parent, storedPath(parentPath), func(m *Meta) { m.childCreated(header.Zxid, op.Version) })
	hash := t.hash(op.Path)
	if id := t.findHashed(op.Path, hash); id != 0 {
		// The snapshot had the node, but perhaps not its ACL, whose table is written first.
		t.replaceACL(id, op.Path, op.ACL)
		return id
	}
	r := record{Meta: newMeta(header, OwnerOf(op, header.Session)), acl: t.acls.acquire(op.ACL)}
	id := t.insert(parent, op.Path, hash, op.Data, &r)
	t.quotaNodeCreated(op.Path)
	t.account(op.Path, Usage{Count: 1, Bytes: int64(len(op.Data))})
	effects.changed(jute.NodeCreated, op.Path, t.ACL(id))
	effects.changed(jute.NodeChildrenChanged, parentPath, t.ACL(parent))
	return id
}

func (t *Tree) delete(zxid jute.Zxid, path []byte, effects *Effects) {
	parentPath := Parent(path)
	parent := t.Find(parentPath)
	if parent == 0 || len(path) < 2 {
		return
	}
	t.restat(parent, storedPath(parentPath), func(m *Meta) { m.childDeleted(zxid) })
	id := t.Find(path)
	if id == 0 {
		return
	}
	effects.changed(jute.NodeDeleted, path, t.ACL(id))
	effects.changed(jute.NodeChildrenChanged, parentPath, t.ACL(parent))
	// Only a fuzzy snapshot can hold children here. They belong to a later node
	// of the same name, and later txns create them again.
	for leaf := id; ; {
		n := t.nodes.at(leaf)
		switch first, _ := n.children(t.blobs.slabs); {
		case first != 0:
			leaf = first
		case leaf == id:
			t.deleteLeaf(id, path)
			return
		default:
			above := n.parent
			t.deleteLeaf(leaf, t.appendPath(nil, n))
			leaf = above
		}
	}
}

func (t *Tree) deleteLeaf(id NodeID, path []byte) {
	size := t.nodes.at(id).dataSize(t.blobs.slabs)
	t.quotaNodeDeleted(path)
	t.account(path, Usage{Count: -1, Bytes: -int64(size)})
	t.remove(id, path)
}

func (t *Tree) setData(id NodeID, header *txn.Header, op *txn.Op, effects *Effects) NodeID {
	if id == 0 {
		return 0
	}
	n, path := t.mutable(id), storedPath(op.Path)
	var r record
	n.unpack(t.blobs.slabs, &r)
	growth := len(op.Data) - r.DataSize()
	t.digest -= r.digestPart(path)
	r.dataSet(header, op.Version)
	t.hasher.recompute(&r.Meta, path, op.Data)
	t.digest += r.digestPart(path)
	// Most writes leave the node's layout as it is.
	if growth == 0 && len(op.Data) > 0 && !n.has(widePart) && uint64(r.Mtime)>>timeBits == 0 {
		n.packDataSet(&r)
		copy(t.blobs.slabs[n.slab][n.nameStart()+n.narrowNameLen():], op.Data)
	} else {
		t.storeData(n, path, &r, op.Data)
		t.account(path, Usage{Bytes: int64(growth)})
	}
	effects.changed(jute.NodeDataChanged, op.Path, t.acls.slots[r.acl].acl)
	return id
}

// SetConfig writes the membership text as every Java member does, outside any txn.
func (t *Tree) SetConfig(text []byte, version jute.Zxid, nowMillis int64) {
	t.views.mu.Lock()
	defer t.views.mu.Unlock()
	path := []byte(ConfigPath)
	n := t.mutable(t.Find(path))
	var r record
	n.unpack(t.blobs.slabs, &r)
	r.dataSet(&txn.Header{Zxid: version, Time: nowMillis}, -1)
	t.storeData(n, path, &r, text)
}
