package quorum

import (
	"net"
	"sync"
	"testing"
	"time"

	"rookery/quorum/zab"
)

// stopInInstall starts a member that is behind the leader's log, and returns once it is installing. It stays there until the test ends.
func (e *ensemble) stopInInstall(m *member) {
	e.t.Helper()
	installing, finish := make(chan struct{}), make(chan struct{})
	m.duringInstall = sync.OnceFunc(func() {
		close(installing)
		<-finish
	})
	e.t.Cleanup(func() { close(finish) })
	e.start(m)
	select {
	case <-installing:
	case <-time.After(time.Minute):
		e.t.Fatal("no snapshot came")
	}
}

func TestInstallRestsUntilSomethingWaitsForIt(t *testing.T) {
	tests := map[string]func(e *ensemble, leader, follower, learner *member){
		"the leader stops":       func(_ *ensemble, leader, _, _ *member) { leader.stop() },
		"a follower stops":       func(_ *ensemble, _, follower, _ *member) { follower.stop() },
		"it is told to stop":     func(_ *ensemble, _, _, learner *member) { learner.peer.leave() },
		"the leader's link ends": func(_ *ensemble, leader, _, _ *member) { leader.dropLinks() },
		"txns pile up": func(e *ensemble, leader, _, _ *member) {
			for written := 0; written <= 2*maxBacklog; written += 1 << 20 {
				e.write(leader, 1, 1<<20)
			}
		},
	}
	for name, happen := range tests {
		t.Run(name, func(t *testing.T) {
			// Nobody dials an observer, so its election links come up at the first try.
			e := newEnsemble(t, voter, voter, voter, observer)
			learner := e.members[3]
			learner.options.Tick = time.Second // The leisure outlasts the test's patience.
			e.start(e.members[:3]...)
			leader, followers := e.settle()
			e.write(leader, 1, 10)
			leader.purge()
			e.stopInInstall(learner)
			if !learner.mayRest() {
				t.Fatal("it hurries, though the ensemble serves without it")
			}
			happen(e, leader, followers[0], learner)
			e.await("it to hurry", func() bool { return !learner.mayRest() })
		})
	}
}

func TestInstallThatTheQuorumWaitsForNeverRests(t *testing.T) {
	e, leader, followers := running(t, voter, voter, voter)
	followers[0].stop()
	e.write(leader, 1, 10)
	leader.purge()
	followers[1].stop()
	e.wantLog(leader, "the leader has lost its quorum")
	e.stopInInstall(followers[0])
	if followers[0].mayRest() {
		t.Error("it rests while the ensemble is out of service")
	}
}

func TestInstallStopsRestingInTime(t *testing.T) {
	for name, shorten := range map[string]func(*Options){
		"initLimit": func(o *Options) { o.InitLimit = 40 },
		"syncLimit": func(o *Options) { o.SyncLimit = 20 },
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnsemble(t, voter, observer)
			learner := e.members[1]
			learner.options.InitLimit, learner.options.SyncLimit = 1e6, 1e6
			shorten(&learner.options)
			e.start(e.members[0])
			leader, _ := e.settle()
			e.write(leader, 1, 10)
			leader.purge()
			e.stopInInstall(learner)
			e.await("it to hurry", func() bool { return !learner.mayRest() })
		})
	}
}

// dropLinks ends the quorum links, and leaves the election links up.
func (m *member) dropLinks() {
	m.peer.inbox.Push(func(*zab.Node) {
		for _, l := range m.peer.links {
			l.cancel(net.ErrClosed)
		}
	})
}
