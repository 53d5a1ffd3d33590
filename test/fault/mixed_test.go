//go:build linux && interop

package fault

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

func TestHeldConnectionsUnderLoadBesideJava(t *testing.T) { holdUnderLoad(t, cluster.Java) }

func TestHeldWatchesFireOnceForWhatJavaSends(t *testing.T) { holdThroughSyncs(t, cluster.Java) }

func TestHeldConnectionLosesASessionThatMovedToJava(t *testing.T) { holdLostSessions(t, cluster.Java) }

func TestSyncNeedsAQuorumOfJavaFollowers(t *testing.T) {
	t.Parallel()
	workload.SyncNeedsAQuorum(t, cluster.Java)
}

func TestEmptiedMemberWaitsForEveryJavaVoter(t *testing.T) { waitForEveryVoter(t, cluster.Java) }

// Java logs and applies the resumes, and is sent nothing else that it does not know. Only its own clients reconnect.
func TestStepDownsBesideAJavaFollower(t *testing.T) {
	t.Parallel()
	e := cluster.StartLedBy(t, cluster.Config{}, cluster.Rookery, cluster.Java, cluster.Rookery)
	java := e.Servers[0]
	load := workload.Start(t, e.Addrs(), 10*time.Millisecond)
	var clients []*workload.Steady
	for _, s := range e.Servers[1:] {
		clients = append(clients, workload.StartSteady(t, s, fmt.Sprint("/steady", s.ID)))
	}
	for range 2 {
		leader, _ := e.Settle()
		left := leader.Connect()
		zktest.ConnectWith(t, java.Addr, left.Resume()).OK(zktest.SetData("/", nil, jute.AnyVersion))
		left.WantClosed()
		if out, err := leader.Admin("step-down", strconv.Itoa(java.ID)); err == nil {
			t.Errorf("a step-down to Java printed %q", out)
		}
		leader.MustAdmin("step-down")
		for _, c := range clients {
			c.AwaitProgress()
		}
		load.AwaitProgress()
	}
	for _, c := range clients {
		c.Stop()
	}
	load.Stop()
	// Java also reads them from its own log.
	java.Kill()
	java.Start(cluster.Java)
	load.Check(e.Tree())
}
