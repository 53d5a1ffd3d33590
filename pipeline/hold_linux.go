package pipeline

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
	"rookery/jute"
	"rookery/watch"
)

// Idle connections are held through an election, with their watches. They are
// sent nothing until the next term, since what a learner applies while it syncs
// may yet be taken back.

var (
	// A new leader gives a session to the first server that writes for it. A client may have
	// left this connection for another server, and its stale write would take the session back.
	errOwnerUnknown  = errors.New("the first write after an election needs a new connection")
	errEventsUnknown = errors.New("a watch may have missed an event during an election")
)

// hold is a shard's state between two terms.
type hold struct {
	began time.Duration
	// seen is the zxid through which events were sent, from the tree of that generation.
	seen       jute.Zxid
	generation int
	// missed has the changes since then that concern a watch. It is nil once they pass maxWithheld.
	missed *outcome
}

func (s *shard) stopServing() {
	s.lockTree()
	s.hold = &hold{began: monotonicNow(), seen: s.p.tree.Zxid(), generation: s.p.treeGeneration, missed: new(outcome)}
	s.unlockTree()
	for c := range s.sessions() {
		// A client gives up after two thirds of its timeout, and may have been silent for one already.
		timeout := millis(c.timeoutMillis)
		limit := min(timeout/4, timeout/3-deadlineSlack)
		if c.phase != serving || c.inFlight.Items > 0 || limit <= 0 || s.term.mode == figures.ReadOnly {
			c.conn.Finish(errNotServing)
		} else {
			c.waitForTerm(limit)
		}
	}
	s.term, s.starved = nil, nil
}

func (c *client) waitForTerm(limit time.Duration) {
	c.wait = forTerm
	c.keptWaitingSince.Store(0)
	c.conn.Hold()
	c.conn.CloseAfter(limit, errNotServing)
}

// awaitTerm keeps a new connection's handshake waiting while an election is young.
// A client that is turned away sleeps for longer than most elections take.
func (s *shard) awaitTerm(c *client, timeoutMillis int32) bool {
	if s.hold == nil {
		return false
	}
	limit := min(s.hold.began+electionGrace-monotonicNow(), millis(timeoutMillis)/8)
	if limit > 0 {
		c.waitForTerm(limit)
	}
	return limit > 0
}

func (s *shard) withhold(o *outcome, changes []change) {
	h := s.hold
	for _, c := range changes {
		if path := o.at(c.path); h.missed != nil && s.watches.Concerns(path) {
			c.path = h.missed.keep(path)
			h.missed.changes = append(h.missed.changes, c)
			if h.missed.weight() > maxWithheld {
				h.missed = nil
			}
		}
	}
}

// adoptHeld gives the held connections to t, if their sessions live. It asks the leader nothing:
// a REVALIDATE would take back a session that has moved.
func (s *shard) adoptHeld(t *term) {
	s.lockTree()
	defer s.unlockTree()
	for c := range s.sessions() {
		switch local := c.local.Load(); {
		case !c.conn.IsOpen(), c.phase == greeting:
		case t.refusesClients, t.mode == figures.ReadOnly, s.p.tree.Zxid() < s.hold.seen:
			c.conn.Finish(errNotServing)
		case local && !s.p.locals.has(c.session), !local && !s.p.tree.HasSession(c.session):
			c.conn.Finish(errSessionEnded)
		default:
			c.term, c.inherited = t, !local // A local session cannot move.
			t.attach(c)
		}
	}
}

// startServing sends the events that were withheld, and then lets the held requests in.
func (s *shard) startServing(t *term) {
	s.lockTree()
	h := s.hold
	if h != nil && (h.missed == nil || h.generation != s.p.treeGeneration) {
		h.missed = s.inferChanges(h.seen)
	}
	s.term, s.hold = t, nil
	s.unlockTree()
	if h != nil {
		s.fire(h.missed, h.missed.changes, s.loop.FlushIfLarge)
	}
	for c := range s.sessions() {
		if c.wait == forTerm {
			if c.phase == serving {
				c.conn.ClearDeadline()
			} else {
				c.conn.CloseAfter(s.p.config.Limits.HandshakeTimeout, errHandshakeTimeout)
			}
			c.stopWaiting()
		}
	}
}

// inferChanges works out from the tree alone what the watches have missed since seen.
// Where the tree cannot tell, it closes the connection: a client knows that a disconnect may cost it events.
func (s *shard) inferChanges(seen jute.Zxid) *outcome {
	o := new(outcome)
	for c := range s.sessions() {
		for path, kind := range c.watcher.All() {
			missed, certain := s.p.changeSince([]byte(path), kind, seen)
			if !certain {
				c.conn.Finish(errEventsUnknown)
				break
			}
			if missed.event != 0 {
				missed.path = o.keep([]byte(path))
				o.changes = append(o.changes, missed)
			}
		}
	}
	slices.SortFunc(o.changes, func(a, b change) int { return cmp.Compare(a.zxid, b.zxid) })
	return o
}

// changeSince returns a change after seen that fires this watch, or one with no event if there was none.
func (p *Pipeline) changeSince(path []byte, kind watch.Kind, seen jute.Zxid) (_ change, certain bool) {
	if kind == watch.Recursive {
		return change{}, p.tree.Zxid() == seen
	}
	var stat jute.Stat
	id := p.tree.Find(path)
	if id == 0 {
		// A node that came or went has left its mark on the nearest ancestor.
		for id == 0 && tree.HasParent(path) && len(path) > 1 {
			path = tree.Parent(path)
			id = p.tree.Find(path)
		}
		if id != 0 {
			p.tree.Stat(id, &stat)
		}
		if kind == watch.Data || kind == watch.Child {
			return change{event: jute.NodeDeleted, zxid: stat.Pzxid, acl: tree.OpenACL}, true
		}
		return change{}, stat.Pzxid <= seen
	}
	p.tree.Stat(id, &stat)
	missed := change{acl: p.tree.ACL(id)}
	switch {
	case kind == watch.Persistent:
		return change{}, max(stat.Mzxid, stat.Pzxid) <= seen
	case kind == watch.Absent:
		missed.event, missed.zxid = jute.NodeCreated, stat.Czxid
	case stat.Czxid > seen:
		missed.event, missed.zxid = jute.NodeDeleted, stat.Czxid-1
	case kind == watch.Data && stat.Mzxid > seen:
		missed.event, missed.zxid = jute.NodeDataChanged, stat.Mzxid
	case kind == watch.Child && stat.Pzxid > seen:
		missed.event, missed.zxid = jute.NodeChildrenChanged, stat.Pzxid
	}
	return missed, true
}
