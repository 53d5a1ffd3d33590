package bench

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"time"

	"rookery/internal/bench/fake"
	"rookery/internal/bench/host"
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
	fake.Canned(listener)
}

func cannedOptions(tb testing.TB, duration time.Duration, workloads ...Workload) CompareOptions {
	tb.Helper()
	self, err := os.Executable()
	if err != nil {
		tb.Fatal(err)
	}
	return CompareOptions{Targets: []Target{{Name: "canned", Rookery: self}}, Workloads: workloads, Repeats: 1, Duration: duration, Threads: 1, Dir: diskDir(tb)}
}

func TestCompareStartsPinsAndRemovesServers(t *testing.T) {
	cores := host.CPUs()
	options := cannedOptions(t, 200*time.Millisecond, Workload{Name: "read-pipelined", Depth: 64}, Workload{Name: "tree-memory", Znodes: 1000})
	options.Progress = func(string) {
		if during := host.CPUs(); !slices.Equal(during, cores[min(1, len(cores)-1):]) {
			t.Errorf("the generator ran on cores %v of %v", during, cores)
		}
	}
	comparison, err := Compare(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	reads, memory := comparison.Contests[0].Sides[0], comparison.Contests[1].Sides[0]
	if reads.CPUMicrosPerOp <= 0 || reads.RSSBytes < 1<<20 || !near(memory.Value, float64(memory.RSSBytes)/(1<<20)) {
		t.Errorf("want CPU and RSS, got\n%v", comparison)
	}
	if after := host.CPUs(); !slices.Equal(after, cores) {
		t.Errorf("the process is left on cores %v of %v", after, cores)
	}
}

func TestServerThatExitsIsReported(t *testing.T) {
	options := cannedOptions(t, time.Second, Workload{})
	options.Targets[0].Rookery = "false"
	_, err := Compare(t.Context(), options)
	wantError(t, err, "has exited")
}

func TestDataInMemoryIsRefused(t *testing.T) {
	options := cannedOptions(t, time.Second, Workload{})
	options.Dir = "/dev/shm"
	_, err := Compare(t.Context(), options)
	wantError(t, err, "fsync costs nothing")
}

func TestSourceAddressesAreUsedInTurn(t *testing.T) {
	server, address := startFake(t, fake.Options{})
	options := quick(address)
	options.Sources = []net.IP{net.IPv4(127, 0, 0, 2), net.IPv4(127, 0, 0, 3)}
	mustRun(t, options)
	if got := server.State().Sources; !slices.Equal(got, []string{"127.0.0.2", "127.0.0.3"}) {
		t.Errorf("connections came from %q", got)
	}
}

func TestRequestsDoNotAllocate(t *testing.T) {
	listener := listen(t)
	go fake.Canned(listener)
	r, err := newRunner(Options{Servers: listener.Addr().String(), Duration: 500 * time.Millisecond, Threads: 1, Workload: Workload{Sessions: 4, Depth: 256, Rate: 100_000}})
	if err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	r.atEdge = func() { before = after; runtime.ReadMemStats(&after) }
	result, err := r.run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if allocations := int64(after.Mallocs - before.Mallocs); allocations > result.Ops/50 {
		t.Errorf("%d allocations for %d reads", allocations, result.Ops)
	}
}

// BenchmarkCanned pins a responder that does almost nothing to one core, and runs one generator thread on another.
// The two limits are what each side could do with all of its core.
func BenchmarkCanned(b *testing.B) {
	for _, name := range []string{"read-pipelined", "read-sync"} {
		b.Run(name, func(b *testing.B) {
			workload, err := LoadWorkload(name)
			if err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				comparison, err := Compare(b.Context(), cannedOptions(b, 3*time.Second, workload))
				if err != nil {
					b.Fatal(err)
				}
				side := comparison.Contests[0].Sides[0]
				b.ReportMetric(1e9/side.Value, "ns/op")
				b.ReportMetric(side.Value, "reads/s")
				b.ReportMetric(side.Value/side.Runs[0].Generator.CPU, "generator-limit/s")
				b.ReportMetric(1e6/side.CPUMicrosPerOp, "responder-limit/s")
			}
		})
	}
}
