package sim

import (
	"slices"

	"rookery/jute"
)

// idleClient stays connected through elections. Only a power cut loses it.
type idleClient struct {
	// saw is the newest state that it could have read.
	saw  *entry
	held bool
	// While it is held, the replica is given txns to apply on top of base. A SNAP or
	// TRUNC gives it a new base, which the real one compares with the tree before.
	base *entry
	txns []*entry
	// owed is what had been acknowledged, in each epoch, when its server's attempt to join began.
	owed []*entry
}

// acknowledge records that clients of the server's epoch can see e.
func (w *world) acknowledge(s *server, e *entry) {
	for len(w.acknowledged) <= int(s.disk.current) {
		w.acknowledged = append(w.acknowledged, nil)
	}
	if newest := &w.acknowledged[s.disk.current]; *newest == nil || e.depth > (*newest).depth {
		*newest = e
	}
	if s.client != nil {
		s.client.saw = e
	}
}

func (s *server) holdClient() {
	if c := s.client; c != nil && !c.held {
		c.held, c.base, c.txns = true, s.disk.applied, nil
	}
}

func (s *server) beginRole() {
	if s.client != nil {
		s.client.owed = slices.Clone(s.world.acknowledged)
	}
}

// noteApplied follows each move of the tree from one state to a later one.
func (s *server) noteApplied(from, to *entry) {
	if c := s.client; c != nil && c.held {
		start := len(c.txns)
		for ; to.depth > from.depth; to = to.parent {
			c.txns = append(c.txns, to)
		}
		slices.Reverse(c.txns[start:])
	}
}

func (s *server) noteReplaced(how string) {
	if c := s.client; c != nil && c.held {
		c.base, c.txns = s.disk.applied, nil
		s.world.seen["held through "+how]++
	}
}

// answerClient lets the client read, from a tree that will have applied all through state.
func (s *server) answerClient(epoch jute.Epoch, state *entry) {
	w, c := s.world, s.client
	if c == nil {
		s.client = &idleClient{saw: state}
		return
	}
	if !c.held {
		return
	}
	s.noteApplied(s.disk.applied, state)
	reached := c.base
	for _, e := range c.txns {
		if e.parent != reached {
			w.failf("%w: server %d applied %v after %v", errStale, s.id, e.zxid, reached.zxid)
		}
		reached = e
	}
	if reached != state {
		w.failf("%w: server %d serves %v, but its changes lead to %v", errStale, s.id, state.zxid, reached.zxid)
	}
	// A leader that has been deposed and does not know it cannot have what later epochs did.
	for _, e := range append(slices.Clone(c.owed[:min(len(c.owed), int(epoch)+1)]), c.saw) {
		if e != nil && !state.extends(e) {
			w.failf("%w: server %d serves %v, which lacks %v", errStale, s.id, state.zxid, e.zxid)
		}
	}
	c.held = false
	w.seen["held client answered"]++
}

// serveEarly is a planted bug.
func (s *server) serveEarly(planted bug) {
	if c := s.client; s.world.bug == planted && c != nil && c.held {
		s.answerClient(s.disk.accepted, s.disk.applied)
		s.world.show(s, s.disk.applied)
		s.holdClient()
	}
}
