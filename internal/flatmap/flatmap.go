// Package flatmap has a hash table for the tables that hold an entry for every session.
//
// With a million entries it takes two thirds of the memory of a Go map, a lookup is one cache miss, and it shrinks.
// It cannot be iterated, so its order never shows.
package flatmap

import (
	"hash/maphash"
	"math/bits"
)

var seed = maphash.MakeSeed()

const leastSlots = 16

// Map uses linear probing. The zero value is empty.
type Map[K comparable, V any] struct {
	// A slot with the zero key is free. At most four fifths are used.
	slots []slot[K, V]
	used  int
	// ofZero is the value of the zero key, or nil.
	ofZero *V
}

type slot[K comparable, V any] struct {
	key   K
	value V
}

func isZero[K comparable](key K) bool {
	var zero K
	return key == zero
}

// Len counts the entries.
func (m *Map[K, V]) Len() int {
	if m.ofZero != nil {
		return m.used + 1
	}
	return m.used
}

// home keeps the order of the hashes at any size, so a resize goes through both tables from start to end.
func (m *Map[K, V]) home(key K) int {
	home, _ := bits.Mul64(maphash.Comparable(seed, key), uint64(len(m.slots)))
	return int(home)
}

func (m *Map[K, V]) after(i int) int {
	if i == len(m.slots)-1 {
		return 0
	}
	return i + 1
}

// place returns the slot that has key, or the free one where it belongs.
func (m *Map[K, V]) place(key K) int {
	i := m.home(key)
	for m.slots[i].key != key && !isZero(m.slots[i].key) {
		i = m.after(i)
	}
	return i
}

// Find returns nil if key is absent. The pointer is valid until the next Set or Delete.
func (m *Map[K, V]) Find(key K) *V {
	if isZero(key) {
		return m.ofZero
	}
	if m.used == 0 {
		return nil
	}
	if found := &m.slots[m.place(key)]; found.key == key {
		return &found.value
	}
	return nil
}

// Get returns the zero value if key is absent.
func (m *Map[K, V]) Get(key K) (value V) {
	if found := m.Find(key); found != nil {
		return *found
	}
	return value
}

// Set adds an entry or replaces it.
func (m *Map[K, V]) Set(key K, value V) {
	if isZero(key) {
		m.ofZero = new(value)
		return
	}
	m.Reserve(m.used + 1)
	found := &m.slots[m.place(key)]
	if found.key != key {
		m.used++
	}
	*found = slot[K, V]{key, value}
}

// Reserve makes room for that many entries in all.
func (m *Map[K, V]) Reserve(count int) {
	if count*5 > len(m.slots)*4 {
		m.resizeFor(count)
	}
}

// Delete closes the gap that it leaves, so that churn does not slow the table.
func (m *Map[K, V]) Delete(key K) {
	if isZero(key) {
		m.ofZero = nil
		return
	}
	if m.used == 0 {
		return
	}
	gap := m.place(key)
	if m.slots[gap].key != key {
		return
	}
	for i := m.after(gap); !isZero(m.slots[i].key); i = m.after(i) {
		if m.distance(m.home(m.slots[i].key), i) >= m.distance(gap, i) {
			m.slots[gap], gap = m.slots[i], i
		}
	}
	m.slots[gap] = slot[K, V]{}
	m.used--
	if len(m.slots) > leastSlots && m.used*8 < len(m.slots) {
		m.resizeFor(m.used)
	}
}

func (m *Map[K, V]) distance(from, to int) int {
	if to < from {
		return to - from + len(m.slots)
	}
	return to - from
}

// resizeFor leaves the table three fifths full.
func (m *Map[K, V]) resizeFor(count int) {
	old := m.slots
	m.slots = make([]slot[K, V], max(count*5/3, leastSlots))
	for _, entry := range old {
		if !isZero(entry.key) {
			m.slots[m.place(entry.key)] = entry
		}
	}
}
