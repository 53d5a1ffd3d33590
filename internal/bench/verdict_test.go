package bench

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"rookery/internal/bench/fake"
	"rookery/jute"
)

func sessionSearch(servers string) Options {
	return Options{Servers: servers, Duration: 50 * time.Millisecond, Workload: Workload{Sessions: 2, Depth: 64, Znodes: 1}}
}

func TestSearchForSessionsAddsOnlyTheLoadThatWasAskedFor(t *testing.T) {
	for rate, want := range map[float64][3]int64{0: {50, 50, 50}, 200: {10, 20, 40}} {
		_, address := startFake(t, fake.Options{})
		options := CapacityOptions{Options: sessionSearch(address), Vary: Sessions, Percentile: 99, Latency: time.Minute, To: 8}
		options.Workload = options.Workload.withDefaults()
		options.Workload.Rate = rate
		for i, load := range []int{2, 4, 8} {
			if step, err := options.step(t.Context(), load); err != nil || step.Run.Ops != want[i] || step.Run.PerServer[0].Sessions != load {
				t.Errorf("at rate %v, want %d reads from %d sessions; got %v\n%v", rate, want[i], load, err, step.Run)
			}
		}
	}
}

func TestWhyAStepMisses(t *testing.T) {
	options := CapacityOptions{Percentile: 99, Latency: 10 * time.Millisecond}
	for _, tt := range []struct {
		name, want string
		change     func(*Result)
		atLeast    bool
	}{
		{"a clean run", "", func(*Result) {}, true},
		{"an error", missedErrors, func(r *Result) { r.Errors = 1 }, false},
		{"an idle session was dropped", missedConnections, func(r *Result) { r.Reconnects = 1 }, false},
		{"a backlog", missedRate, func(r *Result) { r.Unsent = 1 }, true},
		{"a closed loop stood still for under 1% of its time", "", func(r *Result) { r.Latency.Max = 29_000 }, true},
		{"a closed loop stood still for over 1% of its time", missedStall, func(r *Result) { r.Latency.Max = 31_000 }, true},
	} {
		run := steady("a", 100, time.Millisecond)
		run.Errors, run.Generator.Limited = 0, true
		tt.change(run)
		found := Capacity{AtLeast: true}
		found.add(Step{Missed: options.missed(run, 0, time.Millisecond), Run: run})
		if got := found.Steps[0].Missed; got != tt.want || found.AtLeast != tt.atLeast {
			t.Errorf("%s: missed %q, at least %v; want %q, %v", tt.name, got, found.AtLeast, tt.want, tt.atLeast)
		}
	}
}

func TestSearchKeepsWhatWentWrong(t *testing.T) {
	failed := false
	_, address := startFake(t, fake.Options{MaxConnections: 3, Tamper: func(op jute.Op, reply []byte) []byte {
		if op == jute.OpGetData && !failed {
			failed = true
			return jute.AppendInt32(reply[:12], jute.Throttled)
		}
		return reply
	}})
	found, err := FindCapacity(t.Context(), CapacityOptions{Options: sessionSearch(address), Vary: "Sessions", Percentile: 99, Latency: time.Minute})
	wantError(t, err, "maxClientCnxns")
	wantShown(t, found, "met on the second try (first: errors)", "was 2 sessions", "cut short at 4 sessions", "1000/s")
}

func TestClosedLoopWarnsOfAWaitThatItsPercentilesHide(t *testing.T) {
	run := steady("a", 100, time.Millisecond)
	run.Latency.Max = 3e6
	run.judge()
	wantShown(t, run, "the percentiles hide a wait of 3,000 ms")
}

func TestComparisonShowsTheTroubleOfEveryRepeat(t *testing.T) {
	var runs []*Result
	for _, cpu := range []float64{0.95, 0.96, 0} {
		run := steady("a", 100, time.Millisecond)
		run.Generator.CPU = cpu
		if cpu == 0 {
			run.Reconnects, run.PerServer = 2, []ServerResult{{Address: "zk:1", Sessions: 1, LongestStallMillis: 900}, {Address: "zk:2", Sessions: 1, LongestStallMillis: 800}}
		}
		run.judge()
		runs = append(runs, run)
	}
	comparison := &Comparison{Targets: []Target{{Name: "a"}, {Name: "b"}}, Contests: []Contest{
		{Sides: []Side{{Runs: runs}, {Runs: runs[:0], Ratio: 2}}}, {Workload: Workload{Name: "write"}, Error: "on b"},
	}}
	wantShown(t, comparison, "Lost connections: 2", "zk:1 left a session", "zk:2 left a session")
	if count := strings.Count(comparison.String(), "% busy"); count != 1 {
		t.Errorf("the generator's limit is named %d times in\n%v", count, comparison)
	}
	var chart strings.Builder
	if err := (&Report{Comparisons: []*Comparison{comparison}}).WriteChart(&chart, "ratios"); err != nil || !strings.Contains(chart.String(), ">failed<") {
		t.Errorf("the chart leaves out the workload that failed: %v", err)
	}
}

func TestMergeKeepsTheTroubleOfEachGenerator(t *testing.T) {
	whole, short := steady("a", 1000, time.Millisecond), steady("b", 10, time.Millisecond)
	whole.Settings.Servers, short.Settings.Servers = "zk:1", "zk:1,zk:2"
	whole.PerServer = []ServerResult{{Address: "zk:1", SessionsPlanned: 1000, Sessions: 1000, Summary: whole.Summary}}
	short.PerServer = []ServerResult{
		{Address: "zk:1", SessionsPlanned: 5, Sessions: 9, Summary: short.Summary, LongestStallMillis: 700},
		{Address: "zk:2", SessionsPlanned: 5, Sessions: 1, Summary: steady("b", 0, 0).Summary, Refusal: "full"},
	}
	short.Seconds, short.OpsPerSec, short.Unanswered, short.Stranded = 0.1, 200, 4, 3
	short.Generator.LateSends, short.Generator.Limited = 5, true
	merged, err := Merge([]*Result{whole, short})
	if err != nil {
		t.Fatal(err)
	}
	if merged.Ops != 2016 || merged.Unanswered != 4 || merged.OpsPerSec != 1008 || merged.PerServer[0].Sessions != 1009 || merged.PerServer[0].Ops != 2020 {
		t.Errorf("got\n%v", merged)
	}
	wantShown(t, merged, "zk:1 and zk:1,zk:2", "zk:1 left a session", "zk:2 began with only 1 of its 5 sessions: full", "one of the generators was the limit")
	wantError(t, merged.Failure(), "3 sessions still waiting")
}

// The file is from a generator that kept no figures for each server or for unanswered operations.
func TestEarlierResultOpens(t *testing.T) {
	text, err := os.ReadFile("testdata/earlier-run.json")
	if err != nil {
		t.Fatal(err)
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
	var report Report
	if err := errors.Join(err, report.Add(text), report.Add(utf16), report.WriteHTML(io.Discard)); err != nil {
		t.Fatal(err)
	}
	merged, err := Merge(report.Runs[1:])
	if err != nil || merged.Ops != 100 || merged.Latency != report.Runs[0].Latency || merged.Failure() != nil {
		t.Errorf("got %v and\n%v", err, merged)
	}
}
