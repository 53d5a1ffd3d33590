package server

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rookery/internal/testing/memfs"
	"rookery/jute"
)

// namesIn returns the files of a dataDir that start with prefix.
func namesIn(t *testing.T, disk *memfs.FS, dataDir, prefix string) []string {
	t.Helper()
	names, err := disk.List(filepath.Join(dataDir, "version-2"))
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// killedWithHalfItsLog returns a killed server's disk. Each of fifty creates takes over a hundred bytes of the log.
func killedWithHalfItsLog(t *testing.T, f *fixture, dataDir string) *memfs.FS {
	c := f.connect()
	for i := range 50 {
		c.Create(fmt.Sprint("/n", i), "", jute.Persistent)
	}
	disk := f.disk.Clone()
	logs := namesIn(t, disk, dataDir, "log.")
	log, err := disk.OpenWrite(filepath.Join(dataDir, "version-2", logs[len(logs)-1]))
	if err != nil || log.Truncate(2500) != nil {
		t.Fatal(err)
	}
	return disk
}

func TestAStandaloneServerRefusesALogThatLostSyncedTxns(t *testing.T) {
	disk := killedWithHalfItsLog(t, startWith(t, nil), "/data")
	if _, err := start(readSettings(t, nil), disk, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "rookery data repair /data") {
		t.Errorf("got %v, want a refusal that names the way on", err)
	}
}

func TestAMemberWithADamagedLogWaitsForALeaderAndRepairsItself(t *testing.T) {
	e := startEnsemble(t, nil, nil)
	victim := e.inMode("follower")
	i := slices.Index(e.members, victim)
	dataDir := e.configs[i].DataDir
	disk := killedWithHalfItsLog(t, victim, dataDir)
	e.cutPower(0, victim)
	e.members[i] = startOn(t, disk, e.configs[i])
	e.assertIdentical()
	if log := e.members[i].log.String(); !strings.Contains(log, "neither vote nor serve") || len(namesIn(t, disk, dataDir, "damaged.")) != 1 {
		t.Errorf("the files are %q", namesIn(t, disk, dataDir, ""))
	}
}
