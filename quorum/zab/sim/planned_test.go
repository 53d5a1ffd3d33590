package sim

import (
	"errors"
	"slices"
	"testing"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

func (v service) AnswerUntil(end zab.Instant) { v.s.answersUntil = end }
func (v service) ShareWrites(needed bool)     { v.s.sharesWrites = needed }
func (v service) IsDraining() bool            { return v.s.isDraining }

func (v service) Load() replication.Load {
	return replication.Load{Members: 1, Connections: v.s.connections, Most: v.s.connections, LightWrites: v.s.hasLightWrites}
}

func (v service) Rebalance(order replication.Rebalance) {
	v.s.rebalanced = append(v.s.rebalanced, order)
}

func (s *server) answers() bool { return s.serving && s.world.now < s.answersUntil }

// stepDown returns where the outcome will be.
func (s *server) stepDown(to membership.ServerID) *error {
	outcome := new(errPending)
	s.post(func() { s.node.StepDown(to, func(_ membership.ServerID, err error) { *outcome = err }) })
	return outcome
}

var errPending = errors.New("no outcome yet")

// beat waits until every learner has exchanged heartbeats with its leader.
func (s *scene) beat() { s.run(lease / 2) }

func (s *scene) cutOff(side ...*server) {
	for _, inside := range side {
		for _, outside := range s.servers {
			if !slices.Contains(side, outside) {
				inside.routeTo(outside).cutUntil, outside.routeTo(inside).cutUntil = s.now+4*lease, s.now+4*lease
			}
		}
	}
}

func TestStepDownGoesToTheNamedFollowerWithNoElection(t *testing.T) {
	eachScene(t, ensemble(3, 1), func(s *scene) {
		s.beat()
		elections := s.b.node.Status().Elections
		s.a.write(5)
		last := s.a.proposed
		outcome := s.a.stepDown(s.c.id)
		s.await("the successor to lead", func() bool { return s.leader() == s.c })
		s.requireEverywhere(last)
		s.require(*outcome == nil, "the step-down ended in %v", *outcome)
		s.require(s.b.node.Status().Elections == elections, "the other follower held an election")
	})
}

func TestStepDownPassesOverADrainingFollower(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.b.isDraining = true
		s.beat()
		s.a.stepDown(zab.AnyFollower)
		s.await("a successor", func() bool { return s.leader() != nil && s.leader() != s.a })
		s.require(s.leader() == s.c, "server %d leads", s.leader().id)
	})
}

func TestStepDownIsGivenUpIfTheSuccessorLags(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.beat()
		s.c.pause(2 * lease)
		s.a.write(1)
		outcome := s.a.stepDown(s.c.id)
		s.run(tick / 10)
		s.a.write(3)
		s.await("an outcome", func() bool { return !errors.Is(*outcome, errPending) })
		s.require(errors.Is(*outcome, zab.ErrNoSuccessor), "the step-down ended in %v", *outcome)
		s.commit(s.a, 1)
	})
}

func TestStepDownWaitsAWhileForTheLogOfAJavaFollower(t *testing.T) {
	for _, catchesUp := range []bool{true, false} {
		eachSceneIn(t, three, func(w *world) { w.server(1).likeJava = true }, func(s *scene) {
			s.beat()
			s.c.disk.stalled = true
			s.a.write(3)
			s.run(tick / 10)
			outcome := s.a.stepDown(s.b.id)
			s.run(lease / 8)
			s.require(errors.Is(*outcome, errPending), "with Java's log behind, the step-down ended in %v", *outcome)
			if catchesUp {
				s.c.disk.stalled = false
				s.c.disk.write()
				s.run(lease / 8)
			} else {
				s.run(lease * 5 / 8)
			}
			s.require(*outcome == nil, "the step-down ended in %v", *outcome)
			s.c.disk.stalled = false
			s.c.disk.write()
		})
	}
}

func TestStepDownIsRefused(t *testing.T) {
	eachSceneIn(t, ensemble(3, 1), func(w *world) { w.server(1).likeJava = true }, func(s *scene) {
		s.beat()
		byFollower, toJava, toObserver := s.b.stepDown(zab.AnyFollower), s.a.stepDown(s.c.id), s.a.stepDown(4)
		s.run(tick / 10)
		s.require(errors.Is(*byFollower, zab.ErrNotLeader), "a follower said %v", *byFollower)
		s.require(errors.Is(*toJava, zab.ErrNoSuccessor) && errors.Is(*toObserver, zab.ErrNoSuccessor), "the leader said %v and %v", *toJava, *toObserver)
		s.commit(s.a, 1)
	})
}

func TestASuccessorThatFreezesCostsOneLease(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.beat()
		s.a.stepDown(s.c.id)
		s.when(s.a, ofType(wire.HandOver), func(*end) bool {
			s.c.pause(initLimit * tick)
			return true
		})
		s.run(2 * lease)
		s.require(s.leader() != nil && s.leader() != s.c, "nobody else leads")
	})
}

func TestWhoeverIsCutOffWithTheLeaderStopsWithinALease(t *testing.T) {
	eachMastersScene(t, ensemble(5, 1), func(s *scene) {
		s.beat()
		leader, observer := s.leader(), s.server(6)
		side := []*server{leader, observer.uplink.far.server, observer}
		s.cutOff(side...)
		s.run(lease - lease/zab.BeatsPerLease*2)
		leader.pause(2 * lease) // So that it cannot close its links.
		s.run(lease / zab.BeatsPerLease * 4)
		for _, server := range side {
			s.require(!server.answers(), "server %d still answers", server.id)
		}
		s.run(lease)
		s.require(s.leader() != leader, "the others have no leader")
	})
}

func TestALeaderGoesByTheLeaseBeforeItsFollowersDo(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.a.crash()
		s.b.crash()
		s.c.crash()
		s.a.boot()
		s.b.boot()
		// The leader may freeze at any moment, so its replica must have the limit before a follower can act on it.
		var answersFor zab.Instant
		s.when(s.a, ofType(wire.Heartbeat), func(*end) bool {
			answersFor = s.a.answersUntil - s.now
			return true
		})
		s.require(answersFor <= lease, "at its first heartbeat the leader would answer for %v more", answersFor)
		s.c.boot()
	})
}

func TestWhatWaitedThroughAStallDoesNotRenewTheLease(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.beat()
		s.a.pause(lease + tick/10)
		s.run(lease / 2)
		s.cutOff(s.a)
		s.run(lease/2 + tick/5)
		s.require(!s.a.answers(), "the leader went on after its stall")
	})
}

func TestOneFollowerCannotDeposeTheLeader(t *testing.T) {
	for _, deaf := range []bool{false, true} {
		eachScene(t, three, func(s *scene) {
			s.beat()
			epoch, from, to := s.a.disk.current, s.b, s.a
			if deaf {
				from, to = to, from
			}
			for range 3 {
				from.routeTo(to).cutUntil = s.now + 2*lease
				s.run(3 * lease)
			}
			s.commit(s.a, 1)
			s.require(s.a.disk.current == epoch, "there was an election")
		})
	}
}

func TestAFollowerThatIsBehindWithItsReadingIsStillHeard(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.c.crash()
		s.beat()
		// It answers no PING, but its own heartbeats go on.
		s.onSend = func(e *end, m *wire.Message) bool { return e.server != s.b || m.Type != wire.Ping }
		epoch := s.a.disk.current
		s.run(4 * lease)
		s.require(s.a.answers() && s.a.disk.current == epoch, "the leader gave up")
	})
}

func TestRebalanceReachesEveryMemberOnce(t *testing.T) {
	eachMastersScene(t, ensemble(3, 1), func(s *scene) {
		s.a.connections, s.b.connections, s.server(4).connections = 900, 200, 100
		s.run(lease)
		asked := s.server(4)
		asked.post(func() { _, _, _ = asked.node.Rebalance(1000) })
		s.beat()
		for _, server := range s.servers {
			want := []replication.Rebalance{{Share: 300, Duration: 6 * tick}}
			s.require(slices.Equal(server.rebalanced, want), "server %d was told %v, want %v", server.id, server.rebalanced, want)
		}
	})
}

func TestTracingReachesBackOnlyToTheLastLeaderWithout(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		first := s.a.disk.current
		s.beat()
		s.a.stepDown(s.b.id)
		s.await("the second epoch", func() bool { return s.leader() == s.b && s.settled() })
		s.require(s.c.tracing.Enabled && s.c.tracing.After < first, "after a step-down the tracing is %+v", s.c.tracing)

		s.b.likeJava = true
		s.b.crash()
		s.a.crash()
		s.c.crash()
		s.b.boot()
		s.c.boot()
		s.await("an epoch like Java's", s.settled)
		untraced := s.b.disk.current
		s.require(s.leader() == s.b && !s.c.tracing.Enabled, "under server %d the tracing is %+v", s.leader().id, s.c.tracing)
		s.b.crash()
		s.a.boot()
		s.await("the next epoch", func() bool { return s.leader() != nil && s.leader() != s.b && s.settled() })
		s.require(s.a.tracing.Enabled && s.a.tracing.After == untraced, "after epoch %d the tracing is %+v", untraced, s.a.tracing)
	})
}

func TestALeaderWhoseDiskStallsGivesWay(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.beat()
		s.a.disk.stalled = true
		s.a.write(1)
		s.run(lease - tick/2)
		s.require(s.a.serving, "the leader gave up early")
		s.await("the leader to give way", func() bool { return !s.a.serving })
		s.a.disk.stalled = false
	})
}

func TestALeaderStaysIfEveryDiskStalls(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.beat()
		for _, server := range s.servers {
			server.disk.stalled = true
		}
		s.a.write(1)
		s.run(lease + tick/2)
		s.require(s.a.answers(), "the leader gave up")
		for _, server := range s.servers {
			server.disk.stalled = false
			server.disk.write()
		}
	})
}

func TestStepDownPassesOverASilentFollower(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.b.isDraining = true
		s.c.pause(2 * lease)
		s.run(lease * 2 / 3)
		s.a.stepDown(zab.AnyFollower)
		s.run(tick / 2)
		s.require(s.leader() == s.b, "the follower that answers does not lead")
	})
}

func TestALeaderThatStallsAgainAndAgainKeepsItsLease(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.beat()
		epoch := s.a.disk.current
		for range 10 {
			s.a.pause(lease / 3)
			s.run(lease/3 + tick/1000)
		}
		s.settle()
		s.require(s.a.disk.current == epoch, "there was an election")
	})
}

func TestEveryMemberHearsOfALightWriter(t *testing.T) {
	eachMastersScene(t, ensemble(3, 1), func(s *scene) {
		for _, writes := range []bool{true, false} {
			s.server(4).hasLightWrites = writes
			s.run(lease)
			for _, server := range s.servers {
				s.require(server.sharesWrites == writes, "server %d shares its writes: %t", server.id, server.sharesWrites)
			}
		}
	})
}

func TestASuccessorThatNobodyFollowsGivesUpAfterALease(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.b.crash()
		s.beat()
		s.a.stepDown(s.c.id)
		s.await("the successor to hear of it", func() bool { return s.c.node.State() == wire.Leading })
		s.a.crash()
		s.run(lease + tick)
		s.require(s.c.node.State() == wire.Looking, "it is still %v", s.c.node.State())
		s.a.boot()
	})
}
