//go:build interop && linux

package learn_test

import (
	"os"
	"path/filepath"
	"testing"

	"rookery/internal/testing/soak"
	"rookery/loadgen/cluster"
	"rookery/loadgen/compare"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

func TestShapesAreLearnedFromJava(t *testing.T) {
	dir, err := os.MkdirTemp("/var/tmp", "bench-test-") //nolint:usetesting // t.TempDir is in memory on many systems, which a cluster refuses.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	java := results.Target{JavaClasspath: "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar"}
	servers, stop, err := compare.StartServers(t.Context(), java, cluster.Config{Size: 1, Dir: dir, Settings: []string{"forceSync=" + soak.Size("no", "yes")}})
	if err != nil {
		t.Fatal(err)
	}
	defer stop() //nolint:errcheck // The directory is removed anyway.
	for _, shape := range workloads.Shapes()[:soak.Size(2, len(workloads.Shapes()))] {
		t.Run(shape.Name, func(t *testing.T) { learnLive(t, servers.Addresses[0], shape) })
	}
	t.Run("data files", func(t *testing.T) {
		learnFiles(t, servers.Addresses[0], filepath.Join(servers.Dir(0), "data"), workloads.Shapes()[1])
	})
}
