package server

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"rookery/internal/testing/memfs"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

const smallVolume = 4 << 20

var tenRewrites = slices.Repeat([]zktest.Request{zktest.SetData("/n", make([]byte, 40_000), jute.AnyVersion)}, 10)

// rewriteAVolume logs about as much as a small volume holds.
func rewriteAVolume(c *zktest.Client) error {
	for range smallVolume / (10 * 40_000) {
		if _, err := c.DoAll(tenRewrites...); err != nil {
			return err
		}
	}
	return nil
}

func mustRewriteVolumes(t *testing.T, c *zktest.Client, count int) {
	t.Helper()
	for range count {
		if err := rewriteAVolume(c); err != nil {
			t.Fatal(err)
		}
	}
}

func TestASmallVolumeNeverFills(t *testing.T) {
	for name, extra := range map[string]settings{
		"one volume":                    nil,
		"a volume for the logs":         {"dataLogDir": "/log"},
		"more snapshots than they span": {"autopurge.snapRetainCount": "30"},
	} {
		t.Run(name, func(t *testing.T) {
			config, disk := readSettings(t, extra), memfs.New()
			disk.SetCapacityOf(config.DataLogDir, smallVolume)
			f := startOn(t, disk, config)
			c := f.connect()
			c.Create("/n", "", jute.Persistent)
			mustRewriteVolumes(t, c, 4)
			want := c.Tree()
			kept, written := len(namesIn(t, f.disk, "/data", "snapshot.")), strings.Count(f.log.String(), "wrote a snapshot")
			if kept < min(written-1, config.SnapRetainCount) || !strings.Contains(f.log.String(), "disk space is short") {
				t.Errorf("%d of %d snapshots are kept", kept, written)
			}
			if diff := startOn(t, f.disk.Crash(0), config).connect().Tree().Diff(want); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// waitForDiskToBeMeasured is for a volume that has shrunk under a running server.
func (f *fixture) waitForDiskToBeMeasured() {
	zktest.WaitFor(f.t, "a look at the volume", func() bool { return len(f.metric("rookery_log_dir_free_bytes")) == len("4194304") })
}

func TestWritesWaitForASnapshotThatLagsTheLog(t *testing.T) {
	disk, released := memfs.New(), make(chan struct{})
	disk.SetCapacity(smallVolume)
	f := startOn(t, disk, readSettings(t, nil))
	disk.SetHook(func(op memfs.Op) error {
		if strings.Contains(op.Path, "unfinished.") {
			<-released
		}
		return nil
	})
	c, done := f.connect(), make(chan error)
	c.Create("/n", "", jute.Persistent)
	go func() { done <- errors.Join(rewriteAVolume(c), rewriteAVolume(c)) }()
	func() {
		defer close(released)
		f.waitForMetric("rookery_space_waits_total", 1)
	}()
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestAnEnsembleOnSmallVolumesKeepsRunningAndCatchesUpAMember(t *testing.T) {
	e := startEnsemble(t, nil, nil)
	restart := e.cutPower(1, e.inMode("follower"))
	for _, f := range e.members {
		if f != nil {
			f.disk.SetCapacity(smallVolume)
		}
	}
	for _, f := range e.members {
		if f != nil {
			f.waitForDiskToBeMeasured()
		}
	}
	c := e.inMode("leader").connect()
	c.Create("/n", "", jute.Persistent)
	mustRewriteVolumes(t, c, 2)
	restart()
	mustRewriteVolumes(t, c, 1)
	e.assertIdentical()
}

func TestAPurgeIntervalOfZeroForbidsAnyPurge(t *testing.T) {
	disk := memfs.New()
	disk.SetCapacity(smallVolume)
	f := startOn(t, disk, readSettings(t, settings{"autopurge.purgeInterval": "0"}))
	c := f.connect()
	c.Create("/n", "", jute.Persistent)
	if errors.Join(rewriteAVolume(c), rewriteAVolume(c)) == nil {
		t.Fatal("the volume never filled")
	}
	<-f.Done()
	if !errors.Is(f.Close(), syscall.ENOSPC) || !slices.Contains(namesIn(t, disk, "/data", "log."), "log.1") {
		t.Errorf("the server stopped with %v, and left %q", f.Close(), namesIn(t, disk, "/data", ""))
	}

	// Without the setting, a little room is enough to recover the rest.
	disk.SetCapacity(smallVolume + smallVolume/4)
	mustRewriteVolumes(t, startOn(t, disk, readSettings(t, nil)).connect(), 2)
}
