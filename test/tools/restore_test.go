//go:build linux

package tools

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func restoreInto(t *testing.T, s *cluster.Server, backup string) outcome {
	t.Helper()
	return rookery(t, "restore", backup, filepath.Join(filepath.Dir(s.DataDir), "zoo.cfg"))
}

func wantExpired(t *testing.T, s *cluster.Server, c *zktest.Client) {
	t.Helper()
	if _, err := zktest.Dial(s.Addr, c.Resume()); !errors.Is(err, zktest.ErrSessionExpired) {
		t.Errorf("%v told an earlier session %v", s, err)
	}
}

func TestRestoreOfAnEnsemble(t *testing.T) { testRestoreOfAnEnsemble(t, cluster.Rookery) }

func testRestoreOfAnEnsemble(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	e := cluster.StartEnsemble(t, kind, 3, 1, cluster.Config{Settings: []string{"snapCount=100"}})
	leader, _ := e.Settle()
	holder := leader.Connect()
	holder.Create("/kept", "", jute.Persistent)
	holder.Create("/old-lock", "", jute.Ephemeral)
	backup := filepath.Join(t.TempDir(), "backup")
	content, err := os.ReadFile(leader.ForceSnapshot().File)
	must(t, errors.Join(err, os.WriteFile(backup, content, 0o600)))
	fence := holder.OK(zktest.Create("/lock", nil, jute.Ephemeral)).Zxid
	restoreInto(t, leader, backup).want(t, 1, "stop the server first")

	for _, s := range e.Servers {
		s.Kill()
	}
	e.Servers[1].Wipe()
	for _, s := range e.Servers {
		restoreInto(t, s, backup).want(t, 0)
	}
	// The voter that was restored last must be in Java's first quorum.
	e.Servers[2].Start(kind)
	e.Servers[1].Start(kind)
	if kind == cluster.Java {
		e.Servers[2].AwaitServing()
	}
	e.Servers[0].Start(kind)
	e.Servers[3].Start(kind)
	leader, _ = e.Settle()
	rival := leader.Connect()
	if next := rival.OK(zktest.Create("/lock", nil, jute.Ephemeral)).Zxid; next <= fence || rival.Has("/old-lock") || !rival.Has("/kept") {
		t.Errorf("the lock was held at %v, and is taken at %v in %v", fence, next, rival.Tree())
	}
	e.Tree()
	for _, s := range e.Servers {
		wantExpired(t, s, holder)
		equal(t, s.DigestMismatches(), 0)
	}
}

func TestAWrongRestoreIsUndoneByRestoringWhatItSetAside(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: []string{"dataLogDir=" + t.TempDir()}})
	c := s.Connect()
	c.Create("/precious", "", jute.Persistent)
	s.Stop()
	restoreInto(t, s, s.Files("synced")[0]).want(t, 1, "nothing was changed")
	wrong := restoreInto(t, s, s.Files("snapshot.0")[0])
	wrong.want(t, 0, "To undo this")
	s.Start(cluster.Rookery)
	s.AwaitServing()
	between := s.Connect()
	equal(t, between.Has("/precious"), false)
	s.Stop()

	restoreInto(t, s, regexp.MustCompile(`restore (/\S+)`).FindStringSubmatch(wrong.stdout)[1]).want(t, 0, "1 sessions ended")
	s.Start(cluster.Rookery)
	s.AwaitServing()
	equal(t, s.Connect().Has("/precious"), true)
	wantExpired(t, s, c)
	wantExpired(t, s, between)
}

func TestARepairEndsEverySession(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	holder := s.Connect()
	before := holder.OK(zktest.Create("/old-lock", nil, jute.Ephemeral)).Zxid
	holder.Create("/lock", "", jute.Ephemeral)
	s.Kill()
	repaired := cluster.NewServer(t, cluster.Config{})
	must(t, os.Remove(repaired.DataDir))
	rookery(t, "data", "repair", s.DataDir, "--at", before.String(), "--out", repaired.DataDir).want(t, 0)
	repaired.Start(cluster.Rookery)
	repaired.AwaitServing()
	equal(t, repaired.Connect().Has("/old-lock"), false)
	wantExpired(t, repaired, holder)
}

func TestRestoreIsRefusedWhileAnotherMemberRuns(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{})
	e.Settle()
	target, running := e.Servers[0], e.Servers[2]
	target.Stop()
	e.Servers[1].Stop()
	backup := target.Files("snapshot.*")[0]
	restoreInto(t, target, backup).want(t, 1, "server.3 is running", "nothing was changed")
	equal(t, len(target.Files("replaced.*")), 0)

	running.Stop()
	restoreInto(t, target, backup).want(t, 0)
	equal(t, len(target.Files("replaced.*")), 1)
}
