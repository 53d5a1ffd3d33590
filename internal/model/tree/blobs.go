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
// freed goes back to the collector.
type blobStore struct {
	slabs     [][]byte
	books     []slabBook       // Parallel to slabs.
	withRoom  map[int][]uint32 // By slot size.
	freeSlabs []uint32
	// held is the memory of the slabs, and used that of the blobs in them. taken adds up every slab ever made.
	held, used, taken int64
}

type slabBook struct {
	slotSize  int
	footprint int64 // Of one blob.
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

// slabFootprint is what the allocator takes for a slab: whole pages of its own.
func slabFootprint(slotSize int) int64 {
	const allocatorPage = 8 << 10
	return int64(slotsPerSlab(slotSize)*slotSize+allocatorPage-1) &^ (allocatorPage - 1)
}

func slotsPerSlab(slotSize int) int { return max(1, slabSize/slotSize) }

// blobFootprint is a blob's part of its slab.
func blobFootprint(size int) int64 {
	slotSize := slotSizeFor(size)
	if slotSize <= 1<<10 { // Too little is left over to be worth the divisions.
		return int64(slotSize)
	}
	return slabFootprint(slotSize) / int64(slotsPerSlab(slotSize))
}

func (s *blobStore) idle() int64 { return s.held - s.used }

// fragmented allows for one slab of each size, which no packing can fill.
func (s *blobStore) fragmented() bool { return s.idle() > s.used/8+int64(len(s.withRoom))*slabSize }

// worthLeaving reports whether a slab has room, and alloc would choose another.
func (s *blobStore) worthLeaving(slab uint32) bool {
	book := &s.books[slab]
	return !s.full(slab) && book.position != len(s.withRoom[book.slotSize])-1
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
	s.used += book.footprint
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
	s.used -= book.footprint
	// One small slab per class stays, or creating and deleting one node would allocate each time.
	if book.live == 0 && (len(s.withRoom[book.slotSize]) > 1 || book.slotSize > slabSize) {
		s.unlist(ref.slab)
		s.slabs[ref.slab] = nil
		s.held -= slabFootprint(book.slotSize)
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
	s.slabs[slab] = make([]byte, slotsPerSlab(slotSize)*slotSize)
	s.books[slab] = slabBook{slotSize: slotSize, footprint: blobFootprint(slotSize)}
	s.held += slabFootprint(slotSize)
	s.taken += slabFootprint(slotSize)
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
	gap := book.position
	// The slab being filled stays last, or compaction would leave it part empty.
	for from := max(gap+1, len(listed)-2); from < len(listed); from++ {
		listed[gap], s.books[listed[from]].position = listed[from], gap
		gap = from
	}
	s.withRoom[book.slotSize] = listed[:len(listed)-1]
}
