package capacity

import (
	"slices"
	"testing"
	"time"

	"rookery/internal/testing/fakeserver"
	"rookery/jute"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/results"
)

func TestSearchClosesInOnTheLimit(t *testing.T) {
	s := span{lowest: 10, first: 1000, highest: 1_000_000}
	for _, limit := range []int{0, 9, 10, 11, 999, 1000, 1001, 77_777, 999_999, 1_000_000, 5_000_000} {
		var tried []int
		best := 0
		err := s.search(func(load int) (bool, error) {
			if slices.Contains(tried, load) || load < s.lowest || load > s.highest {
				t.Fatalf("limit %d: tried %d after %v", limit, load, tried)
			}
			tried = append(tried, load)
			if load <= limit {
				best = load
			}
			return load <= limit, nil
		})
		want := min(limit, s.highest)
		if limit < s.lowest {
			want = 0
		}
		if err != nil || best > want || float64(best)*resolution < float64(want) || len(tried) > 16 {
			t.Errorf("limit %d: found %d by %v, %v", limit, best, tried, err)
		}
	}
}

func TestFindCapacity(t *testing.T) {
	found := capacityOfFive(t, 0)
	var loads []int
	for _, step := range found.Steps {
		loads = append(loads, step.Load)
	}
	if found.Capacity != 5 || !slices.Equal(loads, []int{2, 4, 5, 6, 8}) || found.Steps[3].Missed != "errors" {
		t.Errorf("want a capacity of 5, got\n%v", found)
	}
	found = capacityOfFive(t, 3)
	if found.Capacity != 3 || !found.AtLeast {
		t.Errorf("want at least 3, got\n%v", found)
	}
}

func TestNoRateMeetsAnImpossibleTarget(t *testing.T) {
	_, address := loadtest.StartFake(t, fakeserver.Options{})
	found, err := Find(t.Context(), Options{Options: loadtest.Quick(address), Percentile: 50, Latency: time.Nanosecond, From: 200})
	if err != nil || found.Capacity != 0 || len(found.Steps) != 2 || found.Steps[0].Run.Ops != 10 || found.Steps[1].Run.Ops != 20 {
		t.Errorf("want misses at 200 and 100 a second, got %v\n%v", err, found)
	}
}

// capacityOfFive searches a server that refuses reads in any step with more than five sessions.
func capacityOfFive(t *testing.T, to int) *results.Capacity {
	t.Helper()
	found, err := Find(t.Context(), Options{
		Options: loadtest.FiveSessions(t),
		Vary:    results.Sessions, Percentile: 99, Latency: time.Minute, To: to,
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestSearchForSessionsAddsOnlyTheLoadThatWasAskedFor(t *testing.T) {
	for rate, want := range map[float64][3]int64{0: {50, 50, 50}, 200: {10, 20, 40}} {
		_, address := loadtest.StartFake(t, fakeserver.Options{})
		options := Options{Options: loadtest.SessionSearch(address), Vary: results.Sessions, Percentile: 99, Latency: time.Minute, To: 8}
		options.Workload = options.Workload.WithDefaults()
		options.Workload.Rate = rate
		for i, load := range []int{2, 4, 8} {
			if step, err := options.step(t.Context(), load); err != nil || step.Run.Ops != want[i] || step.Run.PerServer[0].Sessions != load {
				t.Errorf("at rate %v, want %d reads from %d sessions; got %v\n%v", rate, want[i], load, err, step.Run)
			}
		}
	}
}

func TestWhyAStepMisses(t *testing.T) {
	options := Options{Percentile: 99, Latency: 10 * time.Millisecond}
	for _, tt := range []struct {
		name, want string
		change     func(*results.Run)
		atLeast    bool
	}{
		{"a clean run", "", func(*results.Run) {}, true},
		{"an error", missedErrors, func(r *results.Run) { r.Errors = 1 }, false},
		{"an idle session was dropped", missedConnections, func(r *results.Run) { r.Reconnects = 1 }, false},
		{"a backlog", missedRate, func(r *results.Run) { r.Unsent = 1 }, true},
		{"a closed loop stood still for under 1% of its time", "", func(r *results.Run) { r.Latency.Max = 29_000 }, true},
		{"a closed loop stood still for over 1% of its time", missedStall, func(r *results.Run) { r.Latency.Max = 31_000 }, true},
	} {
		run := loadtest.Steady("a", 100, time.Millisecond)
		run.Errors, run.Generator.Limited = 0, true
		tt.change(run)
		found := results.Capacity{AtLeast: true}
		addStep(&found, results.Step{Missed: options.missed(run, 0, time.Millisecond), Run: run})
		if got := found.Steps[0].Missed; got != tt.want || found.AtLeast != tt.atLeast {
			t.Errorf("%s: missed %q, at least %v; want %q, %v", tt.name, got, found.AtLeast, tt.want, tt.atLeast)
		}
	}
}

func TestSearchKeepsWhatWentWrong(t *testing.T) {
	failed := false
	_, address := loadtest.StartFake(t, fakeserver.Options{MaxConnections: 3, Tamper: func(op jute.Op, reply []byte) []byte {
		if op == jute.OpGetData && !failed {
			failed = true
			return jute.AppendInt32(reply[:12], jute.Throttled)
		}
		return reply
	}})
	found, err := Find(t.Context(), Options{Options: loadtest.SessionSearch(address), Vary: "Sessions", Percentile: 99, Latency: time.Minute})
	loadtest.WantError(t, err, "maxClientCnxns")
	loadtest.WantShown(t, found, "met on the second try (first: errors)", "was 2 sessions", "cut short at 4 sessions", "1000/s")
}
