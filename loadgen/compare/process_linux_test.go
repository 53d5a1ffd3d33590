package compare

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"rookery/internal/testing/fakeserver"
	"rookery/loadgen/internal/host"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

// diskDir stands in for t.TempDir, which is in memory on many systems.
func diskDir(tb testing.TB) string {
	tb.Helper()
	dir, err := os.MkdirTemp("/var/tmp", "bench-test-") //nolint:usetesting // See above.
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := os.Remove(dir); err != nil {
			tb.Errorf("the servers' data is left behind: %v", err)
		}
	})
	return dir
}

// TestMain makes the test binary the canned responder when a comparison starts it as a server.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	config, err := os.ReadFile(os.Args[2])
	if err != nil {
		panic(err)
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%s", regexp.MustCompile(`clientPort=(\d+)`).FindSubmatch(config)[1]))
	if err != nil {
		panic(err)
	}
	fakeserver.Canned(listener)
}

func cannedOptions(tb testing.TB, duration time.Duration, loads ...workloads.Workload) Options {
	tb.Helper()
	self, err := os.Executable()
	if err != nil {
		tb.Fatal(err)
	}
	return Options{Targets: []results.Target{{Name: "canned", Rookery: self}}, Workloads: loads, Repeats: 1, Duration: duration, Threads: 1, Dir: diskDir(tb)}
}

func TestCompareStartsPinsAndRemovesServers(t *testing.T) {
	cores := host.CPUs()
	options := cannedOptions(t, 200*time.Millisecond, workloads.Workload{Name: "read-pipelined", Depth: 64}, workloads.Workload{Name: "tree-memory", Znodes: 1000})
	options.Progress = func(string) {
		if during := host.CPUs(); !slices.Equal(during, cores[min(1, len(cores)-1):]) {
			t.Errorf("the generator ran on cores %v of %v", during, cores)
		}
	}
	comparison, err := Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	reads, memory := comparison.Workloads[0].Figures[0], comparison.Workloads[1].Figures[0]
	if reads.CPUMicrosPerOp <= 0 || reads.RSSBytes < 1<<20 || !loadtest.Near(memory.Value, float64(memory.RSSBytes)/(1<<20)) {
		t.Errorf("want CPU and RSS, got\n%v", comparison)
	}
	if after := host.CPUs(); !slices.Equal(after, cores) {
		t.Errorf("the process is left on cores %v of %v", after, cores)
	}
}

func TestServerThatExitsIsReported(t *testing.T) {
	options := cannedOptions(t, time.Second, workloads.Workload{})
	options.Targets[0].Rookery = "false"
	_, err := Run(t.Context(), options)
	loadtest.WantError(t, err, "has exited")
}

func TestDataInMemoryIsRefused(t *testing.T) {
	options := cannedOptions(t, time.Second, workloads.Workload{})
	options.Dir = "/dev/shm"
	_, err := Run(t.Context(), options)
	loadtest.WantError(t, err, "fsync costs nothing")
}

// BenchmarkCanned pins a responder that does almost nothing to one core, and runs one generator thread on another.
// The two limits are what each side could do with all of its core.
func BenchmarkCanned(b *testing.B) {
	for _, name := range []string{"read-pipelined", "read-sync"} {
		b.Run(name, func(b *testing.B) {
			workload, err := workloads.Load(name)
			if err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				comparison, err := Run(b.Context(), cannedOptions(b, 3*time.Second, workload))
				if err != nil {
					b.Fatal(err)
				}
				side := comparison.Workloads[0].Figures[0]
				b.ReportMetric(1e9/side.Value, "ns/op")
				b.ReportMetric(side.Value, "reads/s")
				b.ReportMetric(side.Value/side.Runs[0].Generator.CPU, "generator-limit/s")
				b.ReportMetric(1e6/side.CPUMicrosPerOp, "responder-limit/s")
			}
		})
	}
}
