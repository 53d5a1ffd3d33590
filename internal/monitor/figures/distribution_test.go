package figures

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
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
		if got := all.Quantile(q, new(Distribution)); got < exact || got > exact*1.125 {
			t.Errorf("seed %d: quantile %v is %v, want %v", seed, q, got, exact)
		}
	}
	if all.Count != 3*int64(len(values)) || all.Min != 0 || all.Max != math.MaxUint32 {
		t.Errorf("seed %d: got %+v", seed, all.Tally)
	}
}
