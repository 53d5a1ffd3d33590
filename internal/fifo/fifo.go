// Package fifo has a first-in, first-out queue for one goroutine.
package fifo

// Queue reuses its memory. The zero value is empty. Its owner bounds it.
type Queue[T any] struct {
	items []T
	head  int
}

// Empty reports whether nothing is queued.
func (q *Queue[T]) Empty() bool { return q.head == len(q.items) }

// First returns the oldest item of a queue that is not empty.
func (q *Queue[T]) First() T { return q.items[q.head] }

// Push adds item at the back.
func (q *Queue[T]) Push(item T) {
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		kept := copy(q.items, q.items[q.head:])
		clear(q.items[kept:])
		q.items, q.head = q.items[:kept], 0
	}
	q.items = append(q.items, item)
}

// Pop removes and returns the oldest item of a queue that is not empty.
func (q *Queue[T]) Pop() T {
	var zero T
	item := q.items[q.head]
	q.items[q.head] = zero
	q.head++
	return item
}

// Len counts the items.
func (q *Queue[T]) Len() int { return len(q.items) - q.head }

// At returns the item that has i older ones before it.
func (q *Queue[T]) At(i int) T { return q.items[q.head+i] }
