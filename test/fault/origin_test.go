//go:build linux

package fault

import (
	"os"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// wantOut starts a member, and checks that it tries again and again, never syncs, and says why just once.
func wantOut(t *testing.T, s *cluster.Server, reason string) {
	t.Helper()
	s.Start(cluster.Rookery)
	zktest.WaitFor(t, "the member to stay out or serve", func() bool {
		_, since, _ := strings.Cut(s.Log(), "level=ERROR")
		return strings.Count(since, "role=looking") >= 3 || s.Status().Mode != ""
	})
	if mode := s.Status().Mode; mode != "" || len(s.Syncs()) > 0 {
		t.Fatalf("it took %v from an ensemble with another history, and its mode is %q", s.Syncs(), mode)
	}
	if count := strings.Count(s.Log(), "level=ERROR"); count != 1 {
		t.Errorf("it logged %d errors, want 1", count)
	}
	s.AwaitLog("level=ERROR.*" + reason + ".*empty this one")
}

// returnTo takes the way on that keeps a member's data, and checks that only that data is left.
func returnTo(t *testing.T, e *cluster.Ensemble, kept *cluster.Server, others []*cluster.Server) {
	t.Helper()
	for _, s := range others {
		s.Kill()
		s.Wipe()
	}
	kept.Stop()
	kept.Start(cluster.Rookery)
	for _, s := range others {
		s.Start(cluster.Rookery)
		zktest.WaitFor(t, s.String()+" to hear of the history", func() bool { return len(s.Files("incomplete")) > 0 || s.Status().Mode != "" })
	}
	tree := e.Tree()
	_, hasOld := tree["/precious"]
	_, hasNew := tree["/new"]
	if !hasOld || hasNew {
		t.Errorf("the tree has /precious: %v, and /new: %v", hasOld, hasNew)
	}
}

func TestMemberStaysOutOfAnEnsembleThatBeganAnew(t *testing.T) {
	t.Parallel()
	e := cluster.StartLedBy(t, cluster.Config{}, cluster.Rookery, cluster.Rookery, cluster.Rookery)
	old, others := e.Servers[0], e.Servers[1:]
	old.Connect().Create("/precious", "", jute.Persistent)
	for _, s := range e.Servers {
		s.Kill()
	}
	for _, s := range others {
		s.Wipe()
		s.Start(cluster.Rookery)
	}
	leader, _ := e.Settle()
	c := leader.Connect()
	c.Create("/new", "", jute.Persistent)
	c.Create("/new/child", "", jute.Persistent)

	wantOut(t, old, "began separately")
	returnTo(t, e, old, others)
}

func TestGrownServerTakesNoSnapshotFromMembersThatStartedFirst(t *testing.T) {
	t.Parallel()
	alone := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	alone.Connect().Create("/precious", "", jute.Persistent)
	alone.Stop()
	e := cluster.NewPeers(t, 3, 0, cluster.Config{Settings: []string{"snapCount=100"}})
	old, others := e.Servers[0], e.Servers[1:]
	if err := os.CopyFS(old.DataDir, os.DirFS(alone.DataDir)); err != nil {
		t.Fatal(err)
	}
	for _, s := range others {
		s.Start(cluster.Rookery)
	}
	leader, _ := e.Settle()
	leader.Connect().Create("/new", "", jute.Persistent)
	// A member sends no txn from before the snapshot that it started from.
	for _, s := range others {
		s.ForceSnapshot()
	}
	for _, s := range others {
		s.Stop()
	}
	for _, s := range others {
		s.Start(cluster.Rookery)
	}
	e.Settle()

	wantOut(t, old, "when it was standalone")
	returnTo(t, e, old, others)
}
