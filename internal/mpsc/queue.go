// Package mpsc joins pipeline stages with lock-free queues that have many
// producers and one consumer.
//
// A push never waits and never fails. The bound is kept before it: a producer
// reserves Credits first, and whoever finishes the work returns them. That way
// one reservation covers a request through every stage, and no stage can
// deadlock on the next.
package mpsc

import (
	"slices"
	"sync/atomic"
)

// Queue is a first-in, first-out queue. The zero value is empty.
//
// Producers push onto a stack with compare-and-swap; the consumer takes the
// whole stack with one swap and reverses it. Nodes are never reused, so the
// ABA problem cannot arise. Items are batches, so a node is cheap per request.
type Queue[T any] struct {
	newest atomic.Pointer[node[T]]
}

type node[T any] struct {
	older *node[T]
	item  T
}

// Push adds item. It wakes nobody.
func (q *Queue[T]) Push(item T) {
	n := &node[T]{item: item}
	for {
		older := q.newest.Load()
		n.older = older
		if q.newest.CompareAndSwap(older, n) {
			return
		}
	}
}

// Empty reports whether the queue held nothing at the moment of the call.
func (q *Queue[T]) Empty() bool { return q.newest.Load() == nil }

// Drain takes every item, oldest first. It reuses the memory of spent, which
// is the result of the previous call.
func (q *Queue[T]) Drain(spent []T) []T {
	clear(spent)
	items := spent[:0]
	for n := q.newest.Swap(nil); n != nil; n = n.older {
		items = append(items, n.item)
	}
	slices.Reverse(items)
	return items
}

// Inbox is a Queue whose consumer is a goroutine that sleeps on Ready.
type Inbox[T any] struct {
	queue Queue[T]
	ready chan struct{}
}

// NewInbox returns an empty Inbox.
func NewInbox[T any]() *Inbox[T] { return &Inbox[T]{ready: make(chan struct{}, 1)} }

// Push adds item and wakes the consumer.
func (in *Inbox[T]) Push(item T) {
	in.queue.Push(item)
	select {
	case in.ready <- struct{}{}:
	default:
	}
}

// Ready delivers after a Push. Follow every receive with a
// Drain, which may find nothing.
func (in *Inbox[T]) Ready() <-chan struct{} { return in.ready }

// Drain is Queue.Drain.
func (in *Inbox[T]) Drain(spent []T) []T { return in.queue.Drain(spent) }
