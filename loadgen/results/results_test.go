package results_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/report"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

func TestClosedLoopWarnsOfAWaitThatItsPercentilesHide(t *testing.T) {
	run := loadtest.Steady("a", 100, time.Millisecond)
	run.Latency.Max = 3e6
	run.SetWarnings()
	loadtest.WantShown(t, run, "the percentiles hide a wait of 3,000 ms")
}

func TestComparisonShowsTheTroubleOfEveryRepeat(t *testing.T) {
	var runs []*results.Run
	for _, cpu := range []float64{0.95, 0.96, 0} {
		run := loadtest.Steady("a", 100, time.Millisecond)
		run.Generator.CPU = cpu
		if cpu == 0 {
			run.Reconnects, run.PerServer = 2, []results.Server{{Address: "zk:1", Sessions: 1, LongestStallMillis: 900}, {Address: "zk:2", Sessions: 1, LongestStallMillis: 800}}
		}
		run.SetWarnings()
		runs = append(runs, run)
	}
	comparison := &results.Comparison{Targets: []results.Target{{Name: "a"}, {Name: "b"}}, Workloads: []results.ComparedWorkload{
		{Figures: []results.TargetFigures{{Runs: runs}, {Runs: runs[:0], Ratio: 2}}}, {Workload: workloads.Workload{Name: "write"}, Error: "on b"},
	}}
	loadtest.WantShown(t, comparison, "Lost connections: 2", "zk:1 left a session", "zk:2 left a session")
	if count := strings.Count(comparison.String(), "% busy"); count != 1 {
		t.Errorf("the generator's limit is named %d times in\n%v", count, comparison)
	}
	var chart strings.Builder
	if err := (&report.Report{Comparisons: []*results.Comparison{comparison}}).WriteChart(&chart, "ratios"); err != nil || !strings.Contains(chart.String(), ">failed<") {
		t.Errorf("the chart leaves out the workload that failed: %v", err)
	}
}

func TestMergeKeepsTheTroubleOfEachGenerator(t *testing.T) {
	whole, short := loadtest.Steady("a", 1000, time.Millisecond), loadtest.Steady("b", 10, time.Millisecond)
	whole.Settings.Servers, short.Settings.Servers = "zk:1", "zk:1,zk:2"
	whole.PerServer = []results.Server{{Address: "zk:1", SessionsPlanned: 1000, Sessions: 1000, Summary: whole.Summary}}
	short.PerServer = []results.Server{
		{Address: "zk:1", SessionsPlanned: 5, Sessions: 9, Summary: short.Summary, LongestStallMillis: 700},
		{Address: "zk:2", SessionsPlanned: 5, Sessions: 1, Summary: loadtest.Steady("b", 0, 0).Summary, Refusal: "full"},
	}
	short.Seconds, short.OpsPerSec, short.Unanswered, short.Stranded = 0.1, 200, 4, 3
	short.Generator.LateSends, short.Generator.Limited = 5, true
	merged, err := results.Merge([]*results.Run{whole, short})
	if err != nil {
		t.Fatal(err)
	}
	if merged.Ops != 2016 || merged.Unanswered != 4 || merged.OpsPerSec != 1008 || merged.PerServer[0].Sessions != 1009 || merged.PerServer[0].Ops != 2020 {
		t.Errorf("got\n%v", merged)
	}
	loadtest.WantShown(t, merged, "zk:1 and zk:1,zk:2", "zk:1 left a session", "zk:2 began with only 1 of its 5 sessions: full", "one of the generators was the limit")
	loadtest.WantError(t, merged.Failure(), "3 sessions still waiting")
}

func TestMergeAddsHistogramsAndNotPercentiles(t *testing.T) {
	merged, err := results.Merge([]*results.Run{loadtest.Steady("a", 980, time.Millisecond), loadtest.Steady("b", 20, time.Second)})
	if err != nil {
		t.Fatal(err)
	}
	for name, s := range map[string]results.Summary{"total": merged.Summary, "get": merged.PerOperation["get"], "last second": merged.PerSecond[1]} {
		if s.OpsPerSec != 1000 || !loadtest.Near(s.Latency.P50, 1e3) || !loadtest.Near(s.Latency.P99, 1e6) {
			t.Errorf("%s: %v", name, s)
		}
	}
	if merged.Ops != 2000 || merged.Errors != 4 || merged.ErrorsByCode["NoNode"] != 4 ||
		merged.Settings.Workload.Sessions != 1000 || merged.Generator.Count != 2 || merged.Machine.Host != "a, b" {
		t.Errorf("merged = %#v", merged)
	}
}

func TestMergeRefusesRunsThatDoNotAddUp(t *testing.T) {
	for want, change := range map[string]func(*results.Run){
		"is result 1 again": func(r *results.Run) { r.Machine.Host = "a" },
		"--start-at":        func(r *results.Run) { r.Start = r.Start.Add(time.Second) },
		"another duration":  func(r *results.Run) { r.Settings.DurationSeconds++ },
		"another workload":  func(r *results.Run) { r.Settings.Workload.ValueBytes++ },
		"on TLS":            func(r *results.Run) { r.Settings.TLS = true },
		"damaged":           func(r *results.Run) { r.Histogram = "AAAA" },
	} {
		other := loadtest.Steady("b", 5, time.Millisecond)
		change(other)
		_, err := results.Merge([]*results.Run{loadtest.Steady("a", 5, time.Millisecond), other})
		loadtest.WantError(t, err, want)
	}
}

func TestIntervalLogReadsBack(t *testing.T) {
	result := loadtest.Steady("a", 7, time.Millisecond)
	var log bytes.Buffer
	if err := result.WriteIntervalLog(&log); err != nil {
		t.Fatal(err)
	}
	reader := hdrhistogram.NewHistogramLogReader(&log)
	for second := range int64(2) {
		h, err := reader.NextIntervalHistogram()
		if err != nil || h == nil {
			t.Fatalf("second %d: %v", second, err)
		}
		if start := result.Start.UnixMilli() + 1000*second; h.TotalCount() != 7 || !loadtest.Near(float64(h.Max()), 1e6) || h.StartTimeMs() != start || h.EndTimeMs() != start+1000 {
			t.Errorf("second %d: %d values up to %d, from %d to %d", second, h.TotalCount(), h.Max(), h.StartTimeMs(), h.EndTimeMs())
		}
	}
}

func TestGeneratorLimitIsReported(t *testing.T) {
	for _, tt := range []struct {
		generator results.Generator
		want      bool
	}{{results.Generator{CPU: 0.89, LateSends: 10}, false}, {results.Generator{CPU: 0.91}, true}, {results.Generator{LateSends: 11}, true}} {
		result := results.Run{Summary: results.Summary{Ops: 1000}, Generator: tt.generator}
		result.SetWarnings()
		if result.Generator.Limited != tt.want || strings.Contains(result.String(), "was the limit") != tt.want {
			t.Errorf("%+v: limited = %v with warnings %q", tt.generator, result.Generator.Limited, result.Warnings)
		}
	}
}
