package tree

import (
	"iter"
	"slices"

	"rookery/internal/flatmap"
)

// orderedMap is a map that is iterated in an order which depends only on the calls made so far.
// A Go map's order differs from run to run. It would show in txns, replies and snapshots, so a
// simulated run could not be repeated, and sorting instead would hold the tree's lock for too long.
//
// An entry keeps its slot until it is deleted, and a new entry takes the slot that was freed last.
// The zero value is an empty map.
type orderedMap[K comparable, V any] struct {
	slots []orderedSlot[K, V]
	// positions finds a key's slot. It is nil while there are few enough slots to search them all,
	// as there are for the ephemerals of most sessions.
	positions *flatmap.Map[K, int32]
	count     int32
	// firstFree is the position of a free slot plus one, or zero if there is none.
	firstFree int32
}

type orderedSlot[K comparable, V any] struct {
	key   K
	value V
	// nextFree is slotInUse, or else continues the list that firstFree begins.
	nextFree int32
}

const (
	slotInUse = -1
	// maxSearchedSlots is the most slots that an orderedMap has without positions.
	maxSearchedSlots = 8
)

func (m *orderedMap[K, V]) len() int { return int(m.count) }

func (m *orderedMap[K, V]) position(key K) (_ int32, found bool) {
	if m.positions != nil {
		if i := m.positions.Find(key); i != nil {
			return *i, true
		}
		return 0, false
	}
	for i := range m.slots {
		if m.slots[i].key == key && m.slots[i].nextFree == slotInUse {
			return int32(i), true
		}
	}
	return 0, false
}

// get returns the zero value if key is absent.
func (m *orderedMap[K, V]) get(key K) (value V) {
	if i, found := m.position(key); found {
		return m.slots[i].value
	}
	return value
}

func (m *orderedMap[K, V]) set(key K, value V) {
	i, found := m.position(key)
	if !found {
		i = m.takeSlot()
		m.count++
		if m.positions != nil {
			m.positions.Set(key, i)
		}
	}
	m.slots[i] = orderedSlot[K, V]{key: key, value: value, nextFree: slotInUse}
}

func (m *orderedMap[K, V]) takeSlot() int32 {
	if i := m.firstFree - 1; i >= 0 {
		m.firstFree = m.slots[i].nextFree
		return i
	}
	if len(m.slots) == maxSearchedSlots {
		m.positions = new(flatmap.Map[K, int32])
		for i := range m.slots { // All are in use, since none is free.
			m.positions.Set(m.slots[i].key, int32(i))
		}
	}
	m.slots = append(m.slots, orderedSlot[K, V]{})
	return int32(len(m.slots) - 1)
}

func (m *orderedMap[K, V]) delete(key K) {
	i, found := m.position(key)
	if !found {
		return
	}
	if m.positions != nil {
		m.positions.Delete(key)
	}
	m.slots[i] = orderedSlot[K, V]{nextFree: m.firstFree}
	m.firstFree = i + 1
	m.count--
	if m.count == 0 && m.positions != nil {
		*m = orderedMap[K, V]{} // Give back the memory of a burst.
	}
}

// all yields every entry. As with a Go map, entries may be set and deleted between yields:
// one that is there throughout is yielded exactly once.
func (m *orderedMap[K, V]) all() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for i := 0; i < len(m.slots); i++ {
			if slot := &m.slots[i]; slot.nextFree == slotInUse && !yield(slot.key, slot.value) {
				return
			}
		}
	}
}

// cloneForIteration returns a copy on which only len and all may be called.
func (m *orderedMap[K, V]) cloneForIteration() orderedMap[K, V] {
	return orderedMap[K, V]{slots: slices.Clone(m.slots), count: m.count}
}

// nodeSet is a set of nodes with a repeatable order.
type nodeSet = orderedMap[NodeID, struct{}]
