package sim

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

var errFalseAlarm = errors.New("a member of the ensemble is taken for a stranger")

// ignoresOrigins is true while a server runs as Java or an older Rookery would: it leaves the stored origin as it is.
func (s *server) ignoresOrigins() bool { return s.likeJava || s.downgraded }

func (d *disk) Origin() replication.Origin {
	if d.ignoresOrigins() {
		return replication.Origin{}
	}
	return d.origin
}

func (d *disk) SetOrigin(origin replication.Origin) error {
	if d.ignoresOrigins() {
		return nil
	}
	if d.origin.ID != 0 && origin.ID != 0 && d.origin.ID != origin.ID {
		d.world.seen["origin replaced"]++
	}
	return d.store("origin", func() { d.origin = origin })
}

func (d *disk) NewOriginID() replication.OriginID {
	return replication.OriginID(d.world.rand.Int64() | 1)
}

func (d *disk) SetAsideAtInstall() {
	d.setAside = d.durable
	d.world.seen["set aside"]++
}

// hideOrigins cuts the origin from a message, if either end of its link would not know one.
func (e *end) hideOrigins(m *wire.Message) {
	switch {
	case !e.server.ignoresOrigins() && !e.far.server.ignoresOrigins():
	case m.Type == wire.FollowerInfo || m.Type == wire.ObserverInfo:
		m.Data = m.Data[:min(len(m.Data), 24)]
	case m.Type == wire.LeaderInfo:
		m.Data = m.Data[:min(len(m.Data), 8)]
	}
}

// alarmHandler keeps the errors in which a server says that its history is not the ensemble's.
type alarmHandler struct {
	slog.Handler
	server *server
}

func (h alarmHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return level == slog.LevelError || h.Handler.Enabled(ctx, level)
}

func (h alarmHandler) Handle(ctx context.Context, r slog.Record) error {
	s := h.server
	r.Attrs(func(attr slog.Attr) bool {
		if reason := attr.Value.String(); r.Level == slog.LevelError && strings.Contains(reason, "empty this one") {
			s.alarms = append(s.alarms, reason)
			if !s.world.hasStranger && s.world.bug == noBug {
				s.world.failf("%w: server %d says: %s", errFalseAlarm, s.id, reason)
			}
		}
		return true
	})
	return h.Handler.Handle(ctx, r)
}

// beginAnew turns c off, and has a and b start from nothing and commit count txns. It returns a function that makes
// the old history the ensemble's again.
func (s *scene) beginAnew(count int) (goBack func()) {
	s.t.Helper()
	s.c.crash()
	s.a.wipe()
	s.b.wipe()
	txns, committed := maps.Clone(s.txns), s.c.disk.durable
	s.hasStranger, s.committed, s.acknowledged, s.leaders = true, s.a.disk.durable, nil, map[jute.Epoch]*server{}
	s.a.boot()
	s.b.boot()
	s.settle()
	s.commit(s.leader(), count)
	return func() {
		s.txns, s.committed, s.acknowledged, s.leaders = txns, committed, nil, map[jute.Epoch]*server{}
	}
}

// reelect restarts the leader, so that a new epoch begins.
func (s *scene) reelect() {
	s.t.Helper()
	leader := s.leader()
	leader.crash()
	leader.boot()
	s.settle()
}

// requireOut checks that c keeps its history and says why once, and that a and b serve through elections beside it.
func (s *scene) requireOut(kept *entry, reason string) {
	s.t.Helper()
	s.run(5 * initLimit * tick)
	for range 3 {
		s.await("a and b to serve", func() bool { return s.leader() != nil && s.a.serving && s.b.serving })
		leader := s.leader()
		leader.write(1)
		written := leader.proposed
		s.await("a write", func() bool { return s.a.disk.applied == written && s.b.disk.applied == written })
		leader.crash()
		leader.boot()
		s.run(2 * initLimit * tick)
	}
	s.require(!s.c.serving && s.c.disk.durable == kept, "c gave up its history")
	s.require(len(s.c.alarms) > 0 && strings.Contains(s.c.alarms[0], reason), "c said %q", s.c.alarms)
	s.require(len(slices.Compact(slices.Clone(s.c.alarms))) == len(s.c.alarms), "c repeated itself: %q", s.c.alarms)
}

func TestMemberStaysOutOfAnEnsembleThatBeganAnew(t *testing.T) {
	for name, tt := range map[string]struct {
		written int
		purged  bool
	}{"TRUNC": {written: 1}, "DIFF": {written: 5}, "SNAP": {written: 5, purged: true}} {
		t.Run(name, func(t *testing.T) {
			eachScene(t, three, func(s *scene) {
				kept := s.commit(s.a, 2)
				s.beginAnew(tt.written)
				if tt.purged {
					s.leader().disk.purge()
				}
				s.c.boot()
				s.requireOut(kept, "began separately")
				s.c.wipe()
				s.c.boot()
			})
		})
	}
}

func TestMemberFromALaterEpochStaysOutOfAnEnsembleThatBeganAnew(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		for range 8 {
			s.reelect()
		}
		kept := s.commit(s.leader(), 1)
		s.beginAnew(3)
		s.c.boot()
		s.requireOut(kept, "later epoch")
		s.c.crash()
	})
}

func TestMemberThatWinsAnElectionMakesWayForAnEnsembleThatBeganAnew(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.reelect()
		kept := s.commit(s.leader(), 1)
		s.beginAnew(3)
		s.a.crash()
		s.b.crash()
		for _, server := range s.servers {
			server.boot()
		}
		s.requireOut(kept, "began separately")
		s.c.crash()
	})
}

func TestEmptiedEnsembleReturnsToTheMemberThatStayedOut(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		kept := s.committed
		goBack := s.beginAnew(3)
		s.c.boot()
		s.await("c to stay out", func() bool { return len(s.c.alarms) > 0 })
		s.a.wipe()
		s.b.wipe()
		goBack()
		s.a.boot()
		s.await("a to hear of c's history", func() bool { return s.a.disk.incomplete })
		s.b.boot()
		s.requireEverywhere(kept)
	})
}

// The old member's origin says nothing of epoch 1, so a and b may just as well have been down since then.
func TestMembersThatMayHaveBegunAnewSetTheirHistoryAside(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.reelect()
		kept := s.commit(s.leader(), 1)
		goBack := s.beginAnew(1)
		theirs := s.committed
		s.a.crash()
		s.b.crash()
		s.c.disk.origin = replication.Origin{}
		goBack()
		s.a.wiped, s.b.wiped = true, true
		s.c.boot()
		s.a.boot()
		s.settle()
		s.b.boot()
		s.requireEverywhere(kept)
		s.require(s.a.disk.setAside == theirs && s.b.disk.setAside == theirs, "a or b did not keep its files")
	})
}

func TestObserverStaysOutOfAnEnsembleThatBeganAnew(t *testing.T) {
	for _, throughMasters := range []bool{false, true} {
		eachSceneIn(t, ensemble(3, 1), func(w *world) { w.observerMasters = throughMasters }, func(s *scene) {
			observer, kept := s.server(4), s.committed
			observer.crash()
			s.c.wipe()
			s.beginAnew(3)
			s.c.boot()
			observer.boot()
			s.run(5 * initLimit * tick)
			s.require(!observer.serving && observer.disk.durable == kept && len(observer.alarms) == 1, "the observer said %q", observer.alarms)
			observer.wipe()
			observer.boot()
		})
	}
}

func TestStandaloneHistoryIsNotReplacedByAnEnsembleThatBeganWithoutIt(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.c.wipe()
		s.beginAnew(2)
		s.reelect()
		s.a.disk.purge()
		s.b.disk.purge()
		kept := s.c.standalone()
		s.c.boot()
		s.requireOut(kept, "standalone")
		s.c.crash()
	})
}

func TestGrownServerThatMissedThePurgedStartTakesASnapshot(t *testing.T) {
	for seed := range uint64(20) {
		w := newWorld(seed, three)
		s, old := &scene{world: w, t: t}, w.server(1)
		old.standalone()
		for _, server := range w.servers {
			server.boot()
			w.run(3 * tick)
		}
		s.settle()
		old.crash()
		old.disk.origin = replication.Origin{} // It may have been Java so far.
		s.settle()
		s.commit(w.leader(), 3)
		w.leader().disk.purge()
		s.require(s.syncOf(old) == wire.Snap, "it took no SNAP")
	}
}

func TestOriginThatOutlivedItsEpochFilesIsDropped(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		left := s.c.disk.origin
		s.c.wipe()
		s.c.disk.origin = left
		s.c.boot()
		s.require(left.ID != 0 && s.c.disk.origin == replication.Origin{}, "the origin is %v", s.c.disk.origin)
	})
}
