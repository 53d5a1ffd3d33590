//go:build linux

package fault

import (
	"testing"

	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

func TestFollowersServeObservers(t *testing.T) {
	t.Parallel()
	workload.ObserverMasters(t, cluster.Rookery, cluster.Rookery)
}
