package sim

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"testing"
	"time"
)

const defaultSeeds = 400

var (
	seeds     = flag.Uint64("seeds", seedsForBuild(), "how many seeds TestSimulation runs")
	firstSeed = flag.Uint64("seed", 0, "the first seed that TestSimulation runs")
	logs      = flag.Bool("logs", false, "print what every server and client does")
	keepGoing = flag.Bool("keep-going", false, "run the remaining seeds after one has failed")
)

// seedsForBuild is few under the race detector, which is slow and has nothing to find where one goroutine runs at a time.
func seedsForBuild() uint64 {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 4
	}
	return defaultSeeds
}

func TestMain(m *testing.M) {
	// Little outlives a seed, so by default the collector would run several times in each.
	debug.SetGCPercent(1000)
	m.Run()
}

func TestSimulation(t *testing.T) {
	var out io.Writer
	if *logs {
		out = os.Stdout
	}
	reached, seedsThatReached := map[string]int{}, map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		// A goroutine that waits for a sync.Mutex stops them all. The stacks show who holds it.
		watchdog := time.AfterFunc(time.Minute, func() {
			debug.SetTraceback("all")
			panic(fmt.Sprintf("seed %d hangs", seed))
		})
		w := simulate(seed, out)
		watchdog.Stop()
		if w.violation != nil {
			t.Errorf("seed %d: %v\nreplay it with: go test ./test/sim -run TestSimulation -seed %d -seeds 1 -logs", seed, w.violation, seed)
			if !*keepGoing {
				return
			}
		}
		w.reached["steps"] = w.steps
		for path, count := range w.reached {
			reached[path] += count
			seedsThatReached[path] += min(count, 1)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%9d times in %5d seeds: %s", reached[path], seedsThatReached[path], path)
	}
	for _, path := range rarePaths {
		if reached[path] == 0 && *seeds >= defaultSeeds {
			t.Errorf("no seed came to %q", path)
		}
	}
}

// rarePaths must each be reached, or the seeds would pass for want of trying. The names with a
// prefix or an underscore are a server's own figures and log messages.
var rarePaths = []string{
	// Faults.
	"power cut", "power cut at a disk operation", "power cut of every server", "process killed", "orderly exit",
	"disk error", "server stopped by its disk", "client gave up on a silent server",
	// Back-pressure.
	"partial write to a client", "learner paused the leader's link", "bystander served during a long flood",
	"pause: own_requests", "pause: server_load", "pause: election", "pause: unread_output", "pause: unfinished_input",
	"limit: connection_in_flight", "limit: server_in_flight", "limit: server_unsent", "limit: write_share", "limit: handshake_time", "limit: unsent_output",
	// Connections and watches.
	"disconnect: client_closed", "disconnect: election", "disconnect: not_serving", "disconnect: session_ended", "disconnect: session_moved",
	"event missed between two connections", "events withheld from a held connection", "events inferred for a held connection",
	// Sessions.
	"session expired", "session closed by its client", "client told that its session has expired", "silent client disconnected",
	"ephemeral deleted with its session", "write refused as its session had moved", "write refused as its session had ended",
	"write by a local session", "local session upgraded", "read-only connection", "container reaped",
	// The quorum.
	"log: syncing with the leader DIFF", "log: syncing with the leader TRUNC", "log: syncing with the leader SNAP",
	"txns that were logged and never committed", "observer turned to a follower", "reconfig",
	"leader deposed without its knowledge", "epoch used up", "standalone counter carried into the epoch",
	// Elections and planned work.
	"write answered through an election", "sync answered through an election", "rookery_resent_batches_total", "resume logged",
	"write refused after its xid was used again", "connection closed because a SNAP hid the history",
	"log: stepping down", "log: rebalancing", "connection drained", "request to a server that had lost its lease",
	// The disk.
	"log: wrote a snapshot", "log: purged old snapshots and logs", "log: removing an empty txn log",
	"log: cannot write a snapshot; the log still holds everything", "rookery_space_purges_total", "rookery_space_waits_total",
}
