package compare

import (
	"math/rand/v2"
	"testing"
	"time"

	"rookery/loadgen/internal/format"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

func comparisonOf(unit string, values ...float64) *results.Comparison {
	return &results.Comparison{Finished: true, Targets: []results.Target{{Name: "a"}}, Workloads: []results.ComparedWorkload{{
		Workload: workloads.Workload{Name: "w"}, Unit: unit, Figures: []results.TargetFigures{{Values: values, Value: median(values)}},
	}}}
}

func TestDiffOfComparisons(t *testing.T) {
	type values = []float64
	for _, tt := range []struct {
		name, unit    string
		before, after values
		want          Verdict
	}{
		{"a steady fall in throughput", format.UnitRate, values{100, 101, 102}, values{80, 81, 82}, Worse},
		{"a steady fall in latency", format.UnitTime, values{100, 101, 102}, values{80, 81, 82}, Better},
		{"a fall within the tolerance", format.UnitRate, values{100, 100, 100}, values{91, 91, 91}, Same},
		{"a fall within the noise", format.UnitRate, values{70, 100, 130}, values{60, 80, 110}, Unclear},
		{"unequal repeats", format.UnitTime, values{10, 10.1}, values{20, 20.1, 20.2, 20.3}, Worse},
		{"one repeat has only the tolerance", format.UnitTime, values{10}, values{12}, Worse},
		{"errors where there were none", "", values{0, 0, 0}, values{3, 5, 9}, Worse},
		{"errors now and then", "", values{0, 0, 4}, values{0, 2, 3}, Unclear},
		{"still no errors", "", values{0, 0, 0}, values{0, 0, 0}, Same},
	} {
		t.Run(tt.name, func(t *testing.T) {
			d, err := DiffComparisons(comparisonOf(tt.unit, tt.before...), comparisonOf(tt.unit, tt.after...), "", 0.1)
			if err != nil || d.Changes[0].Verdict != tt.want || (d.Failure() != nil) != (tt.want == Worse) {
				t.Errorf("want %s; got %v and\n%v", tt.want, err, d)
			}
		})
	}
}

func TestDiffFailsOnWhatWasNotMeasured(t *testing.T) {
	failed, cutShort, other := comparisonOf("ms", 1), comparisonOf("ms", 1), comparisonOf("ms", 1)
	failed.Workloads[0].Error, failed.Workloads[0].Figures = "it broke", nil
	cutShort.Finished, cutShort.Workloads = false, nil
	for _, after := range []*results.Comparison{failed, cutShort} {
		if d, err := DiffComparisons(comparisonOf("ms", 1), after, "", 0.1); err != nil || d.Failure() == nil {
			t.Errorf("want a failure; got %v and\n%v", err, d)
		}
	}
	other.Workloads[0].Workload.Sessions = 7
	_, err := DiffComparisons(comparisonOf("ms", 1), other, "", 0.1)
	loadtest.WantError(t, err, "not the same")
}

func TestDiffOfRuns(t *testing.T) {
	before := loadtest.Steady("a", 100, time.Millisecond)
	for latency, wantFailure := range map[time.Duration]bool{time.Millisecond / 2: false, time.Millisecond: false, 2 * time.Millisecond: true} {
		if d, err := DiffRuns(before, loadtest.Steady("b", 100, latency), 0.1); err != nil || (d.Failure() != nil) != wantFailure {
			t.Errorf("at %v got %v and\n%v", latency, err, d)
		}
	}
	_, err := DiffRuns(before, loadtest.Steady("a", 50, time.Millisecond), 0.1)
	loadtest.WantError(t, err, "differ in their workload")
}

func TestARampIsNoNoise(t *testing.T) {
	before, after := sampled{30, []float64{10, 20, 30, 40, 50}}, sampled{45, []float64{15, 31, 44, 60, 76}}
	d := &Diff{tolerance: 0.1}
	d.add("as if it were steady", format.UnitTime, before, after)
	before, after = paired(before, after)
	d.add("stretch by stretch", format.UnitTime, before, after)
	if d.Changes[0].Verdict != Unclear || d.Changes[1].Verdict != Worse {
		t.Errorf("got\n%v", d)
	}
}

func TestNoiseAloneRarelyFailsADiff(t *testing.T) {
	const seed, diffs = 1, 1000
	random := rand.New(rand.NewPCG(seed, seed))
	noisy := func() *results.Comparison {
		return comparisonOf(format.UnitRate, 100+15*random.NormFloat64(), 100+15*random.NormFloat64(), 100+15*random.NormFloat64())
	}
	failures := 0
	for range diffs {
		if d, err := DiffComparisons(noisy(), noisy(), "", 0.1); err != nil || d.Failure() != nil {
			failures++
		}
	}
	if failures > diffs/100 {
		t.Errorf("seed %d: %d of %d diffs of equal servers failed", seed, failures, diffs)
	}
}
