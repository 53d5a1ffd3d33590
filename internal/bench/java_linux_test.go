//go:build interop

package bench

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"rookery/internal/bench/cluster"
	"rookery/internal/bench/host"
	"rookery/internal/bench/wire"
)

var java = Target{Name: "java", JavaClasspath: "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar:/usr/share/java/netty-codec.jar"}

func counter(t *testing.T, server, name string) int64 {
	t.Helper()
	answer, err := wire.Ask(t.Context(), server, "mntr")
	match := regexp.MustCompile(`(?m)^zk_` + name + `\t(\d+)$`).FindStringSubmatch(answer)
	if match == nil {
		t.Fatalf("mntr has no %s: %v", name, err)
	}
	value, _ := strconv.ParseInt(match[1], 10, 64) // It is all digits.
	return value
}

func TestAgainstJava(t *testing.T) {
	command := (&entrant{Target: java, executable: "java"}).command(setup{})
	servers, err := cluster.Start(t.Context(), cluster.Config{Command: command, Size: 1, Dir: diskDir(t), CPUs: host.CPUs()})
	if err != nil {
		t.Fatal(err)
	}
	defer servers.Close()
	address := servers.Addresses[0]
	znodes := counter(t, address, "znode_count")

	t.Run("counts agree with mntr", func(t *testing.T) {
		for _, rate := range []float64{0, 1000} {
			r, err := newRunner(Options{
				Servers: address, Duration: time.Second, Access: Access{Digest: "bench:secret"},
				Workload: Workload{Sessions: 8, Depth: 128, Rate: rate, Mix: everyOperation, Znodes: 250, Watch: true},
			})
			if err != nil {
				t.Fatal(err)
			}
			var before, received int64
			r.Progress = func(p Progress) {
				if p.Phase == "warming up" {
					before = counter(t, address, "packets_received")
				} else if strings.HasPrefix(p.Phase, "removing") {
					// The server also counts eight closeSession requests and this mntr.
					received = counter(t, address, "packets_received") - before - 8 - 1
				}
			}
			result, err := r.run(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if result.Ops != received || result.Errors != 0 || (rate > 0 && result.Ops != 1000) {
				t.Errorf("at rate %v the server received %d requests, and the result is\n%v", rate, received, result)
			}
		}
	})
	for _, tt := range scenarios {
		t.Run(tt.measured, func(t *testing.T) {
			result := mustRun(t, Options{Servers: address, Duration: time.Second, Workload: tt.workload})
			if result.PerOperation[tt.measured].Ops == 0 || result.Errors > 0 {
				t.Errorf("got\n%v", result)
			}
		})
	}
	if left, sessions := counter(t, address, "znode_count")-znodes, counter(t, address, "global_sessions"); left != 0 || sessions != 0 {
		t.Errorf("%d znodes and %d sessions are left", left, sessions)
	}
}

func TestCompareKillsRestartsAndSecuresJava(t *testing.T) {
	comparison, err := Compare(t.Context(), CompareOptions{
		Targets: []Target{java}, Repeats: 1, Duration: time.Second, Dir: diskDir(t), Unpinned: true,
		Workloads: []Workload{{Name: "restart", Znodes: 500}, {Name: "failover", Znodes: 500}, {Name: "tls-read", Znodes: 500, Sessions: 2}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, contest := range comparison.Contests {
		if side := contest.Sides[0]; !(side.Value > 0) || contest.Unit != unitTime && !side.Runs[0].Settings.TLS {
			t.Errorf("want a time, or a rate over TLS, for %s, got\n%v", contest.Workload.Name, comparison)
		}
	}
}
