package tree

import (
	"hash/maphash"
	"iter"
)

// nodesPerPage is the unit of copying while a View is open.
const nodesPerPage = 64

type page [nodesPerPage]node

// sharing is what the tree's present copy of a page has in common with the views.
type sharing struct {
	// generation is that of the newest view when the copy was made.
	generation generation
	// blobs has a bit for each node whose blob a view may be reading.
	blobs uint64
}

type pageTable []*page

func (p pageTable) at(id NodeID) *node { return &p[id/nodesPerPage][id%nodesPerPage] }

// subtree yields top and all below it, parents first. It uses no stack, since
// a path can be half a million levels deep.
func (p pageTable) subtree(top NodeID) iter.Seq2[NodeID, *node] {
	return func(yield func(NodeID, *node) bool) {
		for id := top; ; {
			n := p.at(id)
			if !yield(id, n) {
				return
			}
			if n.firstChild != 0 {
				id = n.firstChild
				continue
			}
			for id != top && n.next&upwards != 0 {
				id = n.next &^ upwards
				n = p.at(id)
			}
			if id == top {
				return
			}
			id = n.next
		}
	}
}

type nodeStore struct {
	pages    pageTable
	shared   []sharing // Parallel to pages.
	highest  NodeID
	freeList NodeID // Linked through next.
	live     int
}

// at returns a node for reading. The pointer is stale after a call of mutable.
func (s *nodeStore) at(id NodeID) *node { return s.pages.at(id) }

// mutable returns a node for writing, after copying its page if a view shares it.
func (t *Tree) mutable(id NodeID) *node {
	s, i := &t.nodes, id/nodesPerPage
	if t.views.any() && s.shared[i].generation != t.views.newest {
		s.pages[i], s.shared[i] = new(*s.pages[i]), sharing{generation: t.views.newest, blobs: ^uint64(0)}
	}
	return s.at(id)
}

// blobIsShared must follow mutable(id).
func (t *Tree) blobIsShared(id NodeID) bool {
	return t.views.any() && t.nodes.shared[id/nodesPerPage].blobs&(1<<(id%nodesPerPage)) != 0
}

func (t *Tree) allocNode() NodeID {
	s := &t.nodes
	s.live++
	if id := s.freeList; id != 0 {
		s.freeList = s.at(id).next
		return id
	}
	s.highest++
	if s.highest == upwards {
		panic("tree: more than 2^31 znodes")
	}
	if int(s.highest/nodesPerPage) == len(s.pages) {
		s.pages, s.shared = append(s.pages, new(page)), append(s.shared, sharing{generation: t.views.newest})
	}
	return s.highest
}

// newBlob gives a mutable node fresh space and copies path into it.
func (t *Tree) newBlob(id NodeID, n *node, path []byte, size int) {
	n.setBlob(t.blobs.alloc(size), uint32(len(path)))
	copy(n.path(t.blobs.slabs), path)
	t.nodes.shared[id/nodesPerPage].blobs &^= 1 << (id % nodesPerPage)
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

// storeData replaces a node's value and leaves its Stat and the digest alone. A node that counts in the digest must then be sealed.
func (t *Tree) storeData(id NodeID, data []byte) *node {
	n := t.mutable(id)
	t.noteSize(n.path(t.blobs.slabs), n.DataSize(), len(data))
	size := n.pathLen() + len(data)
	if shared := t.blobIsShared(id); shared || !t.blobs.fits(n.blob(), size) {
		old := n.blob()
		t.newBlob(id, n, n.path(t.blobs.slabs), size)
		t.dropBlob(old, shared)
	}
	t.fillBlob(n, data)
	return n
}

// insert adds a node and takes over a reference to acl. Of the parent it changes only the child count.
func (t *Tree) insert(parent NodeID, path, data []byte, meta Meta, acl aclID) NodeID {
	id := t.allocNode()
	n := t.mutable(id)
	*n = node{Meta: meta, acl: acl, next: upwards | parent}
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
	t.hasher.seal(&n.Meta, path, data)
	t.digest += n.share(path)
	t.listByOwner(id, meta.Owner)
	t.noteSize(path, 0, len(data))
	return id
}

// remove undoes insert for a node with no children.
func (t *Tree) remove(id, parentID NodeID) {
	n := t.mutable(id)
	path := n.path(t.blobs.slabs)
	t.digest -= n.share(path)
	hash := maphash.Bytes(t.seed, path)
	t.shard(hash).remove(uint32(hash), uint32(id))
	t.unlistByOwner(id, n.Owner)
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
	*n = node{next: t.nodes.freeList}
	t.nodes.freeList = id
	t.nodes.live--
}

func (t *Tree) listByOwner(id NodeID, owner Owner) {
	if session := t.Session(owner); session != 0 {
		if t.ephemerals[session] == nil {
			t.ephemerals[session] = map[NodeID]struct{}{}
		}
		t.ephemerals[session][id] = struct{}{}
		t.totals.Ephemerals++
	} else if owner != 0 {
		t.reapable[id] = struct{}{}
	}
}

func (t *Tree) unlistByOwner(id NodeID, owner Owner) {
	if session := t.Session(owner); session != 0 {
		delete(t.ephemerals[session], id)
		t.totals.Ephemerals--
		if len(t.ephemerals[session]) == 0 {
			delete(t.ephemerals, session)
		}
	} else if owner != 0 {
		delete(t.reapable, id)
	}
}
