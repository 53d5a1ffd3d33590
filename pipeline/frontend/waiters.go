package frontend

import (
	"slices"

	"rookery/pipeline/shared"
)

// A client is made to wait before its request takes memory, and is never closed for having asked.
// A job needs credit, and a large reply needs room among the unsent output.

// awaitCredit reports whether c may start a job, and else makes it wait in line.
func (c *connection) awaitCredit() (granted bool) {
	return c.f.forCredit.admit(c, &c.f.counters.creditWaits)
}

// awaitRoom reports whether c may be sent a reply of this size, and else makes it wait in line. c has
// nothing in flight, and so needs no credit. If it needed both, it could lose its place in one line while it waited in the other.
func (c *connection) awaitRoom(size int) (granted bool) {
	return size <= c.f.loop.SmallOutput() || c.f.forRoom.admit(c, &c.f.counters.roomWaits)
}

// waiters are one frontend's connections in one shared.Line.
type waiters struct {
	line *shared.Line
	// reason is the wait of these connections. One that has since been given another is passed over.
	reason wait
	// round is served while the frontend is first in the line, and next the time after.
	round, next []*connection
	inLine      bool
	// beingServed is the connection whose place has come up, while its input is taken.
	beingServed *connection
}

// admit reports whether c may draw now. If not, it makes c wait, and counts that in waits.
func (w *waiters) admit(c *connection, waits *int64) bool {
	if w.beingServed == c || !w.line.Short.Load() && w.line.Available() {
		return true
	}
	*waits++
	c.keepWaiting(w.reason)
	if !w.line.Available() {
		w.line.Short.Store(true)
	}
	// While a disk stalls, clients that give up and come again must not pile up here.
	if len(w.next) == cap(w.next) {
		w.next = slices.DeleteFunc(w.next, func(c *connection) bool { return !c.socket.IsOpen() })
		w.next = slices.Grow(w.next, len(w.next))
	}
	w.next = append(w.next, c)
	if !w.inLine {
		w.inLine = true
		w.line.Join(c.f.index)
		c.f.noteLineMoved()
	}
	return false
}

// serve lets the waiters draw, if f is first in the line, for as long as there is any to be had.
func (w *waiters) serve(f *Frontend) {
	if !w.inLine || w.line.First() != f.index {
		return
	}
	if len(w.round) == 0 {
		w.round, w.next = w.next, nil
	}
	for len(w.round) > 0 {
		if !w.line.Available() {
			w.line.Short.Store(true)
			return
		}
		c := w.round[0]
		w.round[0], w.round = nil, w.round[1:]
		if c.wait == w.reason {
			w.beingServed = c
			c.stopWaiting()
			c.socket.OfferNow()
			w.beingServed = nil
		}
	}
	w.inLine = len(w.next) > 0
	w.line.Leave()
	if w.inLine {
		w.line.Join(f.index)
	}
	f.Out.LineMoved = true
}

func (f *Frontend) noteLineMoved() {
	f.Out.LineMoved = true
	f.askForStep()
}
