package tree

// Stock is empty slabs and pages that one goroutine prepares for a tree that another is building. The kernel provides
// memory only when it is first written, and that takes about a third of the time of building a large tree.
//
// Whether a tree finds anything in stock shows in nothing but its speed. The zero value is always empty.
type Stock struct {
	slabs chan []byte
	pages chan *page
}

// NewStock returns one with room for about a megabyte.
func NewStock() Stock { return Stock{slabs: make(chan []byte, 8), pages: make(chan *page, 32)} }

// Refill may run beside the tree that uses the stock, but not beside another Refill.
func (s Stock) Refill() {
	for len(s.slabs) < cap(s.slabs) {
		s.slabs <- resident[byte](slabSize)
	}
	for len(s.pages) < cap(s.pages) {
		s.pages <- (*page)(resident[node](nodesPerPage))
	}
}

// UseStock has the tree take its new memory from s, until the next call. It needs exclusive access.
func (t *Tree) UseStock(s Stock) { t.blobs.stock, t.nodes.stock = s, s }

func (s Stock) slab(slotSize int) []byte {
	size := slotsPerSlab(slotSize) * slotSize
	if len(s.slabs) > 0 && slabFootprint(slotSize) == slabSize {
		return (<-s.slabs)[:size:size]
	}
	return make([]byte, size)
}

func (s Stock) page() *page {
	if len(s.pages) > 0 {
		return <-s.pages
	}
	return (*page)(resident[node](nodesPerPage))
}

// resident returns zeros that have been written. Fresh memory that is read before it is written faults twice.
func resident[E any](length int) []E {
	items := make([]E, length)
	clear(items)
	return items
}
