package watch

import "math/bits"

// numbered stores items under small ids. It reuses freed ids before it makes new ones, and hands out neighbours in a
// row, which keeps an idSet of them small. No item has id zero, and none ever moves. The zero value is empty.
type numbered[E any] struct {
	pages []numberedPage[E]
	// withRoom lists the pages that have a free id. The last is filled first.
	withRoom []uint32
	// spare is an emptied page, or adding and removing one item could allocate each time.
	spare *[itemsPerPage]E
}

type numberedPage[E any] struct {
	// items is nil while none is in use.
	items *[itemsPerPage]E
	inUse uint64
}

const (
	itemsPerPage = 64
	allInUse     = ^uint64(0)
)

// end is above every id.
func (n *numbered[E]) end() uint32 { return uint32(len(n.pages)) * itemsPerPage }

func (n *numbered[E]) at(id uint32) *E { return &n.pages[id/itemsPerPage].items[id%itemsPerPage] }

func (n *numbered[E]) has(id uint32) bool {
	return id != 0 && id < n.end() && n.pages[id/itemsPerPage].inUse&(1<<(id%itemsPerPage)) != 0
}

func (n *numbered[E]) add(item E) (id uint32) {
	if len(n.withRoom) == 0 {
		n.withRoom = append(n.withRoom, uint32(len(n.pages)))
		n.pages = append(n.pages, numberedPage[E]{})
		n.pages[0].inUse |= 1
	}
	last := len(n.withRoom) - 1
	page := &n.pages[n.withRoom[last]]
	if page.items == nil {
		page.items, n.spare = n.spare, nil
	}
	if page.items == nil {
		page.items = new([itemsPerPage]E)
	}
	place := bits.TrailingZeros64(^page.inUse)
	id = n.withRoom[last]*itemsPerPage + uint32(place)
	page.items[place] = item
	page.inUse |= 1 << place
	if page.inUse == allInUse {
		n.withRoom = n.withRoom[:last]
	}
	return id
}

func (n *numbered[E]) remove(id uint32) {
	var none E
	page := &n.pages[id/itemsPerPage]
	if page.inUse == allInUse {
		n.withRoom = append(n.withRoom, id/itemsPerPage)
	}
	page.items[id%itemsPerPage] = none
	page.inUse &^= 1 << (id % itemsPerPage)
	if page.inUse == 0 {
		page.items, n.spare = nil, page.items
	}
}
