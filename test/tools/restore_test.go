//go:build linux

package tools

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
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

// stoppedWithTwoWrites returns a stopped server that has /first and /second, and the zxid of the first.
func stoppedWithTwoWrites(t *testing.T) (*cluster.Server, jute.Zxid) {
	t.Helper()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	c := s.Connect()
	first := c.OK(zktest.Create("/first", nil, jute.Persistent)).Zxid
	c.Create("/second", "", jute.Persistent)
	s.Stop()
	return s, first
}

// restoreAt returns the folder that it has set aside.
func restoreAt(t *testing.T, s *cluster.Server, backup string, at jute.Zxid, says ...string) string {
	t.Helper()
	done := rookery(t, "restore", backup, filepath.Join(filepath.Dir(s.DataDir), "zoo.cfg"), "--at", at.String())
	done.want(t, 0, says...)
	return regexp.MustCompile(`restore (/\S+)`).FindStringSubmatch(done.stdout)[1]
}

func wantBothWritesIn(t *testing.T, s *cluster.Server, backup string) {
	t.Helper()
	restoreInto(t, s, backup).want(t, 0)
	s.Start(cluster.Rookery)
	s.AwaitServing()
	equal(t, s.Connect().Has("/second"), true)
}

func TestTryingManyMomentsKeepsTheOriginal(t *testing.T) {
	t.Parallel()
	s, first := stoppedWithTwoWrites(t)
	original := restoreAt(t, s, s.DataDir, first)
	for range 4 {
		restoreAt(t, s, original, first)
	}
	wantBothWritesIn(t, s, original)
}

func TestAnInterruptedRestoreOfTheOwnDataIsRunAgain(t *testing.T) {
	t.Parallel()
	s, first := stoppedWithTwoWrites(t)
	original := restoreAt(t, s, s.DataDir, first)
	// This takes back its last three steps.
	dir, zxid := filepath.Dir(original), filepath.Ext(original)
	restored := s.Files("snapshot" + zxid + "*")[0]
	compression := strings.TrimPrefix(filepath.Base(restored), "snapshot"+zxid)
	must(t, os.Remove(s.Files("synced")[0]))
	must(t, os.Rename(restored, filepath.Join(dir, "restore"+zxid+".ff"+compression)))
	must(t, os.Rename(filepath.Join(original, "log.1"), filepath.Join(dir, "log.1")))

	restoreAt(t, s, s.DataDir, first, "from before that run are in "+original)
	wantBothWritesIn(t, s, original)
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
