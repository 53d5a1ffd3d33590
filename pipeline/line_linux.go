package pipeline

import (
	"slices"
	"sync"
	"sync/atomic"
)

// line shares out, in turn, something that the clients of every reactor draw on.
//
// Shards queue in the line, and clients queue on their shard. The first shard
// gives one turn to each client that was waiting when it became first, however
// long that takes, and then goes to the back. So each waiter is served once
// before any is served twice. Waking all the waiters at once is simpler, but
// the same few then win every time.
type line struct {
	// available reports whether there is any to be had. Whoever makes it true wakes the first shard.
	available func() bool
	// short makes newcomers queue. It is cleared after every round, so that a line which keeps up dissolves.
	short atomic.Bool
	first atomic.Pointer[shard]

	mu     sync.Mutex
	behind fifo[*shard]
}

// waiters are one shard's clients in one line. They belong to its loop.
type waiters struct {
	line *line
	// reason is the wait of these clients. One that has since been given another is passed over.
	reason wait
	// round is served while the shard is first, and next the time after.
	round, next []*client
	inLine      bool
	// served is the client whose turn it is, during that turn.
	served *client
}

// admit reports whether c may draw now. If not, it holds c until its turn, and counts that in pauses.
func (w *waiters) admit(c *client, pauses *int64) bool {
	if w.served == c || !w.line.short.Load() && w.line.available() {
		return true
	}
	*pauses++
	c.keepWaiting(w.reason)
	if !w.line.available() {
		w.line.short.Store(true)
	}
	// While a disk stalls, clients that give up and come again must not pile up here.
	if len(w.next) == cap(w.next) {
		w.next = slices.DeleteFunc(w.next, func(c *client) bool { return !c.conn.IsOpen() })
		w.next = slices.Grow(w.next, len(w.next))
	}
	w.next = append(w.next, c)
	if !w.inLine {
		w.inLine = true
		w.line.join(c.shard)
	}
	return false
}

// serve gives out turns, if s is first, for as long as there is any to be had.
func (w *waiters) serve(s *shard) {
	if !w.inLine || w.line.first.Load() != s {
		return
	}
	if len(w.round) == 0 {
		w.round, w.next = w.next, nil
	}
	for len(w.round) > 0 {
		if !w.line.available() {
			w.line.short.Store(true)
			return
		}
		c := w.round[0]
		w.round[0], w.round = nil, w.round[1:]
		if c.wait == w.reason {
			w.served = c
			c.resumeNow()
			w.served = nil
		}
	}
	w.inLine = len(w.next) > 0
	w.line.leave()
	if w.inLine {
		w.line.join(s)
	}
}

func (l *line) join(s *shard) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.first.CompareAndSwap(nil, s) {
		s.loop.Wake()
	} else {
		l.behind.push(s)
	}
}

// leave is for the first shard.
func (l *line) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.short.Store(false)
	var next *shard
	if !l.behind.empty() {
		next = l.behind.pop()
	}
	l.first.Store(next)
	if next != nil {
		next.loop.Wake()
	}
}

// wake may be called from any goroutine, once some has come back.
func (l *line) wake() {
	if s := l.first.Load(); s != nil && l.available() {
		s.loop.Wake()
	}
}
