package compare

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/fakeserver"
	"rookery/jute"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

func TestRatio(t *testing.T) {
	// The logarithms to base 2 have variance 1 on each side, and Student's t for 4 degrees of freedom is 2.7764.
	margin := math.Pow(2, 2.7764*math.Sqrt(2.0/3))
	mean, low, high := ratio([]float64{8, 16, 32}, []float64{1, 2, 4})
	if math.Abs(mean-8) > 1e-9 || math.Abs(low*margin-8) > 1e-3 || math.Abs(high/margin-8) > 1e-3 {
		t.Errorf("ratio = %v from %v to %v; want 8 within a factor of %v", mean, low, high, margin)
	}
	if value, low, high := ratio([]float64{6, 600, 5}, []float64{2, 2, 3}); value != 3 || low > 3 || high < 3 {
		t.Errorf("ratio = %v from %v to %v; want the medians' 3", value, low, high)
	}
	if _, low, high := ratio([]float64{3}, []float64{1}); low != 0 || high != 0 {
		t.Errorf("one repeat gives a spread of %v to %v", low, high)
	}
}

func TestSpreadOfAServerAgainstItselfIncludesOne(t *testing.T) {
	const seed, comparisons = 1, 2000
	random := rand.New(rand.NewPCG(seed, seed))
	noisy := func() float64 { return 100_000 * (1 + 0.1*random.NormFloat64()) }
	included := 0
	for range comparisons {
		if _, low, high := ratio([]float64{noisy(), noisy(), noisy()}, []float64{noisy(), noisy(), noisy()}); low <= 1 && 1 <= high {
			included++
		}
	}
	if share := float64(included) / comparisons; share < 0.95 || share > 0.99 {
		t.Errorf("seed %d: %.1f%% of the spreads include 1; want a little over 95%%", seed, 100*share)
	}
}

func TestCompareAlternatesAndKnowsWhichWayIsBetter(t *testing.T) {
	var order []string
	comparison, err := compareFakes(t, fakeserver.Options{}, func(line string) {
		if !strings.Contains(line, "ratio") {
			order = append(order, strings.Fields(line)[3])
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"a:", "<b>:", "<b>:", "a:"}; !slices.Equal(order, slices.Repeat(want, 2)) {
		t.Errorf("order = %q", order)
	}
	latency, rate := comparison.Workloads[0].Figures, comparison.Workloads[1].Figures
	if latency[1].Ratio != latency[1].Value/latency[0].Value || latency[0].Values[1] != latency[0].Runs[1].Latency.P999/1e3 ||
		rate[1].Ratio != rate[0].Value/rate[1].Value || rate[1].Values[0] != rate[1].Runs[0].OpsPerSec {
		t.Errorf("want less latency and more throughput to be better, got\n%v", comparison)
	}
}

func TestInterruptedComparisonKeepsItsCompleteRounds(t *testing.T) {
	_, address := loadtest.StartFake(t, fakeserver.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var turns int
	var saved []int
	comparison, err := Run(ctx, Options{
		Targets: []results.Target{{Name: "a", Servers: address}, {Name: "b", Servers: address}}, Workloads: []workloads.Workload{loadtest.Quick("").Workload, {}},
		Repeats: 3, Duration: 50 * time.Millisecond,
		Checkpoint: func(c *results.Comparison) { saved = append(saved, len(c.Workloads[0].Figures[1].Values)) },
		Progress: func(string) {
			turns++
			if turns == 5 {
				cancel()
			}
		},
	})
	if !errors.Is(err, context.Canceled) || !slices.Equal(saved, []int{1, 2}) || len(comparison.Workloads) != 1 ||
		len(comparison.Workloads[0].Figures[0].Values) != 2 || !strings.Contains(comparison.String(), "ends after round 2 of custom") {
		t.Errorf("got %v, checkpoints %v and\n%v", err, saved, comparison)
	}
}

func TestErrorsFailOnlyTheirWorkload(t *testing.T) {
	comparison, err := compareFakes(t, fakeserver.Options{Tamper: func(op jute.Op, reply []byte) []byte {
		if op == jute.OpGetData {
			return jute.AppendInt32(reply[:12], jute.NoNode)
		}
		return reply
	}}, nil)
	loadtest.WantError(t, err, "NoNode")
	if len(comparison.Workloads[0].Figures) != 0 || len(comparison.Workloads[1].Figures) != 2 || !strings.Contains(comparison.String(), "open failed on <b>") {
		t.Errorf("got\n%v", comparison)
	}
}

func TestRunningServersHaveNoProcessToMeasure(t *testing.T) {
	c := comparer{Options: Options{Targets: []results.Target{{Name: "a", Servers: "127.0.0.1:1"}}, Repeats: 1, Duration: time.Second}}
	if err := c.prepare(); err != nil || len(c.Workloads) != 14 {
		t.Errorf("%d default workloads, %v; want 9 and the 5 shapes", len(c.Workloads), err)
	}
	restart, _ := workloads.Load("restart")
	c.running, c.Workloads = nil, []workloads.Workload{restart}
	loadtest.WantError(t, c.prepare(), "starts itself")
}

func compareFakes(t *testing.T, second fakeserver.Options, progress func(string)) (*results.Comparison, error) {
	t.Helper()
	targets, loads := loadtest.TwoTargets(t, second)
	return Run(t.Context(), Options{Targets: targets, Workloads: loads, Repeats: 2, Duration: 150 * time.Millisecond, Progress: progress})
}

func TestStandardWorkloadsAreBuiltIn(t *testing.T) {
	standard := 0
	for _, builtin := range Workloads() {
		if _, ok := standardRules[builtin.Name]; ok {
			standard++
		}
	}
	if standard != 17 {
		t.Errorf("%d standard workloads; want 17", standard)
	}
}
