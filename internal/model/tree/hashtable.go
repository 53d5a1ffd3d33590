package tree

// hashTable finds integer ids by hash, with linear probing. A slot holds the
// hash above the id, so growing and deleting never look at a key. Id zero marks
// an empty slot. The zero value is an empty table.
type hashTable struct {
	slots []uint64
	used  int
}

func (h *hashTable) find(hash uint32, matches func(id uint32) bool) uint32 {
	if h.used == 0 {
		return 0
	}
	mask := uint32(len(h.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		slot := h.slots[i]
		if slot == 0 || (uint32(slot>>32) == hash && matches(uint32(slot))) {
			return uint32(slot)
		}
	}
}

func (h *hashTable) insert(hash, id uint32) {
	if h.used*4 >= len(h.slots)*3 {
		h.resize(max(8, 2*len(h.slots)))
	}
	h.place(uint64(hash)<<32 | uint64(id))
	h.used++
}

// shrink gives back most of a large table that is nearly empty.
func (h *hashTable) shrink() {
	if len(h.slots) > 256 && h.used*16 < len(h.slots) {
		h.resize(len(h.slots) / 4)
	}
}

func (h *hashTable) resize(size int) {
	old := h.slots
	h.slots = make([]uint64, size)
	for _, slot := range old {
		if slot != 0 {
			h.place(slot)
		}
	}
}

func (h *hashTable) place(slot uint64) {
	mask := uint32(len(h.slots) - 1)
	i := uint32(slot>>32) & mask
	for h.slots[i] != 0 {
		i = (i + 1) & mask
	}
	h.slots[i] = slot
}

// remove deletes an id that is present. It closes the gap instead of leaving a
// tombstone, so churn does not slow the table.
func (h *hashTable) remove(hash, id uint32) {
	mask := uint32(len(h.slots) - 1)
	gap := hash & mask
	for uint32(h.slots[gap]) != id {
		gap = (gap + 1) & mask
	}
	for i := (gap + 1) & mask; h.slots[i] != 0; i = (i + 1) & mask {
		if home := uint32(h.slots[i]>>32) & mask; (i-home)&mask >= (i-gap)&mask {
			h.slots[gap], gap = h.slots[i], i
		}
	}
	h.slots[gap] = 0
	h.used--
}
