//go:build linux

package fault

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

// quickToGiveUp makes a server give up on a silent peer after two seconds.
var quickToGiveUp = cluster.Config{Settings: []string{"syncLimit=10", "snapCount=1000"}}

// survive runs faults against three voters and an observer under load, and checks every promise afterwards.
func survive(t *testing.T, faults func(e *cluster.Ensemble, load *workload.Load)) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 1, quickToGiveUp)
	holder := workload.Hold(t, e.Addrs(), "/held", 0)
	load := workload.Start(t, e.Addrs(), 10*time.Millisecond)
	load.AwaitProgress()
	faults(e, load)
	e.Settle()
	load.Stop()
	load.Check(e.Tree())
	holder.Check(e.Servers[0].Connect())
}

func kill(servers ...*cluster.Server) {
	for _, s := range servers {
		s.Kill()
	}
}

func start(servers ...*cluster.Server) {
	for _, s := range servers {
		s.Start(cluster.Rookery)
	}
}

func TestEnsembleSurvivesKilledLearners(t *testing.T) {
	survive(t, func(e *cluster.Ensemble, load *workload.Load) {
		for round := range 3 {
			_, followers := e.Settle()
			victim := append(followers, e.Observers...)[round]
			victim.Kill()
			load.AwaitProgress()
			start(victim)
		}
		_, followers := e.Settle()
		for _, victim := range []*cluster.Server{followers[0], e.Observers[0]} {
			replaceDisk(t, e, victim)
			load.AwaitProgress()
			victim.Kill()
			start(victim)
		}
	})
}

// replaceDisk is "Replace a lost disk" in docs/ensemble.md.
func replaceDisk(t *testing.T, e *cluster.Ensemble, s *cluster.Server) {
	s.Kill()
	s.Wipe()
	s.Config.Settings = slices.Concat(s.Config.Settings, []string{"db.autocreate=false"})
	start(s)
	e.Settle()
	if syncs := s.Syncs(); !slices.Contains(syncs, "SNAP") {
		t.Errorf("%v came back empty and was synced by %q", s, syncs)
	}
}

func TestEnsembleSurvivesKilledLeaders(t *testing.T) {
	survive(t, func(e *cluster.Ensemble, load *workload.Load) {
		for round := range 6 {
			leader, _ := e.Settle()
			leader.Kill()
			if round%2 == 0 { // In the other rounds it is back for the election.
				load.AwaitProgress()
			}
			start(leader)
			load.AwaitProgress()
		}
	})
}

func TestEnsembleSurvivesEveryoneKilled(t *testing.T) {
	survive(t, func(e *cluster.Ensemble, load *workload.Load) {
		for round := range 4 {
			leader, followers := e.Settle()
			// Each voter in turn comes back late, when the other two have moved on.
			voters := []*cluster.Server{followers[0], followers[1], leader}
			late := voters[(round+2)%3]
			kill(slices.Concat(voters, e.Observers)...)
			start(slices.DeleteFunc(slices.Clone(e.Servers), func(s *cluster.Server) bool { return s == late })...)
			load.AwaitProgress()
			start(late)
		}
	})
}

func TestEnsembleSurvivesFrozenLearners(t *testing.T) {
	survive(t, func(e *cluster.Ensemble, load *workload.Load) {
		_, followers := e.Settle()
		followers[0].Pause()
		e.Observers[0].Pause()
		load.AwaitProgress()
		followers[0].Continue()
		e.Observers[0].Continue()
	})
}

func TestEnsembleSurvivesFrozenLeaders(t *testing.T) {
	survive(t, func(e *cluster.Ensemble, load *workload.Load) {
		for range 2 {
			leader, _ := e.Settle()
			leader.Pause()
			load.AwaitProgress()
			leader.Continue() // It wakes up believing that it leads.
			load.AwaitProgress()
		}
	})
}

func TestEnsembleSurvivesEveryoneFrozen(t *testing.T) {
	survive(t, func(e *cluster.Ensemble, load *workload.Load) {
		leader, followers := e.Settle()
		for _, s := range e.Servers {
			s.Pause()
		}
		// They wake one by one, each after the one before has found itself alone.
		for _, s := range []*cluster.Server{e.Observers[0], leader} {
			s.Continue()
			awaitNotServing(t, s)
		}
		followers[0].Continue()
		load.AwaitProgress()
		followers[1].Continue()
	})
}

func awaitNotServing(t *testing.T, s *cluster.Server) {
	t.Helper()
	zktest.WaitFor(t, s.String()+" to stop serving", func() bool { return s.Status().Mode == "" })
}

func TestNothingIsAcknowledgedWithoutAQuorum(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 2, quickToGiveUp)
	leader, followers := e.Settle()
	// The leader and its observers are three of five, but one of three voters.
	survivors := append([]*cluster.Server{leader}, e.Observers...)
	var clients []*zktest.Client
	for _, s := range survivors {
		// Its connection is held for a quarter of its timeout.
		clients = append(clients, zktest.ConnectWith(t, s.Addr, zktest.Options{Timeout: 10 * time.Second}))
	}
	for _, s := range followers {
		s.Pause()
	}
	for i, c := range clients {
		// It fails only if the server has already hung up, which is as good.
		_ = c.Send(zktest.Create(fmt.Sprint("/doubtful", i), nil, jute.Persistent))
	}
	for i, s := range survivors {
		clients[i].WantClosed()
		awaitNotServing(t, s)
		if _, err := zktest.Dial(s.Addr, zktest.Options{}); !zktest.IsClosed(err) {
			t.Errorf("a new session at %v: %v, want the connection closed", s, err)
		}
		if answer, err := zktest.FourLetter(s.Addr, "ruok"); answer != "imok" {
			t.Errorf("ruok at %v: %q, %v", s, answer, err)
		}
	}

	followers[0].Continue()
	e.Settle()
	for i, s := range survivors {
		zktest.ConnectWith(t, s.Addr, clients[i].Resume()).Create(fmt.Sprint("/after", i), "", jute.Persistent)
	}
	followers[1].Continue()
	if _, ok := e.Tree()["/after0"]; !ok {
		t.Error("a write made after the quorum returned is lost")
	}
}

func TestFiveVotersSurviveTwoKilled(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 5, 0, quickToGiveUp)
	load := workload.Start(t, e.Addrs(), 10*time.Millisecond)
	for round := range 3 {
		leader, followers := e.Settle()
		load.AwaitProgress()
		kill(leader, followers[round])
		load.AwaitProgress()
		start(leader, followers[round])
	}
	load.Stop()
	load.Check(e.Tree())
}
