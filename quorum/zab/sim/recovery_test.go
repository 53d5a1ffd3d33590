package sim

import (
	"testing"

	"rookery/internal/replication"
	"rookery/jute"
)

func (d *disk) Recovery() replication.Recovery { return d.recovery }

func (d *disk) SetRecovery(recovery replication.Recovery) error {
	return d.store("recovery", func() { d.recovery = recovery })
}

// recoverFromC destroys a and b, and does to c what `rookery recover` does. It returns the recovered state.
func (s *scene) recoverFromC() *entry {
	const epoch = 1000
	for _, server := range s.servers {
		server.crash()
	}
	s.a.wipe()
	s.b.wipe()
	d := s.c.disk
	state := &entry{zxid: jute.NewZxid(epoch, 1<<31), parent: d.durable, depth: d.durable.depth + 1}
	s.txns[state.zxid] = state
	d.base, d.baseZxid, d.durable, d.accepted, d.current = state, state.zxid, state, epoch, epoch
	d.recovery = replication.Recovery{Epoch: epoch, Of: d.origin.ID}
	return state
}

func TestASurvivorAndOneEmptyMemberServe(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		state := s.recoverFromC()
		s.c.boot()
		s.a.boot()
		s.requireEverywhere(state)
		s.require(s.a.disk.recovery == s.c.disk.recovery, "a has not stored the recovery")
		s.b.boot()
	})
}

func TestAnEmptiedMemberWaitsAgainOnceARecoveryHasServed(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.recoverFromC()
		s.c.boot()
		s.a.boot()
		s.b.boot()
		s.settle()
		s.c.crash()
		s.settle()
		onAAndB := s.commit(s.leader(), 1)
		s.a.crash()
		s.b.wipe()
		s.b.boot()
		s.c.boot()
		s.requireNoService("b and c formed a quorum")
		s.a.boot()
		s.requireEverywhere(onAAndB)
	})
}

func TestEmptyMembersThatHaveHeardOfARecoveryDoNotBeginAnew(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		state := s.recoverFromC()
		s.c.boot()
		s.a.boot()
		s.await("a to hear of c", func() bool { return s.a.disk.incomplete })
		s.c.crash()
		s.b.boot()
		s.requireNoService("a and b formed a quorum")
		s.c.boot()
		s.requireEverywhere(state)
	})
}

func TestEmptyMembersMayBeginAnewIfTheRecoveredDataIsLostToo(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		s.recoverFromC()
		s.c.boot()
		s.a.boot()
		s.await("a to hear of c", func() bool { return s.a.disk.recovery.Epoch != 0 })
		s.c.wipe()
		s.a.crash()
		s.committed, s.acknowledged, s.leaders = s.a.disk.durable, nil, map[jute.Epoch]*server{}
		s.a.initialized = true
		s.a.boot()
		s.b.boot()
		s.settle()
		s.a.initialized = false
		s.commit(s.leader(), 1)
		s.a.crash()
		s.a.boot()
		s.c.boot()
	})
}
