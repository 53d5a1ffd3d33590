package admin

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestQuantilesAreAtMostAnEighthTooHigh(t *testing.T) {
	seed := rand.Uint64()
	random := rand.New(rand.NewPCG(seed, 0))
	var halves [2]Distribution
	values := []int64{0, math.MaxUint32}
	for range 5000 {
		values = append(values, random.Int64N(1<<random.IntN(33)))
	}
	for i, value := range values {
		halves[i%2].Add(value, 3)
	}
	all := halves[0]
	all.merge(&halves[1])
	slices.Sort(values)
	for _, q := range []float64{0, 0.1, 0.5, 0.9, 0.999, 1} {
		exact := float64(values[max(int(math.Ceil(q*float64(len(values))))-1, 0)])
		if got := all.quantile(q, new(Distribution)); got < exact || got > exact*1.125 {
			t.Errorf("seed %d: quantile %v is %v, want %v", seed, q, got, exact)
		}
	}
	if all.Count != 3*int64(len(values)) || all.Min != 0 || all.Max != math.MaxUint32 {
		t.Errorf("seed %d: got %+v", seed, all.Tally)
	}
}

func TestQuantilesForgetOldWork(t *testing.T) {
	var w window
	var status Status
	now := time.Now()
	for _, step := range []struct {
		name          string
		after         time.Duration
		value, median float64
	}{
		{"the first reading covers all", 0, 7, 7},
		{"a recent value stays", quantileWindow / 2, math.NaN(), 7},
		{"an old value goes", quantileWindow, 3, 3},
		{"an idle server has no quantile", quantileWindow, math.NaN(), math.NaN()},
	} {
		if now = now.Add(step.after); !math.IsNaN(step.value) {
			status.Reads.Add(int64(step.value), 1)
		}
		present := status
		if got := present.Reads.quantile(0.5, &w.start(&present, now).Reads); cmp.Compare(got, step.median) != 0 {
			t.Errorf("%s: the median is %v, want %v", step.name, got, step.median)
		}
	}
}

func TestColonsAreSpacedOutsideStringsOnly(t *testing.T) {
	if got, want := string(spaceColons([]byte(`{"a\":\\": "b: \\", "c": 1}`))), `{"a\":\\" : "b: \\", "c" : 1}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
