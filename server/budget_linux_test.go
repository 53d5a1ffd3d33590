package server

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"rookery/internal/config"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

const leastBudget = 64 << 20

// fill creates /n0000000000 and so on, first large and then empty, until not even an empty one fits.
func fill(t *testing.T, c *zktest.Client) {
	t.Helper()
	for _, step := range []struct{ count, size int }{{200, 60_000}, {1000, 0}} {
		codes := tally(t, c, slices.Repeat([]zktest.Request{zktest.Create("/n", make([]byte, step.size), jute.PersistentSequential)}, step.count))
		if codes[jute.SystemError] == 0 || codes[jute.OK]+codes[jute.SystemError] != step.count {
			t.Fatalf("%d creates of %d bytes got %v", step.count, step.size, codes)
		}
	}
}

func TestAFullServerRefusesOnlyWhatGrows(t *testing.T) {
	f := startWith(t, settings{"rookery.maxMemoryBytes": strconv.Itoa(leastBudget)})
	c, large := f.connect(), make([]byte, 60_000)
	name := func(i int) string { return fmt.Sprintf("/n%010d", i) }
	f.waitForMetric("rookery_memory_full", 0)
	fill(t, c)
	f.waitForMetric("rookery_memory_full", 1)
	if used, _ := strconv.ParseFloat(f.metric("rookery_memory_used_bytes"), 64); used > leastBudget || used < leastBudget*0.99 {
		t.Errorf("pipelined creates used %v bytes of %d", used, leastBudget)
	}

	newACL := append(slices.Clone(zktest.OpenACL), jute.ACL{Perms: jute.PermRead, Scheme: "digest", ID: "ann:x"})
	c.Want(jute.SystemError, zktest.Create("/an-ephemeral", nil, jute.Ephemeral))
	c.Want(jute.SystemError, zktest.SetData(name(0), make([]byte, 70_000), -1))
	c.Want(jute.SystemError, zktest.SetACL(name(0), newACL, -1))
	c.Want(jute.SystemError, zktest.Multi(zktest.Delete(name(0), -1), zktest.Create("/a", large, 0), zktest.Create("/b", large, 0)))
	c.Want(jute.NodeExists, zktest.Create(name(0), nil, jute.Persistent))
	if count := strings.Count(f.log.String(), "the memory budget is used up"); count == 0 || count > 20 {
		t.Errorf("hundreds of refusals were logged %d times", count)
	}

	operator := f.connect()
	operator.AllOK(zktest.Ping(), zktest.GetData(name(0), false), zktest.SetData(name(0), large, -1), zktest.SetACL(name(0), zktest.OpenACL, -1),
		zktest.Multi(zktest.Delete(name(0), -1), zktest.Create("/a", large, jute.Persistent)),
		zktest.Delete(name(1), -1), zktest.Create("/b", large, jute.Persistent),
		zktest.SetData(name(2), nil, -1), zktest.Delete(name(3), -1), zktest.CloseSession())
	f.waitForMetric("rookery_memory_full", 0)
}

func TestTheLeaderAloneRefusesAndSyncAndReplayNeverDo(t *testing.T) {
	e := startEnsemble(t, settings{"rookery.maxMemoryBytes": strconv.Itoa(leastBudget + 3<<20)}, func(c *config.Config) {
		if c.ServerID == 4 { // The observer has less room than the leader fills.
			c.Limits.MaxMemoryBytes = leastBudget
		}
	})
	restart := e.cutPower(1, e.members[3])
	c := e.inMode("follower").connect()
	fill(t, c)
	want := c.OK(zktest.GetAllChildrenNumber("/")).Count
	for range 2 {
		restart()
		observer := e.inMode("observer")
		observer.waitForMetric("rookery_memory_full", 1)
		if got := observer.connect().OK(zktest.GetAllChildrenNumber("/")).Count; got != want {
			t.Fatalf("the observer has %d znodes, want %d", got, want)
		}
		restart = e.cutPower(1, observer)
	}
}
