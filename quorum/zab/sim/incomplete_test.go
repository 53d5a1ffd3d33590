package sim

import (
	"slices"
	"testing"

	"rookery/jute"
	"rookery/quorum/wire"
)

// wipe gives a server a new disk, and leaves it off.
func (s *server) wipe() {
	s.crash()
	root := s.disk.durable
	for root.parent != nil {
		root = root.parent
	}
	*s.disk = disk{server: s, base: root, durable: root}
	s.disk.reload()
	s.wiped, s.initialized = true, s.world.bug == emptyMemberVotes
	s.world.seen["wiped"]++
}

// canLoseADisk is false if nothing could tell the loss from a new ensemble, or if it could take every copy of a txn.
// An emptied member must take the others' votes at their word, so it is no match for a rigged one.
func (w *world) canLoseADisk() bool {
	return w.bug != riggedElection && !w.reconfigurable && len(w.members.Voters()) > 1 && len(w.members.Groups) == 0 &&
		!slices.ContainsFunc(w.servers, func(s *server) bool { return s.wiped || s.disk.current == 0 })
}

func (s *scene) requireNoService(why string) {
	s.t.Helper()
	s.run(5 * initLimit * tick)
	s.require(!slices.ContainsFunc(s.servers, func(server *server) bool { return server.serving }), "%s", why)
}

// loseOneCopy returns a txn that a and b had, and that only a has now. All three are off.
func (s *scene) loseOneCopy() *entry {
	onAAndB := s.behind(s.c, 1)
	s.a.crash()
	s.b.wipe()
	return onAAndB
}

func TestEmptiedMemberWaitsForEveryVoter(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		onA := s.loseOneCopy()
		s.b.boot()
		s.c.boot()
		s.requireNoService("b and c formed a quorum")
		s.a.boot()
		s.requireEverywhere(onA)
		s.require(!s.b.disk.incomplete, "b is still marked")
	})
}

func TestEmptiedMemberThatIsHalfFilledStillWaits(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.commit(s.a, 3)
		s.b.wipe()
		s.b.boot()
		s.when(s.b, isNewLeaderAck, func(*end) bool { return false })
		s.b.crash()
		s.a.crash()
		s.b.boot()
		s.requireNoService("b voted before a leader had let it serve")
		s.a.boot()
	})
}

func TestInitializeLetsAnEmptyMemberVote(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.a.crash()
		s.b.wipe()
		s.b.boot()
		s.requireNoService("b and c formed a quorum")
		s.b.crash()
		s.b.initialized = true
		s.b.boot()
		s.settle()
	})
}

func TestTwoEmptiedMembersFollowTheOneWithData(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		kept := s.committed
		s.a.wipe()
		s.b.wipe()
		s.a.boot()
		s.await("a to hear of c's history", func() bool { return s.a.disk.incomplete })
		s.b.boot()
		s.requireEverywhere(kept)
	})
}

func TestNewestOfSeveralIncompleteHistoriesWins(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.commit(s.a, 1)
		onA := s.orphan(s.a)
		for _, server := range s.servers {
			server.crash()
			server.disk.incomplete = true
		}
		s.b.boot()
		s.c.boot()
		s.requireNoService("two incomplete members formed a quorum")
		s.a.boot()
		s.requireEverywhere(onA)
	})
}

func TestHealthyQuorumDoesNotWaitForAnIncompleteMember(t *testing.T) {
	eachScene(t, ensemble(5, 0), func(s *scene) {
		best := s.server(4)
		s.server(5).crash()
		best.crash()
		best.disk.incomplete = true
		best.boot()
		s.settle()
		s.require(s.leader() != best, "the incomplete member leads")
	})
}

func TestNewEnsembleStartsWithAnyMajority(t *testing.T) {
	for seed := range uint64(60) {
		w := newWorld(seed, ensemble(5, 1))
		s := &scene{world: w, t: t}
		order := w.rand.Perm(5)
		for _, i := range order[:3] {
			w.after(w.upTo(3*tick), w.servers[i].boot)
		}
		s.await("three of five to serve", func() bool { return w.leader() != nil && w.settled() })
		written := s.commit(w.leader(), 1)
		for _, server := range w.servers {
			server.boot()
		}
		s.requireEverywhere(written)
	}
}

// standalone gives a server that is off a txn from before there was an ensemble.
func (s *server) standalone() *entry {
	e := &entry{zxid: jute.NewZxid(0, 1), parent: s.disk.durable, depth: 1}
	s.world.txns[e.zxid], s.disk.durable = e, e
	return e
}

func TestStandaloneServerGrowsToThree(t *testing.T) {
	for seed := range uint64(20) {
		w := newWorld(seed, three)
		s := &scene{world: w, t: t}
		kept := w.server(1).standalone()
		for _, server := range w.servers {
			server.boot()
			w.run(w.upTo(3 * tick))
		}
		s.requireEverywhere(kept)
	}
}

func TestStandaloneHistoryIsNotTruncatedByAnEnsembleThatBeganWithoutIt(t *testing.T) {
	w := newWorld(1, three)
	s, old := &scene{world: w, t: t}, w.server(1)
	kept := old.standalone()
	// With leaders that send no origin, only the TRUNC shows what has happened.
	w.hasStranger, w.server(2).likeJava, w.server(3).likeJava = true, true, true
	w.server(2).boot()
	w.server(3).boot()
	s.settle()
	s.commit(w.leader(), 2)
	old.boot()
	s.when(w.leader(), ofType(wire.Trunc), func(*end) bool { return true })
	s.run(initLimit * tick)
	s.require(!old.serving && old.disk.durable == kept, "it gave up its data")
}

// Java opens each election link with the last notification that it sent, however old.
func TestEmptiedMemberIsNotMisledByARepeatedNotification(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		onA := s.behind(s.c, 1)
		s.a.pause(2 * initLimit * tick)
		s.b.wipe()
		s.b.boot()
		s.c.boot()
		s.await("b to reach both", func() bool { return s.b.disk.incomplete && s.b.routeTo(s.a).linked })
		fromItsElection := wire.Notification{Vote: wire.Vote{Leader: s.a.id}, State: wire.Looking, Round: 1}
		s.b.post(func() { s.b.node.Notify(s.a.id, fromItsElection) })
		s.run(initLimit * tick)
		s.require(!s.b.serving && !s.c.serving, "b and c formed a quorum")
		s.requireEverywhere(onA)
	})
}
