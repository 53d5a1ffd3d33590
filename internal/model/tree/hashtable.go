package tree

import "math/bits"

// hashTable finds integer ids by hash, with linear probing. A slot holds the
// hash above the id, so growing and deleting never look at a key. Id zero marks
// an empty slot. The zero value is an empty table.
type hashTable struct {
	slots []uint64
	used  int
}

// home scales the hash to the table, whose size need not be a power of two.
func (h *hashTable) home(hash uint32) int { return int(uint64(hash) * uint64(len(h.slots)) >> 32) }

func (h *hashTable) after(i int) int {
	if i+1 == len(h.slots) {
		return 0
	}
	return i + 1
}

// probe returns the first id with that hash from slot i on, or zero, and the slot to go on from. The table must have slots.
func (h *hashTable) probe(hash uint32, i int) (id uint32, next int) {
	for {
		slot := h.slots[i]
		i = h.after(i)
		if slot == 0 || uint32(slot>>32) == hash {
			return uint32(slot), i
		}
	}
}

func (h *hashTable) find(hash uint32, matches func(id uint32) bool) uint32 {
	for id, i := uint32(0), h.home(hash); h.used > 0; {
		id, i = h.probe(hash, i)
		if id == 0 || matches(id) {
			return id
		}
	}
	return 0
}

// insert grows the table through 8, 12, 16, 24 slots and so on, so that it is then still half full.
func (h *hashTable) insert(hash, id uint32) {
	if size := len(h.slots); h.used*4 >= size*3 {
		h.resize(max(8, size+1<<bits.Len(uint(size))/4))
	}
	h.place(uint64(hash)<<32 | uint64(id))
	h.used++
}

func (h *hashTable) clear() {
	clear(h.slots)
	h.used = 0
}

// shrink gives back most of a large table that is nearly empty.
func (h *hashTable) shrink() {
	if len(h.slots) > 256 && h.used*16 < len(h.slots) {
		h.resize(len(h.slots) / 4)
	}
}

func (h *hashTable) resize(size int) {
	old := h.slots
	h.slots = resident[uint64](size)
	for _, slot := range old {
		if slot != 0 {
			h.place(slot)
		}
	}
}

func (h *hashTable) place(slot uint64) {
	i := h.home(uint32(slot >> 32))
	for h.slots[i] != 0 {
		i = h.after(i)
	}
	h.slots[i] = slot
}

// remove deletes an id that is present. It closes the gap instead of leaving a
// tombstone, so churn does not slow the table.
func (h *hashTable) remove(hash, id uint32) {
	gap := h.home(hash)
	for uint32(h.slots[gap]) != id {
		gap = h.after(gap)
	}
	for i := h.after(gap); h.slots[i] != 0; i = h.after(i) {
		// Unsigned differences keep the order of distances that wrap around the table's end.
		if home := h.home(uint32(h.slots[i] >> 32)); uint(i-home) >= uint(i-gap) {
			h.slots[gap], gap = h.slots[i], i
		}
	}
	h.slots[gap] = 0
	h.used--
}
