package tree

import (
	"encoding/binary"
	"math/bits"
)

// slabSize is the memory taken at a time for blobs of one size. A larger blob has a slab to itself.
const slabSize = 1 << offsetBits

// leastSlot is the size of the smallest blob, and divides every other.
const leastSlot = 4

// blobRef locates a blob: the bytes of one node that have no fixed size.
type blobRef struct {
	slab, offset uint32
}

// blobStore hands out byte ranges in size classes. A slab whose blobs are all
// freed goes back to the collector.
type blobStore struct {
	slabs     [][]byte
	infos     []slabInfo       // Parallel to slabs.
	withRoom  map[int][]uint32 // By slot size.
	freeSlabs []uint32
	stock     Stock
	// held is the memory of the slabs, and used is that of the blobs in them. taken adds up the memory of every slab
	// ever made.
	held, used, taken int64
}

// slabInfo tracks the free slots of one slab.
type slabInfo struct {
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

// fragmented reports whether enough space is idle to be worth a compaction. One slab of each size does not count, since
// no packing can fill the last.
func (s *blobStore) fragmented() bool { return s.idle() > s.used/8+int64(len(s.withRoom))*slabSize }

// worthLeaving reports whether moving a blob out of a slab helps to empty it: the slab is not full, and is not the one
// that alloc is filling.
func (s *blobStore) worthLeaving(slab uint32) bool {
	info := &s.infos[slab]
	return !s.full(slab) && info.position != len(s.withRoom[info.slotSize])-1
}

func (s *blobStore) fits(ref blobRef, size int) bool {
	return s.infos[ref.slab].slotSize == slotSizeFor(size)
}

func (s *blobStore) full(slab uint32) bool {
	info := &s.infos[slab]
	return (info.live+1)*info.slotSize > len(s.slabs[slab])
}

func (s *blobStore) alloc(size int) blobRef {
	slotSize := slotSizeFor(size)
	var slab uint32
	if candidates := s.withRoom[slotSize]; len(candidates) > 0 {
		slab = candidates[len(candidates)-1]
	} else {
		slab = s.newSlab(slotSize)
	}
	info := &s.infos[slab]
	ref := blobRef{slab: slab, offset: info.untouched}
	if info.freeList != 0 {
		ref.offset = info.freeList - 1
		info.freeList = binary.LittleEndian.Uint32(s.slabs[slab][ref.offset:])
	} else {
		info.untouched += uint32(slotSize)
	}
	info.live++
	s.used += info.footprint
	if s.full(slab) {
		s.unlist(slab)
	}
	return ref
}

func (s *blobStore) free(ref blobRef) {
	if s.full(ref.slab) {
		s.list(ref.slab)
	}
	info := &s.infos[ref.slab]
	binary.LittleEndian.PutUint32(s.slabs[ref.slab][ref.offset:], info.freeList)
	info.freeList = ref.offset + 1
	info.live--
	s.used -= info.footprint
	// One small slab per class stays, or creating and deleting one node would allocate each time.
	if info.live == 0 && (len(s.withRoom[info.slotSize]) > 1 || info.slotSize > slabSize) {
		s.unlist(ref.slab)
		s.slabs[ref.slab] = nil
		s.held -= slabFootprint(info.slotSize)
		s.freeSlabs = append(s.freeSlabs, ref.slab)
	}
}

func (s *blobStore) newSlab(slotSize int) uint32 {
	var slab uint32
	if n := len(s.freeSlabs); n > 0 {
		slab, s.freeSlabs = s.freeSlabs[n-1], s.freeSlabs[:n-1]
	} else {
		slab = uint32(len(s.slabs))
		s.slabs, s.infos = append(s.slabs, nil), append(s.infos, slabInfo{})
	}
	s.slabs[slab] = s.stock.slab(slotSize)
	s.infos[slab] = slabInfo{slotSize: slotSize, footprint: blobFootprint(slotSize)}
	s.held += slabFootprint(slotSize)
	s.taken += slabFootprint(slotSize)
	s.list(slab)
	return slab
}

func (s *blobStore) list(slab uint32) {
	if s.withRoom == nil {
		s.withRoom = map[int][]uint32{}
	}
	info := &s.infos[slab]
	info.position = len(s.withRoom[info.slotSize])
	s.withRoom[info.slotSize] = append(s.withRoom[info.slotSize], slab)
}

func (s *blobStore) unlist(slab uint32) {
	info := &s.infos[slab]
	listed := s.withRoom[info.slotSize]
	gap := info.position
	// The slab being filled stays last, or compaction would leave it part empty.
	for from := max(gap+1, len(listed)-2); from < len(listed); from++ {
		listed[gap], s.infos[listed[from]].position = listed[from], gap
		gap = from
	}
	s.withRoom[info.slotSize] = listed[:len(listed)-1]
}
