//go:build linux && interop

package interop

import (
	"testing"

	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

func withEachKindLeading(t *testing.T, run func(t *testing.T, leads, other cluster.Kind)) {
	t.Parallel()
	for i, leads := range kinds {
		t.Run(string(leads)+" leads", func(t *testing.T) {
			t.Parallel()
			run(t, leads, kinds[1-i])
		})
	}
}

func TestMixedEnsembleGrowsAndShrinks(t *testing.T) { withEachKindLeading(t, workload.GrowAndShrink) }

func TestMixedEnsembleChangesRolesPortsAndWeights(t *testing.T) {
	withEachKindLeading(t, workload.ChangeRolesAndPorts)
}

func TestMixedEnsembleAgreesOnGroups(t *testing.T) {
	t.Parallel()
	workload.GroupsDecide(t, cluster.Java, cluster.Rookery)
}
