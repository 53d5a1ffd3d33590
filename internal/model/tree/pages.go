package tree

import (
	"iter"
	"math/bits"
)

// nodesPerPage is the unit of copying while a View is open.
const nodesPerPage = 64

type page [nodesPerPage]node

// sharing says which parts of a page the tree still shares with the open views.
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
			for id != top && n.next&parentFlag != 0 {
				id = n.next &^ parentFlag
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
	pages pageTable
	// These are parallel to pages. free has a bit for each node.
	shared []sharing
	free   []uint64
	// withRoom lists the pages that have a free node. The last is filled first.
	withRoom []NodeID
	// spare holds a few emptied pages, or creating and deleting one node could allocate each time.
	spare            []*page
	live, pagesInUse int
}

const (
	allFree       = ^uint64(0)
	maxSparePages = 64
)

// blankPage stands in for each page whose nodes are all free, so that the collector can take that page's memory. It is
// never written.
var blankPage page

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

// blobIsShared reports whether a view may be reading a node's blob. Call mutable(id) first.
func (t *Tree) blobIsShared(id NodeID) bool {
	return t.views.any() && t.nodes.shared[id/nodesPerPage].blobs&(1<<(id%nodesPerPage)) != 0
}

func (t *Tree) allocNode() NodeID {
	s := &t.nodes
	if len(s.withRoom) == 0 {
		s.extend()
	}
	i := s.withRoom[len(s.withRoom)-1]
	if s.pages[i] == &blankPage {
		s.pages[i], s.shared[i] = s.newPage(), sharing{generation: t.views.newest}
	}
	id := i*nodesPerPage + NodeID(bits.TrailingZeros64(s.free[i]))
	s.free[i] &^= 1 << (id % nodesPerPage)
	if s.free[i] == 0 {
		s.withRoom = s.withRoom[:len(s.withRoom)-1]
	}
	s.live++
	return id
}

func (s *nodeStore) extend() {
	i, free := NodeID(len(s.pages)), allFree
	switch i {
	case 0:
		free &^= 1 // Zero is no node.
	case parentFlag / nodesPerPage:
		panic("tree: more than 2^31 znodes")
	}
	s.pages, s.shared = append(s.pages, &blankPage), append(s.shared, sharing{})
	s.free, s.withRoom = append(s.free, free), append(s.withRoom, i)
}

func (s *nodeStore) newPage() *page {
	s.pagesInUse++
	if len(s.spare) == 0 {
		return new(page)
	}
	p := s.spare[len(s.spare)-1]
	s.spare = s.spare[:len(s.spare)-1]
	return p
}

// release frees a node. Call mutable(id) first, so that no view shares the page.
func (s *nodeStore) release(id NodeID) {
	i := id / nodesPerPage
	*s.at(id) = node{}
	s.live--
	if s.free[i] == 0 {
		s.withRoom = append(s.withRoom, i)
	}
	s.free[i] |= 1 << (id % nodesPerPage)
	if s.free[i] != allFree {
		return
	}
	if len(s.spare) < maxSparePages {
		s.spare = append(s.spare, s.pages[i])
	}
	s.pages[i] = &blankPage
	s.pagesInUse--
}
