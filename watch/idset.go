package watch

import (
	"iter"
	"math/bits"
	"slices"
	"unsafe"
)

// idSet is a set of ids, kept as the words of a bitmap that are not zero. Ids that lie close together take a few bits
// each, and scattered ones a word each. No operation costs time by the ids that are not in the set.
//
// Its order depends only on the calls made so far. The zero value is empty.
type idSet struct {
	// only is the set's one word, while table is nil.
	only  word
	table *wordTable
}

// word holds the 32 ids that start at 32*index. Those that are present have their bit set.
type word struct{ index, bits uint32 }

const idsPerWord = 32

func wordOf(id uint32) word { return word{index: id / idsPerWord, bits: 1 << (id % idsPerWord)} }

func (s *idSet) isEmpty() bool { return s.table == nil && s.only.bits == 0 }

// bytes returns the memory that the set takes outside itself.
func (s *idSet) bytes() int {
	if s.table == nil {
		return 0
	}
	return int(unsafe.Sizeof(wordTable{})) + len(s.table.slots)*int(unsafe.Sizeof(word{}))
}

func (s *idSet) has(id uint32) bool {
	wanted, found := wordOf(id), s.only
	if s.table != nil {
		found = s.table.slots[s.table.find(wanted.index)]
	}
	return found.index == wanted.index && found.bits&wanted.bits != 0
}

// add returns the change in bytes.
func (s *idSet) add(id uint32) (growth int) {
	added, before := wordOf(id), s.bytes()
	if s.table == nil {
		if s.only.bits == 0 || s.only.index == added.index {
			s.only = word{index: added.index, bits: s.only.bits | added.bits}
			return 0
		}
		s.table = &wordTable{slots: make([]word, leastSlots)}
		s.table.add(s.only)
		s.only = word{}
	}
	s.table.add(added)
	return s.bytes() - before
}

// remove takes out an id that is present, and returns the change in bytes.
func (s *idSet) remove(id uint32) (growth int) {
	if s.table == nil {
		s.only.bits &^= wordOf(id).bits
		return 0
	}
	before := s.bytes()
	s.table.remove(wordOf(id))
	if s.table.used == 0 {
		s.table = nil
	}
	return s.bytes() - before
}

// all yields the ids. The set must not change meanwhile.
func (s *idSet) all() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		words := []word{s.only}
		if s.table != nil {
			words = s.table.slots
		}
		for _, w := range words {
			for left := w.bits; left != 0; left &= left - 1 {
				if !yield(w.index*idsPerWord + uint32(bits.TrailingZeros32(left))) {
					return
				}
			}
		}
	}
}

func (s *idSet) clone() idSet {
	if s.table == nil {
		return *s
	}
	return idSet{table: &wordTable{slots: slices.Clone(s.table.slots), used: s.table.used}}
}

// wordTable finds words by their index, with linear probing. A slot with no bits is empty.
type wordTable struct {
	slots []word // A power of two, of which at most three quarters are used.
	used  int
}

const leastSlots = 4

// home differs with the size of the table. Clients set their watches again in about the order of their events, and
// filling a small table in the order of a large one would otherwise put every word in one run of slots.
func (t *wordTable) home(index uint32) int {
	const golden = 0x9e3779b97f4a7c15
	mixed := (uint64(index) | uint64(len(t.slots))<<32) * golden
	return int((mixed^mixed>>32)*golden>>33) & (len(t.slots) - 1)
}

// find returns the slot that has index, or the empty one where it belongs.
func (t *wordTable) find(index uint32) int {
	i := t.home(index)
	for t.slots[i].bits != 0 && t.slots[i].index != index {
		i = (i + 1) & (len(t.slots) - 1)
	}
	return i
}

func (t *wordTable) add(added word) {
	slot := &t.slots[t.find(added.index)]
	if slot.bits == 0 {
		t.used++
	}
	*slot = word{index: added.index, bits: slot.bits | added.bits}
	if t.used*4 > len(t.slots)*3 {
		t.resize(2 * len(t.slots))
	}
}

// remove closes the gap that an emptied word leaves, so that churn does not slow the table.
func (t *wordTable) remove(removed word) {
	gap, mask := t.find(removed.index), len(t.slots)-1
	t.slots[gap].bits &^= removed.bits
	if t.slots[gap].bits != 0 {
		return
	}
	for i := (gap + 1) & mask; t.slots[i].bits != 0; i = (i + 1) & mask {
		if home := t.home(t.slots[i].index); (i-home)&mask >= (i-gap)&mask {
			t.slots[gap], gap = t.slots[i], i
		}
	}
	t.slots[gap] = word{}
	t.used--
	if len(t.slots) > leastSlots && t.used*8 < len(t.slots) {
		t.resize(len(t.slots) / 2)
	}
}

func (t *wordTable) resize(size int) {
	old := t.slots
	t.slots = make([]word, size)
	for _, w := range old {
		if w.bits != 0 {
			t.slots[t.find(w.index)] = w
		}
	}
}
