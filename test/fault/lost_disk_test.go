//go:build linux

package fault

import (
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// loseOneCopy leaves /kept on holder alone, and starts the two that lack it. It returns once the emptied one has said why it waits.
func loseOneCopy(t *testing.T, others cluster.Kind) (e *cluster.Ensemble, holder, emptied *cluster.Server) {
	e = cluster.StartLedBy(t, cluster.Config{RookerySettings: []string{"readonlymode.enabled=true"}}, others, others, cluster.Rookery)
	stale, emptied, holder := e.Servers[0], e.Servers[1], e.Servers[2]
	c := holder.Connect()
	stale.Kill()
	c.Create("/kept", "", jute.Persistent)
	holder.Kill()
	emptied.Kill()
	emptied.Wipe()
	stale.Start(others)
	emptied.Start(cluster.Rookery)
	zktest.WaitFor(t, "the emptied member to wait or serve", func() bool {
		return strings.Contains(emptied.Log(), "votes only if every voter takes part") || emptied.Status().Mode != ""
	})
	if mode := emptied.Status().Mode; mode != "" {
		t.Fatalf("the emptied member serves as %s, without an acknowledged write", mode)
	}
	return e, holder, emptied
}

func TestEmptiedMemberElectsNobodyUntilEveryVoterIsBack(t *testing.T) {
	waitForEveryVoter(t, cluster.Rookery)
}

func waitForEveryVoter(t *testing.T, others cluster.Kind) {
	t.Parallel()
	e, holder, _ := loseOneCopy(t, others)
	holder.Start(others)
	if _, kept := e.Tree()["/kept"]; !kept {
		t.Error("an acknowledged write is lost")
	}
	// It has caught up, and counts again.
	holder.Kill()
	e.Settle()
}

func TestInitializeFileLetsAnEmptiedMemberVote(t *testing.T) {
	t.Parallel()
	e, _, emptied := loseOneCopy(t, cluster.Rookery)
	emptied.Stop()
	emptied.Initialize()
	emptied.Start(cluster.Rookery)
	e.Settle()
}

func TestStandaloneServerGrowsToThree(t *testing.T) {
	t.Parallel()
	alone := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	owner := alone.Connect()
	owner.Create("/lock", "", jute.Ephemeral)
	alone.Stop()
	e := alone.GrowTo(3)
	for _, s := range e.Servers {
		if !zktest.ConnectWith(t, s.Addr, owner.Resume()).Has("/lock") {
			t.Errorf("%v lacks the standalone server's node", s)
		}
	}
}

func TestClientsOfAWipedStandaloneServerHearThatTheyHaveExpired(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	old := s.Connect()
	old.Create("/lock", "", jute.Ephemeral)
	s.Stop()
	s.Wipe()
	s.Start(cluster.Rookery)
	s.AwaitServing()
	s.WantRefused(old.Resume())
}
