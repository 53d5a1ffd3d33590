package watch

import "iter"

// Entry describes one watch.
type Entry[T any] struct {
	Owner T
	Path  string
	Kind  Kind
}

// All yields every watch, those on the most recently watched path first. The table may change
// between yields, and a watch that comes or goes meanwhile may or may not be among them.
func (t *Table[T]) All() iter.Seq[Entry[T]] {
	return func(yield func(Entry[T]) bool) {
		for path := t.newestPath; path != nil; path = path.older {
			for _, w := range &path.byKind {
				// A watch removed meanwhile still leads on to those that followed it.
				for ; w != nil; w = w.nextOnPath {
					if !yield(Entry[T]{w.watcher.Owner, path.name, w.kind}) {
						return
					}
				}
			}
		}
	}
}

// Persistent returns the number of watches of that kind.
func (t *Table[T]) Persistent() int { return t.persistent }
