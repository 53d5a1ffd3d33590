//go:build linux && interop

package differential

import (
	"slices"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func TestGroupsAndWeightsMakeJavasQuorums(t *testing.T) {
	t.Parallel()
	config := cluster.Config{Settings: []string{"group.1=1:2:3", "group.2=4", "group.3=5", "weight.1=3", "weight.2=2"}}
	// Server 5 is never stopped and every election needs it, so it always leads. If it
	// steps down, it has judged the quorum lost: it is not merely between terms.
	stages := []struct {
		name    string
		running []int
		quorum  bool
	}{
		{"two groups, with a minority of the servers", []int{4, 5}, true},
		{"most of a group's weight, and another group", []int{1, 3, 5}, true},
		{"exactly half of a group's weight", []int{1, 5}, false},
		{"most of the servers, with too little weight", []int{2, 3, 5}, false},
		{"the second group back", []int{2, 3, 4, 5}, true},
	}
	compareTranscripts(t, func(t *testing.T, kind cluster.Kind, seen *transcript) {
		e := cluster.NewPeers(t, 5, 0, config)
		seen.namePorts(e.Servers...)
		leader := e.Servers[4]
		var running []int
		for _, stage := range stages {
			t.Log(stage.name)
			for _, id := range stage.running {
				if !slices.Contains(running, id) {
					e.Servers[id-1].Start(kind)
				}
			}
			if elected, _ := e.Settle(); elected != leader {
				t.Fatalf("%v took the lead", elected)
			}
			for _, id := range running {
				if !slices.Contains(stage.running, id) {
					e.Servers[id-1].Kill()
				}
			}
			running = stage.running
			for _, id := range running {
				s := e.Servers[id-1]
				if !stage.quorum {
					zktest.WaitFor(t, s.String()+" to stop serving", func() bool { return s.Status().Mode == "" })
					continue
				}
				c := s.Connect()
				seen.add("%s: server %d creates %s and serves\n%s", stage.name, id, c.Create("/write", "", jute.PersistentSequential), c.Get(cluster.ConfigPath))
			}
		}
	})
}
