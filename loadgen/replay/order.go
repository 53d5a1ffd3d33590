package replay

import (
	"maps"
	"time"

	"rookery/internal/model/tree"
	"rookery/jute"
)

// step is one request of the replay, or the opening of a session.
type step struct {
	player *player
	op     jute.Op
	body   []byte
	// name is what it counts as. A step without one only sets the stage.
	name string
	want jute.Code
	// due is zero if the replay has no pace.
	due, sent time.Time
	// after holds other sessions' steps that must be answered before this one is sent. They are all earlier in the log, so no wait is circular.
	after []*step
	done  chan struct{}
}

func (s *step) isDone() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// follow needs nothing for a step of the same session, since the server keeps a session's order.
func (s *step) follow(earlier *step) {
	if earlier != nil && earlier.player != s.player && !earlier.isDone() {
		s.after = append(s.after, earlier)
	}
}

// order remembers, for each path, the steps that a later one may have to follow. Steps on one znode
// keep their order. A create also follows its parent's, and a delete follows those of its children.
// Siblings, and a parent's value, do not hold each other up.
type order struct {
	paths map[string]*pathOrder
	// untilSweep counts down the requests that may be added before the next sweep.
	untilSweep int
}

type pathOrder struct {
	latest, created *step
	// emptiedBy holds each session's latest delete of a child.
	emptiedBy map[*player]*step
}

func (o *order) at(path []byte) *pathOrder {
	p := o.paths[string(path)]
	if p == nil {
		p = new(pathOrder)
		o.paths[string(path)] = p
	}
	return p
}

// add notes that s makes a request of that type on path.
func (o *order) add(s *step, kind jute.Op, path []byte) {
	o.untilSweep--
	p := o.at(path)
	s.follow(p.latest)
	p.latest = s
	switch kind {
	case jute.OpCreate:
		s.follow(o.at(tree.Parent(path)).created)
		p.created = s
	case jute.OpDelete:
		for _, earlier := range p.emptiedBy {
			s.follow(earlier)
		}
		p.emptiedBy = nil
		parent := o.at(tree.Parent(path))
		if parent.emptiedBy == nil {
			parent.emptiedBy = map[*player]*step{}
		}
		parent.emptiedBy[s.player] = s
	}
}

// sweep forgets answered steps, often enough that the table stays in proportion to those in flight. Call it for each step.
func (o *order) sweep() {
	if o.untilSweep > 0 {
		return
	}
	maps.DeleteFunc(o.paths, func(_ string, p *pathOrder) bool {
		maps.DeleteFunc(p.emptiedBy, func(_ *player, s *step) bool { return s.isDone() })
		return len(p.emptiedBy) == 0 && (p.latest == nil || p.latest.isDone()) && (p.created == nil || p.created.isDone())
	})
	o.untilSweep = max(windowSteps, len(o.paths)/2)
}
