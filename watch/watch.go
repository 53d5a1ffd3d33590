// Package watch remembers which connections wait on which paths.
//
// Watches are sharded by connection: a Table belongs to one reactor and has no
// lock. The reactor fires every change up to a zxid before it answers a read at
// that zxid, so a client hears of a change before it can see the result.
//
// A change costs time by its path's depth and the watches that it fires, not by
// the size of the table. Removing or listing a connection's watches costs time by
// their number alone.
//
// A path is stored once, however many watch it. Watchers and watched paths have
// small ids, and each keeps a set of the other's. Where many connections watch the
// same paths, as in a service registry, a watch is one bit in each of two sets.
package watch

import (
	"bytes"
	"iter"
	"maps"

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

// The memory that a table takes beside its sets and the text of its paths.
const (
	// pathBytes is an entry in a map that is two thirds full.
	pathBytes    = 40
	topicBytes   = 44
	watcherBytes = 8
	// overhead is for a watch that shares nothing. It has room for a word in each of two sets.
	overhead = pathBytes + topicBytes + watcherBytes + 44
)

// Cost returns roughly the memory that a watch on path takes if nobody else watches that path. Otherwise it takes far less.
func Cost(path []byte) int { return cost(len(path)) }

func cost(pathLen int) int { return textBytes(pathLen) + overhead }

// textBytes allows for the allocator's rounding.
func textBytes(length int) int { return length + max(8, length/16) }

// Watcher is one connection's side of a Table. It must not be copied once used.
type Watcher[T any] struct {
	// Owner is what Fire reports.
	Owner T

	table  *Table[T]
	topics idSet
	// id is zero while it has no watch.
	id    uint32
	bytes int
	// lastFired is the number of the last Fire that notified this watcher, so that one change notifies it only once.
	lastFired uint64
}

// Bytes returns the sum of the Cost of the watcher's watches, for the caller to bound. That
// is what they would take if every other watcher left, so it depends on no other client.
func (w *Watcher[T]) Bytes() int { return w.bytes }

// All yields the path and kind of each of the watcher's watches. They must not change meanwhile.
func (w *Watcher[T]) All() iter.Seq2[string, Kind] {
	return func(yield func(string, Kind) bool) {
		for id := range w.topics.all() {
			if watched := w.table.topics.at(id); !yield(watched.path, watched.kind) {
				return
			}
		}
	}
}

// topic is the watches of one kind on one path. It exists while it has any.
type topic struct {
	path     string
	watchers idSet
	// next is another topic with the same path, or zero.
	next uint32
	kind Kind
}

// Table holds the watches of one reactor's connections. The zero value is empty. It must not be copied once used.
type Table[T any] struct {
	// paths has the first topic of each path.
	paths    map[string]uint32
	topics   numbered[topic]
	watchers numbered[*Watcher[T]]

	count      int
	bytes      int
	recursive  int
	persistent int
	firings    uint64
	// peak is the most paths held since the map was made. Go's maps do not shrink.
	peak int
}

// Len returns the number of watches.
func (t *Table[T]) Len() int { return t.count }

// Bytes returns the memory that the watches take.
func (t *Table[T]) Bytes() int { return t.bytes }

// Add sets a watch of one kind, unless it is set already. It copies path.
func (t *Table[T]) Add(watcher *Watcher[T], path []byte, kind Kind) {
	id := t.topicFor(path, kind)
	if watcher.topics.has(id) {
		return
	}
	if watcher.id == 0 {
		watcher.table, watcher.id = t, t.watchers.add(watcher)
		t.bytes += watcherBytes
	}
	t.bytes += watcher.topics.add(id) + t.topics.at(id).watchers.add(watcher.id)
	watcher.bytes += Cost(path)
	t.tally(kind, 1)
}

func (t *Table[T]) tally(kind Kind, change int) {
	t.count += change
	if kind == Recursive {
		t.recursive += change
	}
	if kind == Persistent {
		t.persistent += change
	}
}

// topicFor finds a topic or makes it.
func (t *Table[T]) topicFor(path []byte, kind Kind) uint32 {
	var last *topic
	for id := t.paths[string(path)]; id != 0; id = last.next {
		last = t.topics.at(id)
		if last.kind == kind {
			return id
		}
	}
	t.bytes += topicBytes
	if last != nil {
		last.next = t.topics.add(topic{path: last.path, kind: kind})
		return last.next
	}
	if t.paths == nil {
		t.paths = map[string]uint32{}
	}
	name := string(path)
	id := t.topics.add(topic{path: name, kind: kind})
	t.paths[name] = id
	t.bytes += pathBytes + textBytes(len(name))
	t.peak = max(t.peak, len(t.paths))
	return id
}

// dropTopic removes a topic that no watcher lists any more.
func (t *Table[T]) dropTopic(id uint32) {
	dropped := t.topics.at(id)
	switch first := t.paths[dropped.path]; {
	case first != id:
		before := t.topics.at(first)
		for before.next != id {
			before = t.topics.at(before.next)
		}
		before.next = dropped.next
	case dropped.next != 0:
		t.paths[dropped.path] = dropped.next
	default:
		t.dropPath(dropped.path)
	}
	t.bytes -= topicBytes + dropped.watchers.bytes()
	t.topics.remove(id)
}

func (t *Table[T]) dropPath(path string) {
	const worthShrinking = 1 << 14
	delete(t.paths, path)
	t.bytes -= pathBytes + textBytes(len(path))
	if t.peak > worthShrinking && len(t.paths) < t.peak/16 {
		t.paths, t.peak = maps.Collect(maps.All(t.paths)), len(t.paths)
	}
}

// Has reports whether watcher has a watch of any of these kinds on path.
func (t *Table[T]) Has(watcher *Watcher[T], path []byte, among Kind) bool {
	return t.find(watcher, path, among) != 0
}

func (t *Table[T]) find(watcher *Watcher[T], path []byte, among Kind) (id uint32) {
	for id = t.paths[string(path)]; id != 0; id = t.topics.at(id).next {
		if t.topics.at(id).kind&among != 0 && watcher.topics.has(id) {
			return id
		}
	}
	return 0
}

// Remove removes watcher's watches of these kinds on path, and reports whether it had any.
func (t *Table[T]) Remove(watcher *Watcher[T], path []byte, among Kind) (removed bool) {
	for id := t.find(watcher, path, among); id != 0; id = t.find(watcher, path, among) {
		watcherID := watcher.id
		t.removeFromWatcher(watcher, id)
		t.removeFromTopic(id, watcherID)
		removed = true
	}
	return removed
}

// RemoveAll removes every watch of watcher.
func (t *Table[T]) RemoveAll(watcher *Watcher[T]) {
	if watcher.id == 0 {
		return
	}
	for id := range watcher.topics.all() {
		t.tally(t.topics.at(id).kind, -1)
		t.removeFromTopic(id, watcher.id)
	}
	t.dropWatcher(watcher)
}

// removeFromWatcher is one half of removing a watch, and the half that counts it.
func (t *Table[T]) removeFromWatcher(watcher *Watcher[T], topicID uint32) {
	watched := t.topics.at(topicID)
	t.tally(watched.kind, -1)
	t.bytes += watcher.topics.remove(topicID)
	watcher.bytes -= cost(len(watched.path))
	if watcher.topics.isEmpty() {
		t.dropWatcher(watcher)
	}
}

func (t *Table[T]) removeFromTopic(topicID, watcherID uint32) {
	watchers := &t.topics.at(topicID).watchers
	t.bytes += watchers.remove(watcherID)
	if watchers.isEmpty() {
		t.dropTopic(topicID)
	}
}

func (t *Table[T]) dropWatcher(watcher *Watcher[T]) {
	t.bytes -= watcherBytes + watcher.topics.bytes()
	t.watchers.remove(watcher.id)
	watcher.id, watcher.topics, watcher.bytes = 0, idSet{}, 0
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
	if t.paths[string(path)] != 0 {
		return true
	}
	for t.recursive > 0 && len(path) > 1 {
		path = parent(path)
		for id := t.paths[string(path)]; id != 0; id = t.topics.at(id).next {
			if t.topics.at(id).kind == Recursive {
				return true
			}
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
	for next := t.paths[string(path)]; next != 0; {
		id, watched := next, t.topics.at(next)
		next = watched.next
		if watched.kind&among != 0 {
			t.fireTopic(id, notify)
		}
	}
}

func (t *Table[T]) fireTopic(id uint32, notify func(T)) {
	fired := t.topics.at(id)
	isOneShot := fired.kind&oneShot != 0
	for watcherID := range fired.watchers.all() {
		watcher := *t.watchers.at(watcherID)
		if isOneShot {
			t.removeFromWatcher(watcher, id)
		}
		if watcher.lastFired != t.firings {
			watcher.lastFired = t.firings
			notify(watcher.Owner)
		}
	}
	if isOneShot {
		t.dropTopic(id)
	}
}
