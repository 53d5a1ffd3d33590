//go:build interop && linux

package compare

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"rookery/loadgen"
	"rookery/loadgen/cluster"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

var java = results.Target{Name: "java", JavaClasspath: "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar:/usr/share/java/netty-codec.jar"}

func counter(t *testing.T, servers *cluster.Cluster, name string) int64 {
	t.Helper()
	answer, err := servers.Ask(t.Context(), 0, "mntr")
	match := regexp.MustCompile(`(?m)^zk_` + name + `\t(\d+)$`).FindStringSubmatch(answer)
	if match == nil {
		t.Fatalf("mntr has no %s: %v", name, err)
	}
	value, _ := strconv.ParseInt(match[1], 10, 64) // It is all digits.
	return value
}

func TestAgainstJava(t *testing.T) {
	command := (&runningTarget{Target: java, executable: "java"}).command(setup{})
	servers, err := cluster.Start(t.Context(), cluster.Config{Command: command, Size: 1, Dir: diskDir(t)})
	if err != nil {
		t.Fatal(err)
	}
	defer servers.Close()
	address := servers.Addresses[0]
	znodes := counter(t, servers, "znode_count")

	t.Run("counts agree with mntr", func(t *testing.T) {
		for _, rate := range []float64{0, 1000} {
			options := loadgen.Options{
				Servers: address, Duration: time.Second, Access: loadgen.Access{Digest: "bench:secret"},
				Workload: workloads.Workload{Sessions: 8, Depth: 128, Rate: rate, Mix: loadtest.EveryOperation, Znodes: 250, Watch: true},
			}
			var before, received int64
			options.Progress = func(p loadgen.Progress) {
				if p.Phase == "warming up" {
					before = counter(t, servers, "packets_received")
				} else if strings.HasPrefix(p.Phase, "removing") {
					// The server also counts eight closeSession requests and this mntr.
					received = counter(t, servers, "packets_received") - before - 8 - 1
				}
			}
			result, err := loadgen.Run(t.Context(), options)
			if err != nil {
				t.Fatal(err)
			}
			if result.Ops != received || result.Errors != 0 || (rate > 0 && result.Ops != 1000) {
				t.Errorf("at rate %v the server received %d requests, and the result is\n%v", rate, received, result)
			}
		}
	})
	for _, tt := range loadtest.Scenarios {
		t.Run(tt.Measured, func(t *testing.T) {
			result := loadtest.MustRun(t, loadgen.Options{Servers: address, Duration: time.Second, Workload: tt.Workload})
			if result.PerOperation[tt.Measured].Ops == 0 || result.Errors > 0 {
				t.Errorf("got\n%v", result)
			}
		})
	}
	if left, sessions := counter(t, servers, "znode_count")-znodes, counter(t, servers, "global_sessions"); left != 0 || sessions != 0 {
		t.Errorf("%d znodes and %d sessions are left", left, sessions)
	}
}

func TestCompareKillsRestartsAndSecuresJava(t *testing.T) {
	comparison, err := Run(t.Context(), Options{
		Targets: []results.Target{java}, Repeats: 1, Duration: time.Second, Dir: diskDir(t), Unpinned: true,
		Workloads: []workloads.Workload{{Name: "shared-watches", Sessions: 50, Znodes: 1000}, {Name: "restart", Znodes: 500}, {Name: "failover", Znodes: 500}, {Name: "tls-read", Znodes: 500, Sessions: 2}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, compared := range comparison.Workloads {
		if side := compared.Figures[0]; !(side.Value > 0) || compared.Unit == format.UnitRate && !side.Runs[0].Settings.TLS {
			t.Errorf("want a figure, and a rate over TLS, for %s, got\n%v", compared.Workload.Name, comparison)
		}
	}
}
