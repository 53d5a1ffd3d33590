package shared

import (
	"sync"
	"sync/atomic"

	"rookery/internal/fifo"
)

// Line shares out, in turn, something that the connections of every frontend draw on.
//
// Frontends queue in the line, and connections queue in their frontend. The first frontend
// serves each connection that was waiting when it became first, however long that takes, and
// then goes to the back. So each waiter is served once before any is served twice. Waking
// all the waiters at once is simpler, but the same few then win every time.
type Line struct {
	// Available reports whether there is any to be had.
	Available func() bool
	// Short makes newcomers queue. It is cleared after every round, so that a line which keeps up dissolves.
	Short atomic.Bool

	// first is the index of the first frontend plus one, or zero.
	first  atomic.Int32
	mu     sync.Mutex
	behind fifo.Queue[int32]
}

// First returns the index of the frontend that may serve its waiters, or -1 if none has any.
func (l *Line) First() int32 { return l.first.Load() - 1 }

// Join puts a frontend at the back.
func (l *Line) Join(frontend int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.First() < 0 {
		l.first.Store(frontend + 1)
	} else {
		l.behind.Push(frontend)
	}
}

// Leave is for the first frontend.
func (l *Line) Leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Short.Store(false)
	if l.behind.Empty() {
		l.first.Store(0)
	} else {
		l.first.Store(l.behind.Pop() + 1)
	}
}
