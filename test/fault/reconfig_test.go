//go:build linux

package fault

import (
	"testing"

	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

func TestEnsembleGrowsAndShrinksUnderLoad(t *testing.T) {
	t.Parallel()
	workload.GrowAndShrink(t, cluster.Rookery, cluster.Rookery)
}

func TestRolesPortsAndWeightsChangeUnderLoad(t *testing.T) {
	t.Parallel()
	workload.ChangeRolesAndPorts(t, cluster.Rookery, cluster.Rookery)
}

func TestQuorumIsMostOfTheGroups(t *testing.T) {
	t.Parallel()
	workload.GroupsDecide(t, cluster.Rookery)
}
