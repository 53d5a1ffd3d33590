//go:build linux

package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"rookery/client"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// startWithAdminServers returns an ensemble, and its AdminServers as --server takes them.
func startWithAdminServers(t *testing.T) (*cluster.Ensemble, string) {
	e := cluster.NewPeers(t, 3, 0, cluster.Config{})
	var addresses []string
	for _, s := range e.Servers {
		port := cluster.SparePort(t)
		s.Config.Settings = []string{"admin.enableServer=true", "admin.serverAddress=127.0.0.1", fmt.Sprint("admin.serverPort=", port)}
		addresses = append(addresses, fmt.Sprint("127.0.0.1:", port))
	}
	e.StartInTurn(cluster.Rookery)
	return e, strings.Join(addresses, ",")
}

func filesIn(t *testing.T, folder string) []string {
	t.Helper()
	entries, err := os.ReadDir(folder)
	must(t, err)
	var paths []string
	for _, entry := range entries {
		paths = append(paths, filepath.Join(folder, entry.Name()))
	}
	return paths
}

// keepRegistered is an application that holds an ephemeral, and opens a new session whenever its last has expired.
func keepRegistered(t *testing.T, servers, path string) {
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	t.Cleanup(func() { stop(); <-done })
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			c, err := client.Connect(ctx, servers, client.Options{SessionTimeout: zktest.Patience})
			if err != nil {
				return
			}
			if _, _, err := c.Create(ctx, path, nil, client.CreateOptions{Ephemeral: true}); err == nil {
				select {
				case <-c.Done():
				case <-ctx.Done():
				}
			}
			c.Close()
		}
	}()
}

func TestClientsReturnToARestoredEnsemble(t *testing.T) { testClientsReturn(t, keepRegistered) }

func testClientsReturn(t *testing.T, startApplication func(t *testing.T, servers, path string)) {
	t.Parallel()
	e, adminServers := startWithAdminServers(t)
	leader, _ := e.Settle()
	c := leader.Connect()
	c.Create("/kept", "value", jute.Persistent)
	startApplication(t, strings.Join(e.Addrs(), ","), "/registered")
	zktest.WaitFor(t, "the application", func() bool { return c.Has("/registered") })
	before := c.OK(zktest.Exists("/registered", false)).Stat
	for _, s := range e.Servers {
		s.AwaitZxid(before.Czxid)
	}
	folder := filepath.Join(t.TempDir(), "backups")
	as(t, cluster.SuperCredentials, "backup", folder, "--server", adminServers).want(t, 0, "Wrote and checked")
	c.Create("/lost", "", jute.Persistent)

	for _, s := range e.Servers {
		s.Kill()
		s.Wipe()
	}
	for _, s := range e.Servers {
		restoreInto(t, s, filesIn(t, folder)[0]).want(t, 0)
	}
	e.StartInTurn(cluster.Rookery)
	c = e.Servers[0].Connect()
	zktest.WaitFor(t, "the application to return", func() bool { return c.Has("/registered") })
	after := c.OK(zktest.Exists("/registered", false)).Stat
	if after.EphemeralOwner == before.EphemeralOwner || after.Czxid <= before.Czxid || c.Get("/kept") != "value" || c.Has("/lost") {
		t.Errorf("the application was registered as %+v, and now is as %+v in %v", before, after, c.Tree())
	}
}

func TestBackupForCron(t *testing.T) {
	t.Parallel()
	e, adminServers := startWithAdminServers(t)
	leader, followers := e.Settle()
	leader.Connect().Create("/secret", zktest.DigestID("x:y"), jute.Persistent)
	folder := filepath.Join(t.TempDir(), "backups")
	take := func(flags ...string) outcome {
		return as(t, cluster.SuperCredentials, append([]string{"backup", folder, "--server", adminServers, "--keep", "2"}, flags...)...)
	}
	as(t, "super:wrong", "backup", folder, "--server", adminServers).want(t, 1, "not authorized", "no member gave a backup")
	equal(t, filesIn(t, folder), nil)

	// Each member gives one snapshot in five minutes, so the second must come from another.
	followers[0].Kill()
	equal(t, take("--quiet"), outcome{})
	take().want(t, 0, "connection refused", "admin.rateLimiterIntervalInMS", "Wrote and checked")
	two := filesIn(t, folder)
	take().want(t, 1, "the older backups are untouched")
	equal(t, filesIn(t, folder), two)
	for path, mode := range map[string]os.FileMode{folder: 0o700, two[0]: 0o600} {
		info, err := os.Stat(path)
		must(t, err)
		equal(t, info.Mode().Perm(), mode)
	}

	// No file may grow at all, as on a full disk.
	full := exec.CommandContext(patient(t), "sh", "-c", `ulimit -f 0; exec "$@"`, "sh", cluster.Binary(t), "backup", folder, "--config", zooCfg(leader), "--keep", "1")
	capture(t, full, "").want(t, 1, "cannot write the backup")
	equal(t, filesIn(t, folder), two)

	notes := filepath.Join(folder, "zz-notes.txt")
	must(t, os.WriteFile(notes, nil, 0o600))
	rookery(t, "backup", folder, "--config", zooCfg(leader), "--keep", "2").want(t, 0, "Removed the oldest 1")
	left := filesIn(t, folder)
	equal(t, []string{left[0], left[2]}, []string{two[1], notes})
	rookery(t, "export", "/secret", "--from", left[1]).want(t, 0, zktest.DigestID("x:y"))
	rookery(t, "data", "verify", left[1]).want(t, 0)

	followers[1].Kill()
	zktest.WaitFor(t, "the quorum to go", func() bool { return leader.Status().Mode == "" })
	rookery(t, "backup", folder, "--config", zooCfg(leader)).want(t, 1, "its files may be out of date")
}

func TestRestoreToAMoment(t *testing.T) { testRestoreToAMoment(t, cluster.Rookery) }

func testRestoreToAMoment(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	logs, folder := t.TempDir(), t.TempDir()
	s := cluster.Standalone(t, kind, cluster.Config{Settings: []string{"dataLogDir=" + logs}})
	c := s.Connect()
	c.Create("/state", "backed up", jute.Persistent)
	rookery(t, "backup", folder, "--config", zooCfg(s)).want(t, 0)
	backup := filesIn(t, folder)[0]
	good := c.Set("/state", "good")
	zktest.WaitFor(t, "a later millisecond", func() bool { return time.Now().UnixMilli() > good.Mtime })
	c.Set("/state", "bad")
	s.Stop()
	wantState := func(want string) {
		t.Helper()
		s.Start(kind)
		s.AwaitServing()
		equal(t, s.Connect().Get("/state"), want)
		s.Stop()
	}
	restore := func(from string, flags ...string) outcome {
		return rookery(t, append([]string{"restore", from, zooCfg(s)}, flags...)...)
	}

	restore(backup, "--at", good.Mzxid.String()).want(t, 1, "it holds only the state of", "nothing was changed")
	restore(s.DataDir, "--at", "2001-01-01T00:00:00Z").want(t, 1, "the logs do not go back to")
	restore(s.DataDir, "--at", "0xffff").want(t, 1, "the files do not lead to 0xffff")
	restore(s.DataDir, "--at", "2999-01-01 00:00").want(t, 1, "in the future")
	rookery(t, "export", "/state", "--from", backup, "--log-dir", logs).want(t, 0, `"data":"bad"`)
	first := restore(s.DataDir, "--at", time.UnixMilli(good.Mtime).Format(time.RFC3339Nano))
	first.want(t, 0, "Restored the state of "+good.Mzxid.String())
	wantState("good")

	oldLogs := filepath.Join(logs, "version-2", regexp.MustCompile(`replaced\.\w+`).FindString(first.stdout))
	restore(backup, "--log-dir", oldLogs, "--at", (good.Mzxid+1).String()).want(t, 0)
	wantState("bad")
}
