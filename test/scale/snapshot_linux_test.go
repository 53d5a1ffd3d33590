package scale

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const snapshotZnodes = 1_000_000

// BenchmarkSnapshot lowers snapCount, so that the bystander's own writes cause a snapshot every few seconds.
func BenchmarkSnapshot(b *testing.B) {
	const snapshots, poll, patience = 4, 5 * time.Millisecond, 2 * time.Minute
	s := start(b, 1)
	s.plant(ordinary(snapshotZnodes))
	s.restartWith("snapCount=8000")
	watcher := s.startBystander(0)
	deadline := time.Now().Add(patience)
	await := func(writing bool) time.Time {
		for ; time.Now().Before(deadline); time.Sleep(poll) {
			if s.isWritingSnapshot() == writing {
				return time.Now()
			}
		}
		b.Fatalf("there were not %d snapshots in %v", snapshots, patience)
		return time.Time{}
	}
	var windows []window
	for range snapshots {
		// The margin takes in the log's roll, which comes before the file.
		windows = append(windows, window{await(true).Add(-4 * poll), await(false)})
	}
	watcher.report(windows)
}

// BenchmarkSnapSync empties a follower and starts it again. The bystander is on the leader, and all share this machine's cores and disk.
// To stand for another machine, a follower that is apart has the lowest priority, and its files in memory.
func BenchmarkSnapSync(b *testing.B) {
	b.Run("beside", func(b *testing.B) { snapSync(b, false) })
	b.Run("apart", func(b *testing.B) { snapSync(b, true) })
}

func snapSync(b *testing.B, apart bool) {
	const syncs, rest = 3, 2 * time.Second
	s := start(b, 3)
	s.plant(ordinary(snapshotZnodes))
	leader, err := s.Leader(b.Context())
	must(b, err)
	follower := (leader + 1) % 3
	s.settle()
	watcher := s.startBystander(leader)
	var windows, ignored []window
	for range syncs {
		time.Sleep(rest)
		killed := time.Now()
		s.Kill(follower)
		files := filepath.Join(s.Dir(follower), "data", "version-2")
		must(b, os.RemoveAll(files))
		if apart {
			inMemory, err := os.MkdirTemp("/dev/shm", "rookery-") //nolint:usetesting // b.TempDir is on a disk.
			must(b, err)
			b.Cleanup(func() { must(b, os.RemoveAll(inMemory)) })
			must(b, os.Symlink(inMemory, files))
		}
		time.Sleep(rest / 2)
		began := time.Now()
		must(b, s.Launch(follower))
		if apart {
			runWhenIdle(b, s.PID(follower))
		}
		_, err = s.Leader(b.Context())
		must(b, err)
		windows, ignored = append(windows, window{began, time.Now()}), append(ignored, window{killed, began})
		log, err := os.ReadFile(filepath.Join(s.Dir(follower), "server.log"))
		must(b, err)
		if !strings.Contains(string(log), "sync=SNAP") {
			b.Fatalf("the follower was not sent a snapshot:\n%s", log)
		}
	}
	watcher.report(windows, ignored...)
}

// runWhenIdle makes a process give up its core at once to any other. With a high nice value it would finish its slice first.
func runWhenIdle(b *testing.B, pid int) {
	// A thread inherits the policy, so only those that start during a pass can be missed.
	for set := 0; ; {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		must(b, err)
		if len(threads) == set {
			return
		}
		for _, thread := range threads {
			id, err := strconv.Atoi(thread.Name())
			must(b, err)
			must(b, unix.SchedSetAttr(id, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0))
		}
		set = len(threads)
	}
}
