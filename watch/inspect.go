package watch

import "iter"

// Entry describes one watch.
type Entry[T any] struct {
	Owner T
	Path  string
	Kind  Kind
}

// All yields every watch. The table may change between yields, and a watch that comes or goes meanwhile may be left out.
func (t *Table[T]) All() iter.Seq[Entry[T]] {
	return func(yield func(Entry[T]) bool) {
		for k := range t.watches {
			if !yield(Entry[T]{k.watcher.Owner, k.path.name, k.kind}) {
				return
			}
		}
	}
}

// Persistent returns the number of watches of that kind.
func (t *Table[T]) Persistent() int { return t.persistent }
