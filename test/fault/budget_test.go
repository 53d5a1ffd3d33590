//go:build linux

package fault

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// ROOKERY_TEST_BUDGET_MIB=512 runs this at the size of a small container.
func TestEndlessCreatesStayWithinTheMemoryBudget(t *testing.T) {
	t.Parallel()
	mebibytes, err := strconv.Atoi(cmp.Or(os.Getenv("ROOKERY_TEST_BUDGET_MIB"), "96"))
	if err != nil {
		t.Fatal(err)
	}
	budget := mebibytes << 20
	for _, size := range []int{10, 500_000} {
		t.Run(fmt.Sprint(size, " bytes each"), func(t *testing.T) {
			t.Parallel()
			s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: []string{fmt.Sprint("rookery.maxMemoryBytes=", budget)}})
			withinBudget := func(when string) {
				t.Helper()
				t.Logf("%s, resident memory has peaked at %d MiB of %d", when, s.PeakMemory()>>20, mebibytes)
				if s.PeakMemory() > budget && !cluster.RaceDetector() {
					t.Fatal("that is past the budget")
				}
			}
			c, value, window := s.Connect(), make([]byte, size), min(4000, 2<<20/size)
			create := zktest.Create("/n", value, jute.PersistentSequential)
			var paths []string
			for refused := false; !refused; {
				replies, err := c.DoAll(slices.Repeat([]zktest.Request{create}, window)...)
				if err != nil || s.PeakMemory() > 2*budget && !cluster.RaceDetector() {
					t.Fatalf("after %d znodes and no refusal: %v, with %d MiB resident", len(paths), err, s.PeakMemory()>>20)
				}
				for _, reply := range replies {
					if reply.Code == jute.OK {
						paths = append(paths, reply.Path)
					} else if reply.Code != jute.SystemError {
						t.Fatalf("a create got %v", reply.Code)
					}
					refused = refused || reply.Code == jute.SystemError
				}
			}
			withinBudget(fmt.Sprint("with ", len(paths), " znodes"))

			for some := range slices.Chunk(paths, window) {
				var rewrites []zktest.Request
				for _, path := range some {
					rewrites = append(rewrites, zktest.SetData(path, value, jute.AnyVersion))
				}
				c.AllOK(rewrites...)
			}
			withinBudget("with each one rewritten")

			s.Kill()
			s.Start(cluster.Rookery)
			s.AwaitServing()
			operator := s.Connect()
			operator.Want(jute.SystemError, create)
			operator.OK(zktest.Delete(paths[len(paths)-1], jute.AnyVersion))
			operator.OK(create)
			withinBudget("after a restart")
		})
	}
}

// What waits for a frozen follower may grow to more than this whole budget before the follower is dropped.
func TestAFrozenFollowerDoesNotTakeItsLeaderPastTheBudget(t *testing.T) {
	t.Parallel()
	const budget = 128 << 20
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{Settings: []string{fmt.Sprint("rookery.maxMemoryBytes=", budget)}})
	leader, followers := e.Settle()
	c, rewrite := leader.Connect(), zktest.SetData("/n", make([]byte, 500_000), jute.AnyVersion)
	c.Create("/n", "", jute.Persistent)
	followers[0].Pause()
	for written := 0; written < budget && c.Call(rewrite).Code == jute.OK; {
		written += len(rewrite.Body)
	}
	t.Logf("resident memory has peaked at %d MiB", leader.PeakMemory()>>20)
	if leader.PeakMemory() > budget && !cluster.RaceDetector() {
		t.Error("that is past the budget")
	}
	followers[0].Continue()
	zktest.WaitFor(t, "writes to be taken again", func() bool { return c.Call(rewrite).Code == jute.OK })
}
