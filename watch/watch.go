// Package watch remembers which connections wait on which paths.
//
// Watches are sharded by connection: a Table belongs to one reactor and has no
// lock. The reactor fires every change up to a zxid before it answers a read at
// that zxid, so a client hears of a change before it can see the result.
//
// A change costs time by its path's depth and the watches that it fires, not by
// the size of the table.
package watch

import (
	"bytes"
	"iter"
	"maps"
	"math/bits"

	"rookery/jute"
)

// Kind is a set of watch kinds.
type Kind uint8

// Data, Child and Absent watches fire once. The others stay until they are removed.
const (
	Data Kind = 1 << iota
	Child
	// Absent is set by exists on a path with no node.
	Absent
	Persistent
	Recursive

	kinds   = iota
	oneShot = Data | Child | Absent
)

// overhead is roughly the memory that a watch takes beside its path.
const overhead = 160

// Cost returns roughly the memory that a watch on path takes.
func Cost(path []byte) int { return len(path) + overhead }

// Watcher is one connection's side of a Table. It must not be copied once used.
type Watcher[T any] struct {
	// Owner is what Fire reports.
	Owner T

	watches *watch[T]
	bytes   int
	// lastFired is the number of the last Fire that notified this watcher, so that one change notifies it only once.
	lastFired uint64
}

// Bytes returns roughly the memory that the watcher's watches take, for the caller to bound.
func (w *Watcher[T]) Bytes() int { return w.bytes }

// All yields the path and kind of each of the watcher's watches.
func (w *Watcher[T]) All() iter.Seq2[string, Kind] {
	return func(yield func(string, Kind) bool) {
		for next := w.watches; next != nil && yield(next.path.name, next.kind); {
			next = next.nextOfWatcher
		}
	}
}

// watch is on two lists: that of its path and kind, and that of its watcher. The head of a list stays the head until it
// is removed. So a watch that was the first on either list can be found there, and needs no entry in the table's index.
// Most watches are, which saves a fifth of their memory.
type watch[T any] struct {
	key[T]
	prevOnPath, nextOnPath       *watch[T]
	prevOfWatcher, nextOfWatcher *watch[T]
	indexed                      bool
}

type key[T any] struct {
	path    *watchedPath[T]
	watcher *Watcher[T]
	kind    Kind
}

type watchedPath[T any] struct {
	name   string
	byKind [kinds]*watch[T]
	// The paths of a table form a list, so that All has the same order in every run. A map's would differ.
	older, newer *watchedPath[T]
}

func (p *watchedPath[T]) list(kind Kind) **watch[T] {
	return &p.byKind[bits.TrailingZeros8(uint8(kind))]
}

// Table holds the watches of one reactor's connections. The zero value is empty.
type Table[T any] struct {
	paths      map[string]*watchedPath[T]
	newestPath *watchedPath[T]
	// index holds only the watches that were not the first on either of their lists.
	index      map[key[T]]*watch[T]
	count      int
	bytes      int
	recursive  int
	persistent int
	firings    uint64
	// peak is the most watches held since the maps were made. Go's maps do not shrink.
	peak int
}

// Len returns the number of watches.
func (t *Table[T]) Len() int { return t.count }

// Bytes returns the sum of the Cost of all watches.
func (t *Table[T]) Bytes() int { return t.bytes }

// Add sets a watch of one kind, unless it is set already. It copies path.
func (t *Table[T]) Add(watcher *Watcher[T], path []byte, kind Kind) {
	if t.paths == nil {
		t.paths, t.index = map[string]*watchedPath[T]{}, map[key[T]]*watch[T]{}
	}
	p := t.paths[string(path)]
	if p == nil {
		p = t.addPath(path)
	}
	k := key[T]{p, watcher, kind}
	if t.lookup(k) != nil {
		return
	}
	w := &watch[T]{key: k, prevOnPath: *p.list(kind), prevOfWatcher: watcher.watches}
	// It goes second on each list, so that the heads stay where they are.
	if head := w.prevOnPath; head == nil {
		*p.list(kind) = w
	} else {
		w.nextOnPath, head.nextOnPath = head.nextOnPath, w
	}
	if w.nextOnPath != nil {
		w.nextOnPath.prevOnPath = w
	}
	if head := w.prevOfWatcher; head == nil {
		watcher.watches = w
	} else {
		w.nextOfWatcher, head.nextOfWatcher = head.nextOfWatcher, w
	}
	if w.nextOfWatcher != nil {
		w.nextOfWatcher.prevOfWatcher = w
	}
	w.indexed = w.prevOnPath != nil && w.prevOfWatcher != nil
	if w.indexed {
		t.index[k] = w
	}
	t.count++
	watcher.bytes += Cost(path)
	t.bytes += Cost(path)
	t.peak = max(t.peak, t.count)
	if kind == Recursive {
		t.recursive++
	}
	if kind == Persistent {
		t.persistent++
	}
}

func (t *Table[T]) addPath(path []byte) *watchedPath[T] {
	p := &watchedPath[T]{name: string(path), older: t.newestPath}
	if p.older != nil {
		p.older.newer = p
	}
	t.paths[p.name], t.newestPath = p, p
	return p
}

// removePath leaves p.older as it is, so that an All that is paused at p can go on.
func (t *Table[T]) removePath(p *watchedPath[T]) {
	delete(t.paths, p.name)
	if p.newer != nil {
		p.newer.older = p.older
	} else {
		t.newestPath = p.older
	}
	if p.older != nil {
		p.older.newer = p.newer
	}
}

// Has reports whether watcher has a watch of any of these kinds on path.
func (t *Table[T]) Has(watcher *Watcher[T], path []byte, among Kind) bool {
	return t.find(watcher, path, among) != nil
}

// Remove removes watcher's watches of these kinds on path, and reports whether it had any.
func (t *Table[T]) Remove(watcher *Watcher[T], path []byte, among Kind) (removed bool) {
	for w := t.find(watcher, path, among); w != nil; w = t.find(watcher, path, among) {
		t.unlink(w)
		removed = true
	}
	return removed
}

// RemoveAll removes every watch of watcher.
func (t *Table[T]) RemoveAll(watcher *Watcher[T]) {
	for watcher.watches != nil {
		t.unlink(watcher.watches)
	}
}

func (t *Table[T]) find(watcher *Watcher[T], path []byte, among Kind) *watch[T] {
	p := t.paths[string(path)]
	for kind := Data; p != nil && kind <= Recursive; kind <<= 1 {
		if kind&among == 0 {
			continue
		}
		if w := t.lookup(key[T]{p, watcher, kind}); w != nil {
			return w
		}
	}
	return nil
}

func (t *Table[T]) lookup(k key[T]) *watch[T] {
	onPath, ofWatcher := *k.path.list(k.kind), k.watcher.watches
	switch {
	case onPath == nil, ofWatcher == nil:
		return nil
	case onPath.key == k:
		return onPath
	case ofWatcher.key == k:
		return ofWatcher
	}
	return t.index[k]
}

func (t *Table[T]) unlink(w *watch[T]) {
	if w.prevOnPath != nil {
		w.prevOnPath.nextOnPath = w.nextOnPath
	} else {
		*w.path.list(w.kind) = w.nextOnPath
	}
	if w.nextOnPath != nil {
		w.nextOnPath.prevOnPath = w.prevOnPath
	}
	if w.prevOfWatcher != nil {
		w.prevOfWatcher.nextOfWatcher = w.nextOfWatcher
	} else {
		w.watcher.watches = w.nextOfWatcher
	}
	if w.nextOfWatcher != nil {
		w.nextOfWatcher.prevOfWatcher = w.prevOfWatcher
	}
	cost := len(w.path.name) + overhead
	w.watcher.bytes -= cost
	t.bytes -= cost
	if w.kind == Recursive {
		t.recursive--
	}
	if w.kind == Persistent {
		t.persistent--
	}
	t.count--
	if w.indexed {
		delete(t.index, w.key)
	}
	if w.path.byKind == [kinds]*watch[T]{} {
		t.removePath(w.path)
	}
	if t.peak > 1<<14 && t.count < t.peak/16 {
		t.paths, t.index, t.peak = maps.Collect(maps.All(t.paths)), maps.Collect(maps.All(t.index)), t.count
	}
}

// firedBy lists the kinds that an event fires on its own path.
var firedBy = [...]Kind{
	jute.NodeCreated:         Data | Absent | Persistent | Recursive,
	jute.NodeDataChanged:     Data | Persistent | Recursive,
	jute.NodeDeleted:         Data | Child | Persistent | Recursive,
	jute.NodeChildrenChanged: Child | Persistent,
}

// Concerns reports whether a change at path might fire a watch.
func (t *Table[T]) Concerns(path []byte) bool {
	if t.paths[string(path)] != nil {
		return true
	}
	for t.recursive > 0 && len(path) > 1 {
		path = parent(path)
		if p := t.paths[string(path)]; p != nil && *p.list(Recursive) != nil {
			return true
		}
	}
	return false
}

func parent(path []byte) []byte { return path[:max(1, bytes.LastIndexByte(path, '/'))] }

// Fire calls notify once for each watcher with a matching watch, however many
// it has, and removes the one-shot watches. notify must not change the table.
func (t *Table[T]) Fire(event jute.EventType, path []byte, notify func(T)) {
	t.firings++
	t.fireOn(path, firedBy[event], notify)
	for t.recursive > 0 && firedBy[event]&Recursive != 0 && len(path) > 1 {
		path = parent(path)
		t.fireOn(path, Recursive, notify)
	}
}

func (t *Table[T]) fireOn(path []byte, among Kind, notify func(T)) {
	p := t.paths[string(path)]
	for kind := Data; p != nil && kind <= Recursive; kind <<= 1 {
		if kind&among == 0 {
			continue
		}
		for w := *p.list(kind); w != nil; w = w.nextOnPath {
			if kind&oneShot != 0 {
				t.unlink(w)
			}
			if w.watcher.lastFired != t.firings {
				w.watcher.lastFired = t.firings
				notify(w.watcher.Owner)
			}
		}
	}
}
