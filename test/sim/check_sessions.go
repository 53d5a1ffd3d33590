package sim

import (
	"fmt"
	"slices"
	"time"

	"rookery/jute"
)

// checkNotEarly checks that a leader which has expired a session can have gone a whole timeout without hearing of it.
//
// It surely heard of it when it began to lead, in each handshake through any server, and in each request that it answered
// itself. What a learner hears may never reach it. The end of a run shows that those sessions live too, once links work.
func (c *checker) checkNotEarly(x *loggedTxn) error {
	life := c.lifetimes[x.Session]
	if life == nil {
		return fmt.Errorf("%w: it expires, and has never begun", errSession)
	}
	leader, timeout := c.world.leadershipOf(x), timeoutOf(c.history[life.began-1])
	// The session was surely alive at alive, and the leader surely heard of it during each exchange.
	alive := leader.began
	var heard []exchange
	if s := c.world.sessionByID[x.Session]; s != nil {
		for _, conn := range s.connections {
			if conn.isEstablished() && !conn.isReadOnly && !c.world.scenario.localSessions && conn.handshake.sentAt < x.loggedAt {
				alive = max(alive, conn.handshake.sentAt)
			}
			for _, r := range conn.requests[:conn.answered] {
				if conn.server == leader.server && r.sentAt > leader.began {
					heard = append(heard, r.exchange)
				}
			}
		}
	}
	for _, e := range heard {
		if e.repliedAt-alive >= timeout {
			break
		}
		alive = max(alive, e.sentAt)
	}
	if x.loggedAt-alive < timeout {
		return fmt.Errorf("%w: it expired by %v, and %v had heard of it at %v; its timeout is %v", errSession, x.loggedAt, leader.server, alive, timeout)
	}
	return nil
}

// checkToldExpired checks that a client is told of an expiry only once that is certain. A local session cannot be checked:
// every other server says that it has expired, and so does its own after a restart.
func (c *checker) checkToldExpired(s *session) error {
	life := c.lifetimes[s.id]
	switch {
	case life == nil && !c.world.scenario.localSessions:
		return fmt.Errorf("%w: it was granted, and is not in the history", errLost)
	case s.toldExpiredAt == 0, c.world.scenario.localSessions && (life == nil || !c.hasSeen(s, life.began)):
		return nil
	case life.ended == 0 || c.history[life.ended-1].loggedAt > s.toldExpiredAt:
		return fmt.Errorf("%w: its client was told at %v that it had expired, and it lived on", errSession, s.toldExpiredAt)
	}
	return nil
}

func (c *checker) hasSeen(s *session, position int) bool {
	return s.lastZxid >= c.history[position-1].Zxid
}

// expirySlack is how long after its timeout a session may live: its last sign of life may wait
// half a tick on a learner and again on an observer master, and expiry may be half a tick late.
const expirySlack = 2 * tick

// awaitExpiries waits until the only sessions are those of the clients that still ping. Those
// that were given up in the storm must go a timeout after it, and so must the session of a client that falls silent now.
func (w *world) awaitExpiries() {
	since := w.now
	var silent *client
	if w.chance(0.5) {
		silent = oneOf(w.dice, w.clients...)
		silent.isSilent = true
	}
	for w.violation == nil {
		since = max(since, w.lastChangeOfRole)
		id, timeout, found := w.deadSessionWithLeastTimeout(silent)
		if !found {
			break
		}
		if w.now > since+timeout+expirySlack {
			w.failf("%w: session %v has been silent since %v, and its timeout is %v", errSession, id, since, timeout)
		}
		w.runFor(tick / 2)
	}
	if silent != nil {
		w.count("silent client disconnected")
		silent.retire()
	}
	for w.violation == nil && w.surplusLocalSessions() > 0 {
		if w.now > since+longestTimeout+expirySlack {
			w.failf("%w: %d local sessions have been silent since %v", errSession, w.surplusLocalSessions(), since)
		}
		w.runFor(tick / 2)
	}
}

// surplusLocalSessions counts the sessions that the servers have beyond one for each client.
func (w *world) surplusLocalSessions() int64 {
	var local, global int64
	for _, s := range w.servers {
		status := s.status()
		local, global = local+status.LocalSessions, max(global, status.GlobalSessions)
	}
	return min(local, local+global-int64(len(w.clients)))
}

// deadSessionWithLeastTimeout looks for a session that no client keeps alive, and that is still in the history or has its connection.
func (w *world) deadSessionWithLeastTimeout(silent *client) (id jute.SessionID, timeout time.Duration, found bool) {
	h, err := w.historyThrough(w.highestApplied())
	if err != nil {
		w.failf("%w", err)
	}
	consider := func(session jute.SessionID, its time.Duration) {
		if !found || its < timeout {
			id, timeout, found = session, its, true
		}
	}
	accounted := map[jute.SessionID]bool{}
	for _, c := range w.clients {
		if c != silent && c.session != nil {
			accounted[c.session.id] = true
		}
	}
	for _, x := range slices.Backward(h) {
		if x.Type == jute.OpCloseSession {
			accounted[x.Session] = true
		} else if x.Type == jute.OpCreateSession && !accounted[x.Session] {
			consider(x.Session, timeoutOf(x))
		}
	}
	// A server that has output which does not fit in the socket tries for longer to deliver it.
	if silent != nil && silent.connection != nil && silent.session != nil {
		if far := silent.connection.socket.far; !far.closed && far.isWritable() {
			consider(silent.session.id, silent.session.timeout)
		}
	}
	return id, timeout, found
}
