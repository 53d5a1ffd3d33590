package frontend

import (
	"slices"
	"time"

	"rookery/internal/ratelimit"
	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/pipeline/request"
)

const (
	// A request waits for its turn at most this part of its session's timeout. A client gives up on a server that
	// has been silent for two thirds, of which one may have passed before the request was sent, and its pings queue behind it.
	longestDelayShare = 6
	// scanInterval keeps a busy frontend from looking at its slowed connections in every Step.
	scanInterval = 10 * time.Millisecond
)

// slowing makes requests wait for their turn under the rate limits. A connection has no memory for it unless it waits.
type slowing struct {
	// limits is nil if there are none.
	limits []*ratelimit.Limit
	// turns has the turn of each connection's next request. It is kept until that is taken, since it may yet wait for something else.
	turns    map[*connection]scheduler.Instant
	waiting  []*connection
	nextScan scheduler.Instant
}

// dispatchInTurn is dispatch while there are rate limits.
func (c *connection) dispatchInTurn(out, frame []byte) ([]byte, error) {
	f, s := c.f, &c.f.slowing
	turn, hasTurn := s.turns[c]
	if !hasTurn {
		turn = c.reserveTurn(request.Of(frame))
	}
	var err error
	if turn > f.loop.Now() {
		f.counters.slowed++
		c.keepWaiting(forTurn)
		s.waiting = append(s.waiting, c)
		f.loop.WakeSoon()
	} else {
		out, err = c.dispatch(out, frame)
	}
	if c.wait != notWaiting {
		s.turns[c] = turn
	} else if hasTurn {
		delete(s.turns, c)
	}
	return out, err
}

// reserveTurn returns the latest of the request's turns under the limits that it falls under.
func (c *connection) reserveTurn(r request.Request) (turn scheduler.Instant) {
	switch r.Op {
	case jute.OpPing, jute.OpAuth, jute.OpSASL, jute.OpSetWatches, jute.OpSetWatches2, jute.OpCloseSession:
		return 0 // A client needs these to keep its session, or to end it.
	}
	now := c.f.loop.Now()
	for _, limit := range c.f.slowing.limits {
		if c.fallsUnder(&limit.Target, r) {
			turn = max(turn, limit.Reserve(now, now+c.Timeout()/longestDelayShare))
		}
	}
	return turn
}

func (c *connection) fallsUnder(target *ratelimit.Target, r request.Request) bool {
	if !target.IsSubtree() {
		return target.HasClient(c.socket.RemoteAddr().Addr(), c.Session, c.who)
	}
	for path := range r.Paths() {
		if target.HasPath(path) {
			return true
		}
	}
	return false
}

// resumeSlowed lets the connections whose turn has come go on.
func (f *Frontend) resumeSlowed() {
	s, now := &f.slowing, f.loop.Now()
	if len(s.waiting) == 0 {
		return
	}
	if now >= s.nextScan {
		s.nextScan = now + scanInterval
		s.waiting = slices.DeleteFunc(s.waiting, func(c *connection) bool {
			if c.wait == forTurn && s.turns[c] <= now { // One that has closed has no turn.
				c.stopWaiting()
			}
			return c.wait != forTurn
		})
	}
	f.loop.WakeSoon()
}

// setRateLimits voids the turns under the old limits.
func (f *Frontend) setRateLimits(limits []*ratelimit.Limit) {
	f.slowing = slowing{waiting: f.slowing.waiting}
	if len(limits) > 0 {
		f.slowing.limits, f.slowing.turns = limits, map[*connection]scheduler.Instant{}
	}
	f.resumeSlowed()
}
