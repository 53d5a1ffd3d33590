package tree

import (
	"math/bits"
	"slices"
)

// nodesPerPage makes a page exactly fill one of the allocator's size classes.
const nodesPerPage = 256

type page [nodesPerPage]node

// nodeBits has a bit for each NodeID.
type nodeBits []uint64

const (
	bitsPerWord  = 64
	wordsPerPage = nodesPerPage / bitsPerWord
)

// has is false for an id beyond the end.
func (b nodeBits) has(id NodeID) bool {
	return int(id/bitsPerWord) < len(b) && b[id/bitsPerWord]&(1<<(id%bitsPerWord)) != 0
}

func (b nodeBits) set(id NodeID)   { b[id/bitsPerWord] |= 1 << (id % bitsPerWord) }
func (b nodeBits) clear(id NodeID) { b[id/bitsPerWord] &^= 1 << (id % bitsPerWord) }

// nodeStore hands out nodes. A node never moves.
type nodeStore struct {
	// pages has nil for a page whose nodes are all free, so that the collector can take its memory.
	pages []*page
	// taken includes zero, which is no node. takenInPage counts its bits.
	taken       nodeBits
	takenInPage []uint16
	// withRoom lists the pages that have a free node. The last is filled first.
	withRoom []NodeID
	// spare holds a few emptied pages, or creating and deleting one node could allocate each time.
	spare            []*page
	stock            Stock
	live, pagesInUse int
}

const (
	maxSparePages = 16
	maxPages      = 1 << 31 / nodesPerPage
)

func (s *nodeStore) at(id NodeID) *node { return &s.pages[id/nodesPerPage][id%nodesPerPage] }

// isChild reports whether any id names a node other than the root. Unlike taken, it reads little but that node.
func (s *nodeStore) isChild(id NodeID) bool {
	return id < s.end() && s.pages[id/nodesPerPage] != nil && s.at(id).parent != 0
}

// end is above every NodeID.
func (s *nodeStore) end() NodeID { return NodeID(len(s.pages)) * nodesPerPage }

// all returns the set of the nodes that exist now.
func (s *nodeStore) all() nodeBits {
	all := slices.Clone(s.taken)
	all.clear(0)
	return all
}

func (s *nodeStore) alloc() NodeID {
	if len(s.withRoom) == 0 {
		s.extend()
	}
	i := s.withRoom[len(s.withRoom)-1]
	if s.pages[i] == nil {
		s.pages[i] = s.newPage()
	}
	word := i * wordsPerPage
	for ^s.taken[word] == 0 {
		word++
	}
	id := word*bitsPerWord + NodeID(bits.TrailingZeros64(^s.taken[word]))
	s.taken.set(id)
	s.takenInPage[i]++
	if s.takenInPage[i] == nodesPerPage {
		s.withRoom = s.withRoom[:len(s.withRoom)-1]
	}
	s.live++
	return id
}

func (s *nodeStore) extend() {
	i := NodeID(len(s.pages))
	if i == maxPages {
		panic("tree: more than 2^31 znodes")
	}
	s.pages, s.takenInPage, s.withRoom = append(s.pages, nil), append(s.takenInPage, 0), append(s.withRoom, i)
	s.taken = append(s.taken, make(nodeBits, wordsPerPage)...)
	if i == 0 {
		s.taken.set(0)
		s.takenInPage[0]++
	}
}

func (s *nodeStore) newPage() *page {
	s.pagesInUse++
	if len(s.spare) == 0 {
		return s.stock.page()
	}
	p := s.spare[len(s.spare)-1]
	s.spare = slices.Delete(s.spare, len(s.spare)-1, len(s.spare))
	return p
}

func (s *nodeStore) release(id NodeID) {
	i := id / nodesPerPage
	*s.at(id) = node{}
	s.live--
	if s.takenInPage[i] == nodesPerPage {
		s.withRoom = append(s.withRoom, i)
	}
	s.taken.clear(id)
	s.takenInPage[i]--
	if s.takenInPage[i] > 0 {
		return
	}
	if len(s.spare) < maxSparePages {
		s.spare = append(s.spare, s.pages[i])
	}
	s.pages[i] = nil
	s.pagesInUse--
}
