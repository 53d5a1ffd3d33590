package watch

import "iter"

// Entry describes one watch.
type Entry[T any] struct {
	Owner T
	Path  string
	Kind  Kind
}

// All yields every watch, in an order that depends only on the calls made so far. The table may change
// between yields, and a watch that comes or goes meanwhile may or may not be among them.
func (t *Table[T]) All() iter.Seq[Entry[T]] {
	return func(yield func(Entry[T]) bool) {
		for id, end := uint32(0), t.topics.end(); id < end; id++ {
			if !t.topics.has(id) {
				continue
			}
			listed := t.topics.at(id).watchers.clone()
			for watcherID := range listed.all() {
				if !t.topics.has(id) {
					break
				}
				watched := t.topics.at(id)
				if watched.watchers.has(watcherID) && !yield(Entry[T]{(*t.watchers.at(watcherID)).Owner, watched.path, watched.kind}) {
					return
				}
			}
		}
	}
}

// Persistent returns the number of watches of that kind.
func (t *Table[T]) Persistent() int { return t.persistent }
