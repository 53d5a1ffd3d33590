//go:build linux && interop

package fault

import (
	"testing"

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
