package tree

import (
	"encoding/binary"
	"math/bits"
)

// slabSize is the memory taken at a time for blobs of one size. A larger blob has a slab to itself.
const slabSize = 64 << 10

// leastSlot is the size of the smallest blob, and divides every other.
const leastSlot = 8

// blobRef locates a node's path, which its data follows.
type blobRef struct {
	slab, offset uint32
}

// blobStore hands out byte ranges in size classes. A slab whose blobs are all
// freed goes back to the collector, so values that change size strand nothing.
type blobStore struct {
	slabs     [][]byte
	books     []slabBook       // Parallel to slabs.
	withRoom  map[int][]uint32 // By slot size.
	freeSlabs []uint32
}

type slabBook struct {
	slotSize  int
	live      int
	untouched uint32 // Offset of the first slot never used.
	freeList  uint32 // Offset of a freed slot, plus one. Each holds the next.
	position  int    // In withRoom, while it has room.
}

// slotSizeFor rounds up to a multiple of leastSlot, and wastes at most a sixteenth of a large blob.
func slotSizeFor(size int) int {
	step := max(leastSlot, 1<<bits.Len(uint(size))>>5)
	return max(leastSlot, (size+step-1)&^(step-1))
}

func (s *blobStore) fits(ref blobRef, size int) bool {
	return s.books[ref.slab].slotSize == slotSizeFor(size)
}

func (s *blobStore) full(slab uint32) bool {
	book := &s.books[slab]
	return (book.live+1)*book.slotSize > len(s.slabs[slab])
}

func (s *blobStore) alloc(size int) blobRef {
	slotSize := slotSizeFor(size)
	var slab uint32
	if candidates := s.withRoom[slotSize]; len(candidates) > 0 {
		slab = candidates[len(candidates)-1]
	} else {
		slab = s.newSlab(slotSize)
	}
	book := &s.books[slab]
	ref := blobRef{slab: slab, offset: book.untouched}
	if book.freeList != 0 {
		ref.offset = book.freeList - 1
		book.freeList = binary.LittleEndian.Uint32(s.slabs[slab][ref.offset:])
	} else {
		book.untouched += uint32(slotSize)
	}
	book.live++
	if s.full(slab) {
		s.unlist(slab)
	}
	return ref
}

func (s *blobStore) free(ref blobRef) {
	if s.full(ref.slab) {
		s.list(ref.slab)
	}
	book := &s.books[ref.slab]
	binary.LittleEndian.PutUint32(s.slabs[ref.slab][ref.offset:], book.freeList)
	book.freeList = ref.offset + 1
	book.live--
	// One small slab per class stays, or creating and deleting one node would allocate each time.
	if book.live == 0 && (len(s.withRoom[book.slotSize]) > 1 || book.slotSize > slabSize) {
		s.unlist(ref.slab)
		s.slabs[ref.slab] = nil
		s.freeSlabs = append(s.freeSlabs, ref.slab)
	}
}

func (s *blobStore) newSlab(slotSize int) uint32 {
	var slab uint32
	if n := len(s.freeSlabs); n > 0 {
		slab, s.freeSlabs = s.freeSlabs[n-1], s.freeSlabs[:n-1]
	} else {
		slab = uint32(len(s.slabs))
		s.slabs, s.books = append(s.slabs, nil), append(s.books, slabBook{})
	}
	s.slabs[slab] = make([]byte, max(1, slabSize/slotSize)*slotSize)
	s.books[slab] = slabBook{slotSize: slotSize}
	s.list(slab)
	return slab
}

func (s *blobStore) list(slab uint32) {
	if s.withRoom == nil {
		s.withRoom = map[int][]uint32{}
	}
	book := &s.books[slab]
	book.position = len(s.withRoom[book.slotSize])
	s.withRoom[book.slotSize] = append(s.withRoom[book.slotSize], slab)
}

func (s *blobStore) unlist(slab uint32) {
	book := &s.books[slab]
	listed := s.withRoom[book.slotSize]
	last := listed[len(listed)-1]
	listed[book.position], s.books[last].position = last, book.position
	s.withRoom[book.slotSize] = listed[:len(listed)-1]
}
