package frontend

import (
	"rookery/internal/fifo"
	"rookery/internal/ratelimit"
	"rookery/jute"
)

// In a storm of handshakes, the clients that are connected go first, then the sessions that resume, and then new ones.
//
// Only Limits.Handshakes of a frontend are in flight, so a connected client's write waits behind no more than those. The
// others wait here, where a session counts as alive. A handshake takes credit but never waits for it, so a flood of
// writes cannot keep a session from resuming.

const (
	// handshakesPerStep leaves the reactor most of its time for the sockets.
	handshakesPerStep = 64
	// A new session goes after this many resumes, so that an operator can still get in.
	resumesPerNew = 16
)

// handshakes are those of one frontend that need the leader.
type handshakes struct {
	inFlight        int
	resuming, fresh handshakeQueue
	// resumesInARow counts those since the last new session.
	resumesInARow int
}

type waitingHandshake struct {
	conn *connection
	op   jute.Op
}

// handshakeQueue is bounded by twice the number of connections.
type handshakeQueue struct {
	fifo.Queue[waitingHandshake]
	// pruneAt is the length at which closed connections are next taken out.
	pruneAt int
}

// add keeps clients that give up and come again from piling up while a disk stalls.
func (q *handshakeQueue) add(h waitingHandshake) {
	if q.Len() > q.pruneAt {
		for range q.Len() {
			if next := q.Pop(); next.conn.socket.IsOpen() {
				q.Push(next)
			}
		}
		q.pruneAt = 2 * q.Len()
	}
	q.Push(h)
}

func (q *handshakeQueue) take() waitingHandshake {
	next := q.Pop()
	if q.Empty() {
		*q = handshakeQueue{} // That gives back the memory of a storm.
	}
	return next
}

func (h *handshakes) areWaiting() bool { return !h.resuming.Empty() || !h.fresh.Empty() }

func (h *handshakes) next() waitingHandshake {
	if h.resuming.Empty() || !h.fresh.Empty() && h.resumesInARow >= resumesPerNew {
		h.resumesInARow = 0
		return h.fresh.take()
	}
	h.resumesInARow++
	return h.resuming.take()
}

// askLeader sends on a handshake's createSession or resume, now or when its place comes up.
func (c *connection) askLeader(op jute.Op) {
	f, h := c.f, &c.f.handshakes
	if !h.areWaiting() && h.inFlight < f.state.Limits.Handshakes {
		c.sendHandshake(op)
		return
	}
	f.counters.handshakeWaits++
	c.keepWaiting(forAdmission)
	if op == jute.OpCreateSession {
		h.fresh.add(waitingHandshake{c, op})
	} else {
		h.resuming.add(waitingHandshake{c, op})
	}
}

func (c *connection) sendHandshake(op jute.Op) {
	c.gatherSessionRequest(op)
	c.f.batch.job.isHandshake = true
	c.f.handshakes.inFlight++
	c.sendJob()
	c.keepWaiting(forReplies)
}

// admitHandshakes sends on some of those that wait. They keep their places through an election.
func (f *Frontend) admitHandshakes() {
	h := &f.handshakes
	for taken := 0; f.service != nil && h.areWaiting() && h.inFlight < f.state.Limits.Handshakes; taken++ {
		if taken == handshakesPerStep {
			f.askForStep()
			return
		}
		if next := h.next(); next.conn.socket.IsOpen() {
			f.batch = batch{began: f.loop.Now()}
			next.conn.sendHandshake(next.op)
		}
	}
}

// endHandshake follows the end of a handshake's job, which may come outside a Step.
func (f *Frontend) endHandshake() {
	f.handshakes.inFlight--
	if f.handshakes.areWaiting() {
		f.askForStep()
	}
}

// passesThrottle applies connection_throttle_*. A resume with the wrong password has no claim to go first.
func (c *connection) passesThrottle(connect *jute.ConnectRequest, hasPassword bool) bool {
	throttle := c.f.options.Throttle
	if throttle == nil {
		return true
	}
	kind := ratelimit.GlobalSession
	switch {
	case connect.Session != 0 && hasPassword:
		kind = ratelimit.ResumedSession
	case c.f.state.Local.Enabled():
		kind = ratelimit.LocalSession
	}
	return throttle.Allow(kind, c.f.loop.Now())
}
