package sim

// Each test here is the schedule of a bug that Java ZooKeeper has had, named after its ticket.

import (
	"slices"
	"testing"

	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

var three = ensemble(3, 0)

func TestZK3911And4646SyncedTxnsAreDurableBeforeNewLeaderIsAcknowledged(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		onlyOnA := s.orphan(s.a)
		s.c.crash()
		s.b.crash()
		s.a.crash()
		s.b.disk.stalled = true
		s.a.boot()
		s.b.boot()
		s.await("a client reading the txn", func() bool { return s.committed == onlyOnA })
		s.b.crash()
		s.a.crash()
		s.b.disk.stalled = false
		s.b.boot()
		s.c.boot()
		s.requireEverywhere(onlyOnA)
	})
}

func TestZK4643And4785HistoryIsStoredBeforeTheEpoch(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		onAAndC := s.behind(s.b, 1)
		s.a.crash()
		s.a.boot()
		s.settle()
		s.onStore = func(server *server, step string) {
			if server == s.b && step == "currentEpoch" {
				s.b.crash()
			}
		}
		s.b.disk.stalled = true
		s.b.boot()
		s.await("the crash after the epoch", func() bool { return s.b.node == nil })
		s.onStore, s.b.disk.stalled = nil, false
		s.a.crash()
		s.b.boot()
		s.requireEverywhere(onAAndC)
	})
}

func TestZK3023DiffIsLoggedAndAppliedWhenNewLeaderIsAcknowledged(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		missed := s.behind(s.b, 5)
		s.b.boot()
		s.when(s.b, isNewLeaderAck, func(*end) bool {
			s.require(s.b.disk.durable == missed && s.b.disk.applied == missed, "logged %v, applied %v", s.b.disk.durable.zxid, s.b.disk.applied.zxid)
			return true
		})
	})
}

func TestZK4685NewLeaderIsAcknowledgedBeforeAnyProposal(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		missed := s.behind(s.b, 50)
		s.b.boot()
		var link *end
		s.when(s.a, ofType(wire.NewLeader), func(e *end) bool { link = e; return false })
		s.onSend = func(e *end, m *wire.Message) bool {
			s.require(e.server != s.b, "%v %v sent before NEWLEADER arrived", m.Type, m.Zxid)
			return true
		}
		s.run(2 * tick)
		s.require(s.b.disk.durable == missed, "the DIFF is not logged")
		s.onSend = nil
		link.transmit(wire.Message{Type: wire.NewLeader, Zxid: jute.NewZxid(s.a.disk.current, 0)})
		s.settle()
		s.require(s.b.uplink == link.far, "the follower had to connect again")
	})
}

func TestZK4685LeaderToleratesAJavaFollowerThatAcknowledgesTheDiffFirst(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		missed := s.behind(s.b, 3)
		s.b.boot()
		var link *end
		s.when(s.b, isNewLeaderAck, func(e *end) bool {
			link = e
			e.transmit(wire.Message{Type: wire.Ack, Zxid: missed.zxid})
			return true
		})
		s.settle()
		s.require(s.b.uplink == link, "the follower had to connect again")
	})
}

func TestZK4394ProposalBeforeNewLeaderCanBeCommittedAfterIt(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.b.crash()
		s.a.disk.stalled = true
		s.a.write(1)
		open := s.a.proposed
		s.run(tick)
		s.b.boot()
		// Send the two in a Java leader's order. The txn needs b's ACK, as a's disk is stalled.
		var newLeader wire.Message
		s.onSend = func(e *end, m *wire.Message) bool {
			switch {
			case e.far.server != s.b:
				return true
			case m.Type == wire.NewLeader:
				newLeader = *m
			case m.Type == wire.Proposal:
				s.require(newLeader.Type == wire.NewLeader, "as leader, open proposals must follow NEWLEADER")
				e.transmit(*m)
				e.transmit(newLeader)
			default:
				return true
			}
			return false
		}
		s.await("the commit on b", func() bool { return s.b.serving && s.b.disk.applied == open })
		s.require(s.b.disk.current == open.zxid.Epoch(), "it took another election")
		s.a.disk.stalled = false
		s.a.disk.write()
	})
}

func TestZK4712LogIsDrainedBeforeTheLastZxidIsRead(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.c.disk.stalled = true
		s.a.write(3)
		queued := s.a.proposed
		s.await("the proposals", func() bool { return s.c.disk.appended == queued && s.b.disk.durable == queued })
		s.a.crash()
		reported := jute.Zxid(0)
		s.when(s.c, func(m *wire.Message) bool { reported = m.Zxid; return m.Type == wire.AckEpoch }, func(*end) bool { return true })
		s.require(reported == queued.zxid, "c reported %v, with %v queued", reported, queued.zxid)
		s.c.disk.stalled = false
		s.requireEverywhere(queued)
	})
}

func TestZK4925TxnsLearntInASyncAreServedInTheNextOne(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.behind(s.b, 3)
		s.c.crash()
		s.require(s.syncOf(s.b) == wire.Diff, "b did not catch up by DIFF")
		last := s.commit(s.a, 3)
		s.c.disk.durable = s.txns[jute.NewZxid(1, 1)]
		s.a.crash()
		s.require(s.syncOf(s.c) == wire.Diff && s.leader() == s.b, "b did not lead c by DIFF")
		s.requireEverywhere(last)
	})
}

func TestZK4925GapInADiffIsRefused(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		missed := s.behind(s.b, 3)
		s.b.boot()
		s.when(s.a, ofType(wire.Proposal), func(e *end) bool {
			e.transmit(wire.Message{Type: wire.Proposal, First: missed.zxid, Zxid: missed.zxid, Batch: batchOf(missed.zxid, missed.zxid)})
			return false
		})
		s.require(s.syncOf(s.b) == wire.Snap, "b did not ask for a snapshot")
	})
}

func TestZK2845StateKeptAcrossAnElectionIncludesEverythingLogged(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		logged := s.orphan(s.a)
		s.b.crash()
		s.c.crash()
		s.await("stepping down", func() bool { return !s.a.serving })
		s.b.boot()
		s.settle()
		s.require(s.leader() == s.a && s.a.disk.applied == logged, "a leads with %v applied", s.a.disk.applied.zxid)
	})
}

func TestZK2355ZxidOfADiffIsOnlyAPromise(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		held := s.b.disk.durable
		missed := s.behind(s.b, 2)
		s.b.boot()
		s.when(s.a, ofType(wire.Proposal), func(e *end) bool { e.breakWith(errReset); return false })
		reported := jute.Zxid(0)
		s.when(s.b, func(m *wire.Message) bool { reported = m.Zxid; return m.Type == wire.AckEpoch }, func(*end) bool { return true })
		s.require(reported == held.zxid, "b reported %v, and holds %v", reported, held.zxid)
		s.requireEverywhere(missed)
	})
}

func TestZK3104NewLeaderFollowsEverythingInTheSnapshot(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.behind(s.b, 3)
		s.a.disk.purge()
		s.b.boot()
		var inSnapshot *entry
		s.when(s.a, ofType(wire.Snap), func(*end) bool { inSnapshot = s.a.disk.applied; s.a.write(3); return true })
		written := s.a.proposed
		s.when(s.b, isNewLeaderAck, func(*end) bool {
			s.require(s.b.disk.durable.extends(inSnapshot), "NEWLEADER acknowledged at %v", s.b.disk.durable.zxid)
			return true
		})
		s.b.crash()
		s.await("the commit", func() bool { return s.committed == written })
		s.a.crash()
		s.b.boot()
		s.requireEverywhere(written)
	})
}

// Java's snapshots are fuzzy, and it sends again some txns that they hold. Making the
// replay of those exact is the tree's part; ours is to log each txn once and in order.
func TestZK3144And3145And3306And4846TxnsAlreadyInASnapshotAreSkipped(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		inSnapshot := s.behind(s.b, 3)
		s.a.disk.purge()
		s.b.boot()
		s.when(s.a, ofType(wire.NewLeader), func(e *end) bool {
			first := inSnapshot.zxid - 1
			e.transmit(wire.Message{Type: wire.Proposal, First: first, Zxid: inSnapshot.zxid, Batch: batchOf(first, inSnapshot.zxid)})
			e.transmit(wire.Message{Type: wire.Commit, Zxid: inSnapshot.zxid})
			return true
		})
		s.requireEverywhere(inSnapshot)
		s.require(s.seen["SNAP"] == 1, "it took %d snapshots", s.seen["SNAP"])
	})
}

// interruptSync kills a leader between the start of a sync and NEWLEADER, and
// checks that the learner's disk holds what the learner then claims.
func (s *scene) interruptSync(leader, learner *server, step string) {
	stored := false
	s.onStore = func(server *server, done string) { stored = stored || (server == learner && done == step) }
	learner.boot()
	s.when(leader, ofType(wire.NewLeader), func(*end) bool { return false })
	s.onSend = func(e *end, _ *wire.Message) bool { return e.far.server != learner }
	s.await("storing the "+step, func() bool { return stored })
	s.onSend = nil
	leader.crash()
	s.settle()
	before := learner.disk.applied
	learner.crash()
	learner.boot()
	s.require(learner.disk.applied == before, "a restart took it from %v to %v", before.zxid, learner.disk.applied.zxid)
}

func TestZK3642SnapshotCountsOnlyOnceOnDisk(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		missed := s.behind(s.b, 3)
		s.a.disk.purge()
		s.interruptSync(s.a, s.b, "snapshot")
		s.requireEverywhere(missed)
	})
}

func TestZK5094TruncationCountsOnlyOnceOnDisk(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		orphan := s.orphan(s.a)
		s.a.crash()
		s.settle()
		later := s.commit(s.b, 2)
		s.interruptSync(s.b, s.a, "truncate")
		s.requireEverywhere(later)
		s.require(!s.a.disk.applied.extends(orphan), "the orphan came back")
	})
}

func TestZK2307And4269EpochChangesOnDiskFirst(t *testing.T) {
	// Each fuse fails another disk step of an election, before or after it takes effect.
	for fuse := 1; fuse <= 8; fuse++ {
		for _, victim := range []int{0, 1} {
			eachScene(t, three, func(s *scene) {
				s.onSend = func(e *end, m *wire.Message) bool {
					d := e.server.disk
					s.require(m.Type != wire.LeaderInfo || d.accepted == m.Zxid.Epoch(), "LEADERINFO before acceptedEpoch")
					s.require(m.Type != wire.AckEpoch || d.accepted == e.far.server.disk.accepted, "ACKEPOCH before acceptedEpoch")
					s.require(m.Type != wire.NewLeader && !isNewLeaderAck(m) || d.current == m.Zxid.Epoch(), "%v before currentEpoch", m.Type)
					return true
				}
				failing := s.servers[victim]
				failing.disk.fuse = fuse
				s.a.crash()
				s.await("the failure", func() bool { return failing.node == nil })
				failing.boot()
				s.settle()
			})
		}
	}
}

func TestZK261ServerThatLostItsDataDoesNotVote(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		onAAndB := s.behind(s.c, 1)
		s.a.crash()
		s.b.crash()
		// The simulator's own check would object to the loss of b's disk.
		root := s.b.disk.base
		s.committed = root
		*s.b.disk = disk{server: s.b, base: root, durable: root, baseZxid: replication.NoHistory}
		s.b.boot()
		s.c.boot()
		s.run(5 * initLimit * tick)
		s.require(!slices.ContainsFunc(s.servers, func(server *server) bool { return server.serving }), "b and c formed a quorum")
		s.a.boot()
		s.require(s.syncOf(s.b) == wire.Snap, "b was not filled by SNAP")
		s.requireEverywhere(onAAndB)
	})
}
