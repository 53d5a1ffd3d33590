//go:build linux

package fault

import (
	"errors"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

func TestKillUnderLoadLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	// Snapshots this frequent make some of the kills land inside one.
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: []string{"snapCount=200", "rookery.reactors=2"}})
	holder := workload.Hold(t, []string{s.Addr}, "/held", 0)
	load := workload.Start(t, []string{s.Addr}, 0)
	for round := range 20 {
		load.AwaitProgress()
		if round%10 == 9 {
			s.Stop()
		} else {
			s.Kill()
		}
		if round%4 == 3 {
			s.Start(cluster.Rookery)
			zktest.WaitFor(t, "recovery to begin", func() bool { return s.Log() != "" })
			s.Kill()
		}
		s.Start(cluster.Rookery)
		s.AwaitServing()
	}
	load.Stop()
	c := s.Connect()
	load.Check(c.Tree())
	holder.Check(c)
	if snapshots := s.Files("snapshot.*"); len(snapshots) < 2 {
		t.Errorf("the load caused no snapshot: %q", snapshots)
	}
}

func TestSessionAbandonedInACrashExpires(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	abandoned := zktest.ConnectWith(t, s.Addr, zktest.Options{Timeout: 2 * time.Second})
	abandoned.Create("/abandoned", "", jute.Ephemeral)
	s.Kill()
	s.Start(cluster.Rookery)
	s.AwaitServing()
	wantExpiry(t, s.Connect(), abandoned, "/abandoned", s.Addr)
}

// wantExpiry waits for an abandoned session's ephemeral to go. No server may then resume the session.
func wantExpiry(t *testing.T, witness, abandoned *zktest.Client, path string, addrs ...string) {
	t.Helper()
	witness.OK(zktest.Sync(path))
	if witness.Call(zktest.Exists(path, true)).Code == jute.OK {
		if event := witness.NextEvent(); event.Event != jute.NodeDeleted || event.Path != path {
			t.Fatalf("got %v, want %s deleted", event, path)
		}
	}
	for _, addr := range addrs {
		if _, err := zktest.Dial(addr, abandoned.Resume()); !errors.Is(err, zktest.ErrSessionExpired) {
			t.Errorf("resuming at %s: %v, want the session expired", addr, err)
		}
	}
}
