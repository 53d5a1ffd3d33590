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

// syncRequest is a client's sync as a learner forwards it.
var syncRequest = wire.AppendPacket(nil, wire.Request, -1, jute.AppendInt32(make([]byte, 12), jute.OpSync))

// askLeader forwards a sync, and returns the txn that its answer must directly follow, or nil if it is lost.
// The request travels at once, through the real relay if it passes an observer master.
func (s *server) askLeader() (after *entry) {
	if s.uplink == nil || !s.serving {
		return nil
	}
	s.world.syncedAfter = nil
	s.forwarder.Forward(syncRequest)
	return s.world.syncedAfter
}

func (e *end) Unsent() int64 { return 0 }

func (e *end) Forward(packets []byte) {
	if e == nil { // The link has failed, and the Node has yet to hear of it.
		return
	}
	if far := e.far; !far.closed && far.sequencer != nil && !far.sequencer.Forwarded(far.link, packets) {
		e.server.world.failf("%w: server %d refused a sync from server %d", errProtocol, far.server.id, e.server.id)
	}
}

// sequencer is a leader as a replication.Sequencer. Only syncs are ever forwarded to it.
type sequencer struct{ *server }

func (s sequencer) Forwarded(link replication.LinkID, _ []byte) bool {
	if s.quorum != nil {
		s.world.syncedAfter = s.proposed
		s.quorum.AnswerSync(link)
	}
	return true
}

func (sequencer) Touch([]replication.Touch)     {}
func (sequencer) LinkClosed(replication.LinkID) {}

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
