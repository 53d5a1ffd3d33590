package sim

import (
	"testing"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

func (h host) DialMaster(id membership.ServerID) replication.LinkID {
	link := h.dial(id, (*zab.Node).AcceptedObserver)
	if h.client != nil {
		// A follower may itself be behind, so only what the client has seen is owed.
		h.client.owed = nil
	}
	return link
}

// switchboard is a follower's link to the leader as a zab.Switchboard.
type switchboard struct {
	*end
	replication.Sequencer
}

func (h host) Switchboard(link replication.LinkID) zab.Switchboard {
	return switchboard{end: h.end(link)}
}

func (b switchboard) NextSync() (asker replication.LinkID) {
	if b.end != nil && len(b.askers) > 0 {
		asker, b.askers = b.askers[0], b.askers[1:]
	}
	return asker
}

func (b switchboard) NextVerdict() replication.LinkID { return 0 }
func (b switchboard) SessionEnded(jute.SessionID)     {}
func (b switchboard) Touches() []replication.Touch    { return nil }

// askLeader passes a sync up, and returns the txn that its answer must directly follow, or nil if it is lost.
func (s *server) askLeader(asker replication.LinkID) (after *entry) {
	if s.uplink == nil || s.uplink.far.closed || !s.uplink.far.admitted {
		return nil
	}
	if far := s.uplink.far; far.server.quorum == nil {
		after = far.server.askLeader(far.link)
	} else {
		after = far.server.proposed
		far.server.quorum.AnswerSync(far.link)
	}
	if after != nil {
		s.uplink.askers = append(s.uplink.askers, asker)
	}
	return after
}

func TestObserverMasterNeverTakesBackWhatAnotherHasShown(t *testing.T) {
	eachMastersScene(t, ensemble(5, 1), func(s *scene) {
		observer := s.server(6)
		first := observer.uplink.far.server
		s.require(first != s.leader(), "the observer went to the leader")

		// Only the first master hears of the commit.
		s.onSend = func(e *end, m *wire.Message) bool { return m.Type != wire.Commit || e.far.server == first }
		s.leader().write(1)
		shown := s.leader().proposed
		s.await("the txn to reach the observer", func() bool { return observer.disk.applied == shown })
		first.crash()
		s.run(2 * tick)
		s.require(!observer.serving && observer.disk.applied == shown, "the observer went back to %v", observer.disk.applied.zxid)

		s.onSend = nil
		first.boot()
		s.await("the observer to serve", func() bool { return observer.serving })
		for _, server := range s.servers {
			server.crash()
			server.boot()
		}
	})
}

func TestObserverMasterTruncatesAnObserverWithAnOrphan(t *testing.T) {
	eachMastersScene(t, ensemble(3, 1), func(s *scene) {
		observer, orphan := s.server(4), s.orphan(s.a)
		s.a.crash()
		observer.crash()
		observer.disk.durable = orphan // As if it had once been a voter.
		s.settle()
		s.commit(s.leader(), 1)
		s.require(s.syncOf(observer) == wire.Trunc && observer.uplink.far.server != s.leader(), "no follower sent a TRUNC")
	})
}

func TestObserverRefusesAMasterThatLeavesOutTheEndOfAnEpoch(t *testing.T) {
	for _, writes := range []int{0, 1} {
		eachMastersScene(t, ensemble(3, 1), func(s *scene) {
			observer := s.server(4)
			missed := s.behind(observer, 3)
			s.a.crash()
			s.settle()
			s.commit(s.leader(), writes)

			s.onSend = func(e *end, m *wire.Message) bool {
				return e.far.server != observer || m.Zxid.Epoch() > missed.zxid.Epoch() || (m.Type != wire.Proposal && m.Type != wire.Commit)
			}
			observer.boot()
			s.run(5 * tick)
			s.require(!observer.serving && observer.disk.current == missed.zxid.Epoch(), "the observer entered the epoch without %v", missed.zxid)
			s.onSend = nil
			s.requireEverywhere(missed)
		})
	}
}

func eachMastersScene(t *testing.T, config string, play func(*scene)) {
	t.Helper()
	eachSceneIn(t, config, func(w *world) { w.observerMasters = true }, play)
}
