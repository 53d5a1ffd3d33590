package tree

import "hash/maphash"

// newBlob gives a mutable node fresh space and copies path into it.
func (t *Tree) newBlob(id NodeID, n *node, path []byte, size int) {
	n.setBlob(t.blobs.alloc(size), uint32(len(path)))
	copy(n.path(t.blobs.slabs), path)
	t.nodes.shared[id/nodesPerPage].blobs &^= 1 << (id % nodesPerPage)
}

// moveBlob gives a mutable node's path a new blob of size bytes, and copies data behind it.
func (t *Tree) moveBlob(id NodeID, n *node, size int, data []byte) {
	old, shared := n.blob(), t.blobIsShared(id)
	t.newBlob(id, n, n.path(t.blobs.slabs), size)
	_, pathEnd := n.pathBounds()
	copy(t.blobs.slabs[n.slab][pathEnd:], data)
	t.dropBlob(old, shared)
}

func (t *Tree) dropBlob(ref blobRef, shared bool) {
	if shared {
		t.views.retire(ref)
	} else {
		t.blobs.free(ref)
	}
}

// fillBlob writes data behind the path.
func (t *Tree) fillBlob(n *node, data []byte) {
	t.totals.Bytes += int64(len(data) - n.DataSize())
	n.setDataSize(data)
	copy(n.data(t.blobs.slabs), data)
}

// storeData replaces a node's value, and leaves its Stat and the digest alone. If the node counts in the digest, the
// caller must then recompute its CRC.
func (t *Tree) storeData(id NodeID, data []byte) *node {
	n := t.mutable(id)
	t.noteSize(n.path(t.blobs.slabs), n.DataSize(), len(data))
	size := n.pathLen() + len(data)
	if t.blobIsShared(id) || !t.blobs.fits(n.blob(), size) {
		t.footprint += resizeFootprint(n.pathLen(), n.DataSize(), len(data))
		t.moveBlob(id, n, size, nil)
	}
	t.fillBlob(n, data)
	return n
}

// insert adds a node and takes over a reference to acl. It raises the parent's count of children, but leaves the
// parent's cversion and pzxid to the caller.
func (t *Tree) insert(parent NodeID, path, data []byte, meta Meta, acl aclID) NodeID {
	id := t.allocNode()
	n := t.mutable(id)
	*n = node{Meta: meta, acl: acl, next: parentFlag | parent}
	t.newBlob(id, n, path, len(path)+len(data))
	t.totals.Bytes += int64(len(path) + n.DataSize())
	t.fillBlob(n, data)
	if parent != 0 {
		p := t.mutable(parent)
		if p.firstChild != 0 {
			n.next = p.firstChild
			t.mutable(n.next).prev = id
		}
		p.firstChild = id
		p.Children++
	}
	hash := maphash.Bytes(t.seed, path)
	t.shard(hash).insert(uint32(hash), uint32(id))
	t.hasher.recompute(&n.Meta, path, data)
	t.digest += n.digestPart(path)
	t.listByOwner(id, meta.Owner)
	t.noteSize(path, 0, len(data))
	t.counts.add(id, meta.Creations)
	t.footprint += nodeFootprint(path, len(data), meta.Owner)
	return id
}

// remove undoes insert for a node with no children.
func (t *Tree) remove(id, parentID NodeID) {
	n := t.mutable(id)
	path := n.path(t.blobs.slabs)
	t.digest -= n.digestPart(path)
	hash := maphash.Bytes(t.seed, path)
	t.shard(hash).remove(uint32(hash), uint32(id))
	t.shard(hash).shrink()
	t.unlistByOwner(id, n.Owner)
	t.counts.remove(id, n.Creations)
	t.footprint -= nodeFootprint(path, n.DataSize(), n.Owner)
	t.noteSize(path, n.DataSize(), 0)
	t.acls.release(n.acl)
	t.totals.Bytes -= int64(len(path) + n.DataSize())

	parent := t.mutable(parentID)
	parent.Children--
	if n.prev != 0 {
		t.mutable(n.prev).next = n.next
	} else {
		parent.firstChild = n.nextSibling()
	}
	if next := n.nextSibling(); next != 0 {
		t.mutable(next).prev = n.prev
	}

	t.dropBlob(n.blob(), t.blobIsShared(id))
	t.nodes.release(id)
}

// listByOwner adds a node to its session's ephemerals, or to the containers and TTL nodes, if it is one.
func (t *Tree) listByOwner(id NodeID, owner Owner) {
	if session := t.Session(owner); session != 0 {
		owned := t.ephemerals.get(session)
		if owned == nil {
			owned = new(nodeSet)
			t.ephemerals.set(session, owned)
		}
		owned.set(id, struct{}{})
		t.totals.Ephemerals++
	} else if owner != 0 {
		t.reapable.set(id, struct{}{})
	}
}

func (t *Tree) unlistByOwner(id NodeID, owner Owner) {
	if session := t.Session(owner); session != 0 {
		owned := t.ephemerals.get(session)
		owned.delete(id)
		t.totals.Ephemerals--
		if owned.len() == 0 {
			t.ephemerals.delete(session)
		}
	} else if owner != 0 {
		t.reapable.delete(id)
	}
}
