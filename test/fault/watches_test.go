//go:build linux

package fault

import (
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"

	"rookery/internal/testing/soak"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/server"
	"rookery/test/internal/cluster"
)

// liveHeap collects twice, since a pool gives up its buffers only at the second.
func liveHeap() int {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// The server runs in this process, where its heap can be seen, so the test must not be parallel.
func TestSpentWatchesLeaveNothingBehind(t *testing.T) {
	const batch, slack = 1000, 4 << 20
	cycles := soak.Size(250_000, 1_000_000)
	if cluster.RaceDetector() {
		cycles /= 20
	}
	s, err := server.Start(server.Options{Logger: slog.New(slog.DiscardHandler), Settings: map[string]string{
		"dataDir": t.TempDir(), "clientPortAddress": "127.0.0.1", "clientPort": "0", "forceSync": "no",
		"4lw.commands.whitelist": "mntr", "admin.enableServer": "false",
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	c := zktest.Connect(t, s.Addr())
	cycle := func() {
		c.AllOK(slices.Repeat([]zktest.Request{zktest.GetData("/", true), zktest.SetData("/", nil, jute.AnyVersion)}, batch)...)
		if fired := len(c.TakeEvents()); fired != batch {
			t.Fatalf("%d of %d watches fired", fired, batch)
		}
	}
	cycle()
	before := liveHeap()
	wantNothingLeft := func(after string) {
		zktest.WaitFor(t, "no watch to be counted after "+after, func() bool {
			answer, _ := zktest.FourLetter(s.Addr(), "mntr")
			return strings.Contains(answer, "zk_watch_count\t0\n")
		})
		if growth := liveHeap() - before; growth > slack {
			t.Errorf("after %s the heap is %d KiB larger", after, growth>>10)
		}
	}

	for range cycles / batch {
		cycle()
	}
	wantNothingLeft("one watch fired again and again")

	for round := range cycles / batch / 4 {
		var requests []zktest.Request
		for i := range batch {
			requests = append(requests, zktest.AddWatch(fmt.Sprint("/", round, "/", i), zktest.WatchMode(i%2)))
		}
		c.AllOK(requests...)
	}
	c.OK(zktest.CloseSession())
	wantNothingLeft("a session with persistent watches")
}
