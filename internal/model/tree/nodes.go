package tree

// A path that is given to these methods is in its stored form, and must not point into the slabs.

// place gives a node a new blob, and writes everything in it. data may lie in the old blob, which the caller frees.
func (t *Tree) place(n *node, path []byte, r *record, data []byte) {
	has, name := r.layout(path)
	n.setBlob(t.blobs.alloc(int(partsSize[has])+len(name)+len(data)), has)
	n.pack(t.blobs.slabs, r, len(name))
	text := t.blobs.slabs[n.slab][n.nameStart():]
	copy(text, name)
	copy(text[len(name):], data)
}

// packInPlace writes r over a node if its blob has the right parts and size, and reports whether it has.
func (t *Tree) packInPlace(n *node, r *record) (packed bool) {
	nameLen, dataLen := n.lengths(t.blobs.slabs)
	switch {
	case r.parts(nameLen) != n.parts()&^wholePath:
		return false
	case int(r.dataLen) != dataLen && !t.blobs.fits(n.blob(), int(partsSize[n.parts()])+nameLen+r.DataSize()):
		return false
	}
	n.pack(t.blobs.slabs, r, nameLen)
	return true
}

func (t *Tree) relocate(n *node, path []byte, r *record, data []byte) {
	old := n.blob()
	t.place(n, path, r, data)
	t.blobs.free(old)
}

// storeRecord replaces all but a node's value.
func (t *Tree) storeRecord(n *node, path []byte, r *record) {
	if packed := t.packInPlace(n, r); !packed {
		t.relocate(n, path, r, n.data(t.blobs.slabs))
	}
}

// storeData replaces a mutable node's record and value. r must still have the old value's size. The CRC and the digest
// are left to the caller.
func (t *Tree) storeData(n *node, path []byte, r *record, data []byte) {
	if before := r.DataSize(); before != len(data) {
		t.noteSize(path, before, len(data))
		t.footprint += resizeFootprint(len(path), before, len(data))
		t.totals.Bytes += int64(len(data) - before)
	}
	r.setDataSize(data)
	if packed := t.packInPlace(n, r); packed {
		copy(n.data(t.blobs.slabs), data)
	} else {
		t.relocate(n, path, r, data)
	}
}

// insert adds a node, and takes over a reference to r's ACL. It raises the parent's count of children, but leaves the
// parent's cversion and pzxid to the caller.
func (t *Tree) insert(parent NodeID, path []byte, hash uint64, data []byte, r *record) NodeID {
	t.hasher.seal(&r.Meta, path, data)
	return t.insertSealed(parent, path, hash, data, r)
}

// insertSealed is insert for a record that already has its value's size and its CRC.
func (t *Tree) insertSealed(parent NodeID, path []byte, hash uint64, data []byte, r *record) NodeID {
	id := t.nodes.alloc()
	n := t.nodes.at(id)
	*n = node{parent: parent}
	t.place(n, path, r, data)
	if parent != 0 {
		t.linkFirst(id, n, path)
	}
	t.shard(hash).insert(uint32(hash), uint32(id))
	t.digest += r.digestPart(path)
	t.totals.Bytes += int64(len(path) + len(data))
	t.listByOwner(id, r.Owner)
	t.noteSize(path, 0, len(data))
	t.counts.add(id, r.Creations)
	t.footprint += nodeFootprint(path, len(data), r.Owner)
	return id
}

// linkFirst makes a node the first child of its parent. No snapshot holds the links or the count, so no View is told.
func (t *Tree) linkFirst(id NodeID, n *node, path []byte) {
	parent := t.nodes.at(n.parent)
	if !parent.has(familyPart) {
		var r record
		parent.unpack(t.blobs.slabs, &r)
		r.firstChild, r.Children = id, 1
		t.storeRecord(parent, storedPath(Parent(path)), &r)
		return
	}
	next, count := parent.children(t.blobs.slabs)
	if next != 0 {
		n.next, t.nodes.at(next).prev = next, id
	}
	parent.setChildren(t.blobs.slabs, id, count+1)
}

func (t *Tree) unlink(n *node) {
	parent := t.nodes.at(n.parent)
	first, count := parent.children(t.blobs.slabs)
	if n.prev != 0 {
		t.nodes.at(n.prev).next = n.next
	} else {
		first = n.next
	}
	if n.next != 0 {
		t.nodes.at(n.next).prev = n.prev
	}
	parent.setChildren(t.blobs.slabs, first, count-1)
}

// remove undoes insert for a node with no children.
func (t *Tree) remove(id NodeID, path []byte) {
	n := t.mutable(id)
	var r record
	n.unpack(t.blobs.slabs, &r)
	t.digest -= r.digestPart(path)
	hash := t.hash(path)
	t.shard(hash).remove(uint32(hash), uint32(id))
	t.shard(hash).shrink()
	t.unlistByOwner(id, r.Owner)
	t.counts.remove(id, r.Creations)
	t.footprint -= nodeFootprint(path, r.DataSize(), r.Owner)
	t.noteSize(path, r.DataSize(), 0)
	t.acls.release(r.acl)
	t.totals.Bytes -= int64(len(path) + r.DataSize())
	t.unlink(n)
	t.blobs.free(n.blob())
	t.nodes.release(id)
}

// listByOwner adds a node to its session's ephemerals, or to the containers and TTL nodes, if it is one.
func (t *Tree) listByOwner(id NodeID, owner Owner) {
	if session := t.Session(owner); session != 0 {
		t.ephemerals.set(session, t.ephemerals.get(session).with(id))
		t.totals.Ephemerals++
	} else if owner != 0 {
		t.reapable.set(id, struct{}{})
	}
}

func (t *Tree) unlistByOwner(id NodeID, owner Owner) {
	if session := t.Session(owner); session != 0 {
		t.totals.Ephemerals--
		if left := t.ephemerals.get(session).without(id); left.isEmpty() {
			t.ephemerals.delete(session)
		} else {
			t.ephemerals.set(session, left)
		}
	} else if owner != 0 {
		t.reapable.delete(id)
	}
}
