//go:build linux && interop

package fault

import (
	"testing"

	"rookery/test/internal/cluster"
)

func TestHeldConnectionsUnderLoadBesideJava(t *testing.T) { holdUnderLoad(t, cluster.Java) }

func TestHeldWatchesFireOnceForWhatJavaSends(t *testing.T) { holdThroughSyncs(t, cluster.Java) }

func TestHeldConnectionLosesASessionThatMovedToJava(t *testing.T) { holdLostSessions(t, cluster.Java) }
