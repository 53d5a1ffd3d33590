//go:build linux

package fault

import (
	"fmt"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func TestAClientThatSetsWatchesWithoutEndIsRefused(t *testing.T) {
	t.Parallel()
	const budget = 96 << 20
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: []string{fmt.Sprint("rookery.maxMemoryBytes=", budget)}})
	modest := s.Connect()
	modest.Create("/doomed", "", jute.Persistent)

	// Each runaway finds less room than the one before. The second's reads wait behind its writes.
	runaway, behindWrites := s.Connect(), s.Connect()
	granted := watchUntilRefused(t, runaway, "/a", budget)
	alsoGranted := watchUntilRefused(t, behindWrites, "/b", budget, zktest.SetData("/", nil, jute.AnyVersion))
	answer, _ := zktest.FourLetter(s.Addr, "mntr")
	if count := mntrValue(answer, "zk_watch_count"); count != len(granted)+len(alsoGranted) {
		t.Errorf("the server has %d watches, and has granted %d and %d", count, len(granted), len(alsoGranted))
	}
	if used := mntrValue(answer, "zk_rookery_watch_memory_bytes"); used == 0 || used > mntrValue(answer, "zk_rookery_watch_memory_limit_bytes") {
		t.Errorf("the gauges are wrong:\n%s", answer)
	}
	for _, request := range []zktest.Request{zktest.GetData("/doomed", true), zktest.GetChildren("/doomed", true), zktest.AddWatch("/doomed", 1)} {
		runaway.Want(jute.SystemError, request)
	}
	runaway.Want(jute.NoNode, zktest.Exists(granted[0], true)) // It has that one already.
	runaway.AllOK(zktest.GetData("/doomed", false), zktest.Ping())

	modest.OK(zktest.GetData("/doomed", true))
	runaway.OK(zktest.Delete("/doomed", jute.AnyVersion))
	if event := modest.NextEvent(); event.Event != jute.NodeDeleted {
		t.Errorf("the modest client got %v", event)
	}
	for c, path := range map[*zktest.Client]string{runaway: granted[len(granted)-1], behindWrites: alsoGranted[len(alsoGranted)-1]} {
		modest.Create(path, "", jute.Persistent)
		if event := c.NextEvent(); event.Path != path {
			t.Errorf("got %v, want an event for %s", event, path)
		}
	}

	// Nobody reads the reply to setWatches, so one that does not fit must cost the connection.
	restore := zktest.SetWatches(0, zktest.Watches{Exist: granted[:len(granted)-1]})
	if reply, err := s.Connect().Do(restore); !zktest.IsClosed(err) {
		t.Errorf("restoring as many again got %v, %v; want a close", reply, err)
	}
	runaway.Close()
	zktest.WaitFor(t, "the watches to go", func() bool {
		answer, _ = zktest.FourLetter(s.Addr, "mntr")
		return mntrValue(answer, "zk_watch_count") < len(alsoGranted)
	})
	s.Connect().OK(restore)

	t.Logf("granted %d and %d watches; resident memory peaked at %d MiB", len(granted), len(alsoGranted), s.PeakMemory()>>20)
	if peak := s.PeakMemory(); peak > budget && !cluster.RaceDetector() {
		t.Errorf("resident memory reached %d MiB", peak>>20)
	}
}

// watchUntilRefused sends bursts that start with lead, and returns the paths that c then watches.
func watchUntilRefused(t *testing.T, c *zktest.Client, prefix string, budget int, lead ...zktest.Request) (granted []string) {
	const burst, pathSize = 500, 100
	for refused := false; !refused; {
		if len(granted)*pathSize > budget {
			t.Fatalf("%d watches were granted, and none refused", len(granted))
		}
		requests, paths := lead, make([]string, burst)
		for i := range paths {
			paths[i] = fmt.Sprintf("%s%0*d", prefix, pathSize, len(granted)+i)
			requests = append(requests, zktest.Exists(paths[i], true))
		}
		replies, err := c.DoAll(requests...)
		if err != nil {
			t.Fatal(err)
		}
		for i, reply := range replies[len(lead):] {
			switch reply.Code {
			case jute.NoNode:
				granted = append(granted, paths[i])
			case jute.SystemError:
				refused = true
			default:
				t.Fatalf("got %v", reply)
			}
		}
	}
	return granted
}

func TestARegistryIsChargedOnlyWhatItsSharedWatchesTake(t *testing.T) {
	t.Parallel()
	const sessions, paths = 50, 2000 // With a path each, that many watches would pass the share of this budget.
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: []string{fmt.Sprint("rookery.maxMemoryBytes=", 64<<20), "rookery.reactors=1"}})
	var watchAll []zktest.Request
	for i := range paths {
		watchAll = append(watchAll, zktest.AddWatch(fmt.Sprint("/service-", i), 1))
	}
	for range sessions {
		s.Connect().AllOK(watchAll...)
	}
	answer, _ := zktest.FourLetter(s.Addr, "mntr")
	if used := mntrValue(answer, "zk_rookery_watch_memory_bytes"); used == 0 || used > 16*sessions*paths {
		t.Errorf("%d watches take %d bytes", sessions*paths, used)
	}
}
