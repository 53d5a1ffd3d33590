package faults_test

import (
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/soak"
	"rookery/loadgen"
	"rookery/loadgen/cluster"
	"rookery/loadgen/compare"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/monitor"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
	"rookery/server"
)

// TestMain makes the test binary a server when a cluster starts it as one.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	if _, err := server.Start(server.Options{ConfigFile: os.Args[2], Logger: slog.Default()}); err != nil {
		panic(err)
	}
	select {}
}

// runWithFaults puts every operation on three servers, and verifies it. Each fault lasts half of the time until the next.
func runWithFaults(t *testing.T, target results.Target, faults ...workloads.Fault) *results.Run {
	t.Helper()
	dir, err := os.MkdirTemp("/var/tmp", "bench-test-") //nolint:usetesting // t.TempDir is in memory on many systems, which a cluster refuses.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	servers, stop, err := compare.StartServers(t.Context(), target, cluster.Config{Size: 3, Dir: dir, Settings: []string{"extendedTypesEnabled=true"},
		Relayed: slices.ContainsFunc(faults, func(f workloads.Fault) bool { return f.Do == workloads.CutOff })})
	if err != nil {
		t.Fatal(err)
	}
	defer stop() //nolint:errcheck // The directory is removed anyway.
	w, injector := loadtest.Parse(t, loadtest.Everything), servers.Injector()
	apart := workloads.Duration(soak.Size(1500*time.Millisecond, 10*time.Second))
	for i, fault := range faults {
		fault.At, fault.For = apart/4+apart*workloads.Duration(i), apart/2
		w.Faults = append(w.Faults, fault)
	}
	w.Rate = 100
	result := loadtest.MustRun(t, loadgen.Options{
		Servers: strings.Join(servers.Addresses, ","), Workload: w, Duration: time.Duration(apart) * time.Duration(len(faults)), FinalWait: 5 * time.Minute,
		Faults: injector, Verify: true, Monitor: &monitor.Options{Interval: time.Second, Usage: injector.Usage},
	})
	if v := result.Verification; len(v.Problems) > 0 || v.Acknowledged == 0 || v.Servers != 3 || result.Stranded > 0 || servers.Crashed() != nil {
		t.Errorf("want a verified run, got %v and\n%v", servers.Crashed(), result)
	}
	for i, fault := range result.Faults {
		// On a slow machine the run can end before a later fault has a leader to harm.
		if fault.Error != "" && (i == 0 || !strings.Contains(fault.Error, "in time")) {
			t.Errorf("%v: %s", fault, fault.Error)
		}
	}
	return result
}

func verifyThroughLeaderKills(t *testing.T, target results.Target) {
	t.Helper()
	kill := workloads.Fault{Do: workloads.Kill, Member: workloads.Leader}
	result := runWithFaults(t, target, slices.Repeat([]workloads.Fault{kill}, soak.Size(2, 6))...)
	if result.Reconnects == 0 || !slices.ContainsFunc(result.Faults, func(f results.Fault) bool { return f.RecoveryMillis > 0 }) {
		t.Errorf("the kills do not show in\n%v", result)
	}
	loadtest.WantShown(t, result, "kill leader", "recovered after", "is linearizable", "cores")
	t.Log(result.Verification.Sentences())
}

func TestVerifyThroughLeaderKills(t *testing.T) {
	t.Parallel()
	verifyThroughLeaderKills(t, results.Target{Rookery: os.Args[0]})
}

func TestOtherFaults(t *testing.T) {
	t.Parallel()
	result := runWithFaults(t, results.Target{Rookery: os.Args[0]},
		workloads.Fault{Do: workloads.CutOff, Member: "1"}, workloads.Fault{Do: workloads.Freeze, Member: "2"}, workloads.Fault{Do: workloads.Restart, Member: "3"})
	for i, fault := range result.Faults {
		// On a slow machine a fault can come so late that it has no time of its own.
		until := min(fault.Until, result.Settings.DurationSeconds)
		if i+1 < len(result.Faults) {
			until = min(until, result.Faults[i+1].At)
		}
		if fault.OutageMillis == 0 && fault.Error == "" && until-fault.At > 0.5 {
			t.Errorf("no session noticed %v in\n%v", fault, result)
		}
	}
}
