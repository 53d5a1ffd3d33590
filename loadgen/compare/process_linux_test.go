package compare

import (
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"rookery/internal/testing/fakeserver"
	"rookery/loadgen/fleet"
	"rookery/loadgen/internal/host"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
	"rookery/server"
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

// realServerVariable makes the test binary a real server, and not the canned responder.
const realServerVariable = "COMPARE_TEST_REAL_SERVER"

// TestMain makes the test binary a server or a generator when a comparison starts it as one.
func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] == "generate" {
		if err := fleet.Work(context.Background(), os.Stdin, os.Stdout, fleet.Local{}); err != nil {
			panic(err)
		}
		return
	}
	if len(os.Args) != 3 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	if os.Getenv(realServerVariable) != "" {
		if _, err := server.Start(server.Options{ConfigFile: os.Args[2]}); err != nil {
			panic(err)
		}
		select {}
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

// figuresOf returns a single target's figures by their measure.
func figuresOf(compared results.ComparedWorkload) map[string]float64 {
	figures := map[string]float64{}
	for _, figure := range compared.AllFigures() {
		figures[figure.Measure] = figure.Figures[0].Value
	}
	return figures
}

func TestDisturbanceTellsTheLeadersSessionsApart(t *testing.T) {
	t.Setenv(realServerVariable, "1")
	options := cannedOptions(t, 10*time.Millisecond, workloads.Workload{Name: "disturbance", Sessions: 6, Znodes: 1, Rate: 120})
	comparison, err := Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	got := figuresOf(comparison.Workloads[0])
	// Every member restarts, so each session moves at least once.
	if got["kill, leader's sessions: reconnects"] < 2 || got["rolling restart: reconnects"] < 6 || got["rolling restart: expiries"] != 0 ||
		got["longest wait"] < got["kill, leader's sessions: longest wait"] || got["kill, other sessions: longest wait"] == 0 {
		t.Errorf("got\n%v", comparison)
	}
	loadtest.WantShown(t, comparison, "rolling restart: errors")
}

func TestALightClientIsMeasuredBesideEachNeighbour(t *testing.T) {
	t.Setenv(realServerVariable, "1")
	defer func(all []neighbour) { neighbours = all }(neighbours)
	neighbours = []neighbour{{name: "writes", load: workloads.Workload{Sessions: 1, Znodes: 1, Rate: 200, Mix: loadtest.Weights{"set": 1}}, slowWatcher: true}}
	options := cannedOptions(t, 200*time.Millisecond, workloads.Workload{Name: "neighbour", Sessions: 1, Depth: 512, Znodes: 1, Rate: 500, Mix: loadtest.Weights{"get": 1, "set": 1}})
	options.Unpinned, options.GeneratorCommand = true, []string{options.Targets[0].Rookery, "generate"}
	comparison, err := Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	got := figuresOf(comparison.Workloads[0])
	if got["calm: read p99"] == 0 || got["worst p99"] != max(got["beside writes: read p99"], got["beside writes: write p99"]) || got["beside writes: the neighbour's rate"] == 0 {
		t.Errorf("got\n%v", comparison)
	}
}

func TestAShapeIsComparedByItsWaitsAndItsCost(t *testing.T) {
	t.Setenv(realServerVariable, "1")
	shape, err := Load("config-push:100")
	if err != nil {
		t.Fatal(err)
	}
	shape[0].Targets = workloads.Targets{"max": "1ns"} // A comparison has no use for it.
	comparison, err := Run(t.Context(), cannedOptions(t, 300*time.Millisecond, shape...))
	if err != nil {
		t.Fatal(err)
	}
	got, run := figuresOf(comparison.Workloads[0]), comparison.Workloads[0].Figures[0].Runs[0]
	if got["p99"] < min(got["p99 of operations"], got["p99 of event delay"]) || got["p99 of event delay"] == 0 || got["servers' CPU"] == 0 || len(run.PerServer) != 3 {
		t.Errorf("got\n%v", comparison)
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
