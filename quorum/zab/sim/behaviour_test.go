package sim

import (
	"math"
	"testing"
	"time"

	"rookery/internal/model/txn"
	"rookery/jute"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

func TestFailoverWaitsForNoTimer(t *testing.T) {
	for _, config := range []string{three, ensemble(3, 1)} {
		eachScene(t, config, func(s *scene) {
			s.run(time.Second)
			start := s.now
			s.a.crash()
			s.settle()
			s.require(s.now-start < 60*time.Millisecond, "it took %v of simulated time, with hops of up to 3ms", s.now-start)
		})
	}
}

func TestLeaderWithoutAQuorumStopsServing(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.isolate(s.a, 3*syncLimit*tick)
		s.a.write(1)
		unseen := s.a.proposed
		s.run((syncLimit + 1) * tick)
		s.require(!s.a.serving && !s.a.disk.committed.extends(unseen), "the isolated leader serves, or committed alone")
	})
}

func TestObserversDoNotKeepALeaderInService(t *testing.T) {
	eachScene(t, ensemble(3, 2), func(s *scene) {
		s.b.crash()
		s.c.crash()
		s.await("stepping down", func() bool { return !s.a.serving && !s.server(4).serving })
		s.b.boot()
	})
}

func TestFollowerWithAStalledDiskIsDropped(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		link := s.c.uplink
		s.c.disk.stalled = true
		s.a.write(1)
		s.await("the drop", func() bool { return link.far.closed })
		s.require(s.a.serving && s.committed == s.a.proposed, "the leader waited for it")
		s.c.disk.stalled = false
	})
}

func TestExhaustedEpochCommitsEverythingFirst(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.epochLength = 5
		s.a.write(10)
		last := s.a.proposed
		s.await("stepping down", func() bool { return !s.a.serving })
		s.require(s.committed == last && s.a.disk.applied == last, "stepped down at %v, before %v", s.committed.zxid, last.zxid)
		s.requireEverywhere(last)
		s.require(s.leader().next == jute.NewZxid(2, 1), "the next zxid is %v", s.leader().next)
	})
}

// One batch that holds only its two ends stands for four billion txns.
func TestRolloverFromACounterNearTheEnd(t *testing.T) {
	eachScene(t, ensemble(3, 1), func(s *scene) {
		epoch, leap := s.a.next.Epoch(), txn.NewBatch()
		for _, zxid := range []jute.Zxid{s.a.next, jute.NewZxid(epoch, math.MaxUint32-10)} {
			s.a.proposed = &entry{zxid: zxid, parent: s.a.proposed, depth: s.a.proposed.depth + 1}
			s.txns[zxid], s.a.next = s.a.proposed, zxid+1
			leap.Add(zxid, nil)
		}
		s.a.quorum.Propose(leap)
		s.settle()
		s.epochLength = math.MaxUint32 - 1
		s.c.crash()
		s.a.write(20)
		last := s.a.proposed
		s.await("a new epoch", func() bool { return s.settled() && s.leader().next.Epoch() > epoch })
		first := s.commit(s.leader(), 1)
		s.require(last.zxid.Counter() == math.MaxUint32-1 && first.parent == last, "%v follows %v, after a rollover at %v", first.zxid, first.parent.zxid, last.zxid)
		s.require(s.syncOf(s.c) == wire.Diff, "the rollover could not be sent as a DIFF")
		s.requireEverywhere(first)
	})
}

func TestChoiceOfSync(t *testing.T) {
	diverge := func(s *scene, laterTxns int) *server {
		s.orphan(s.a)
		s.a.crash()
		s.settle()
		if laterTxns > 0 {
			s.commit(s.b, laterTxns)
		}
		return s.a
	}
	tests := []struct {
		name    string
		arrange func(s *scene) (learner *server)
		want    wire.Type
	}{
		{"behind", func(s *scene) *server { s.behind(s.b, int(s.longestDiff)); return s.b }, wire.Diff},
		{"too far behind", func(s *scene) *server { s.behind(s.b, int(s.longestDiff)+1); return s.b }, wire.Snap},
		{"Java too far behind", func(s *scene) *server { s.behind(s.b, int(s.longestDiff)/2); s.b.likeJava = true; return s.b }, wire.Snap},
		{"behind the log", func(s *scene) *server { s.behind(s.b, 1); s.a.disk.purge(); return s.b }, wire.Snap},
		{"ahead", func(s *scene) *server { return diverge(s, 0) }, wire.Trunc},
		{"diverged", func(s *scene) *server { return diverge(s, 1) }, wire.Trunc},
		{"Java ahead", func(s *scene) *server { s.a.likeJava = true; return diverge(s, 0) }, wire.Trunc},
		{"Java diverged", func(s *scene) *server { s.a.likeJava = true; return diverge(s, 1) }, wire.Snap},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			eachScene(t, three, func(s *scene) {
				got := s.syncOf(tt.arrange(s))
				s.require(got == tt.want, "synced by %v; want %v", got, tt.want)
			})
		})
	}
}

func TestLearnerThatCannotTruncateGetsASnapshotEvenIfTheQuorumNeedsIt(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.orphan(s.a)
		s.a.crash()
		s.a.disk.purge()
		s.settle()
		later := s.commit(s.b, 1)
		s.c.crash()
		s.require(s.syncOf(s.a) == wire.Snap && s.seen["truncate too far"] == 1, "no SNAP after one TRUNC")
		s.requireEverywhere(later)
	})
}

func TestRejoiningFollowerKeepsTheProposalsThatItAcknowledged(t *testing.T) {
	eachScene(t, ensemble(5, 0), func(s *scene) {
		leader := s.leader()
		for _, other := range s.servers {
			other.disk.stalled = other != s.c
		}
		leader.write(2)
		open := leader.proposed
		s.await("logging", func() bool { return s.c.disk.durable == open })
		s.c.crash()
		s.c.boot()
		s.when(s.c, isNewLeaderAck, func(*end) bool { return true })
		s.run(tick)
		s.require(s.c.disk.durable == open && !s.c.serving, "it lost the proposals, or serves them uncommitted")
		for _, other := range s.servers {
			other.disk.stalled = false
			other.disk.write()
		}
		s.requireEverywhere(open)
	})
}

func TestVoterWithAHigherAcceptedEpochCanJoin(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.c.crash()
		s.c.disk.accepted = 40
		s.c.boot()
		s.settle()
		s.require(s.c.disk.current > 40, "it serves in epoch %d", s.c.disk.current)
	})
}

func TestLearnerCatchesUpFromTheLogUnderLoad(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.a.crash()
		s.nearlyCaughtUp = 20
		s.a.boot()
		s.b.crash()
		s.c.crash()
		s.b.boot()
		s.c.boot()
		s.settle()
		leader, learner := s.leader(), s.c
		learner.crash()
		s.commit(leader, 100)
		learner.boot()
		// The link stalls in the middle of the DIFF, while much more is committed.
		s.when(leader, ofType(wire.Diff), func(*end) bool { s.cut(leader, learner, 2*tick); return true })
		leader.write(100)
		s.when(leader, ofType(wire.NewLeader), func(e *end) bool {
			s.require(e.java.proposed == leader.proposed.zxid, "NEWLEADER came after only %v", e.java.proposed)
			return true
		})
	})
}

func TestFirstVersionOfAServerThatNeverLedIsDropped(t *testing.T) {
	// The leader's own first version is of epoch 1, and a restart takes it to epoch 2.
	for _, epoch := range []jute.Epoch{1, 2} {
		eachSceneIn(t, three, func(w *world) { w.allowChanges(0) }, func(s *scene) {
			s.c.crash()
			if epoch == 2 {
				s.a.crash()
				s.a.boot()
				s.settle()
			}
			s.commit(s.leader(), 1)
			s.c.files.next = mustParse(ensemble(3, 1)).WithVersion(jute.NewZxid(s.leader().next.Epoch(), 0))
			s.c.files.active = mustParse(three)
			s.c.boot()
			s.settle()
			s.require(string(s.c.members.Text()) == string(s.members.Text()) && s.c.proposal == nil, "%v", s.c)
		})
	}
}

func TestFailedDiffIsRememberedAcrossAnElection(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		missed := s.behind(s.c, 3)
		s.b.crash()
		s.onSend = func(e *end, m *wire.Message) bool {
			if m.Type == wire.Diff {
				e.breakWith(zab.ErrDiffFailed)
			}
			return m.Type != wire.Diff
		}
		s.c.boot()
		s.requireEverywhere(missed)
	})
}

func TestReconfigurationIsRefusedWhereItIsDisabled(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.c.uplink.far.transmit(wire.Message{Type: wire.CommitAndActivate, Zxid: s.a.proposed.zxid})
		s.onSend = func(e *end, m *wire.Message) bool {
			if m.Type == wire.NewLeader {
				m.Data = []byte(ensemble(4, 0) + "version=100000001")
			}
			s.require(e.server != s.c || !isNewLeaderAck(m), "c follows a leader with other quorums")
			return true
		}
		s.run(initLimit * tick)
		s.require(!s.c.serving, "c still serves")
	})
}
