package figures

import (
	"math"
	"math/bits"
)

// Tally sums up some values, none of them negative.
type Tally struct {
	Count, Sum, Min, Max int64
}

// Add records value count times.
func (t *Tally) Add(value, count int64) {
	t.merge(Tally{Count: count, Sum: value * count, Min: value, Max: value})
}

func (t *Tally) merge(other Tally) {
	if other.Count == 0 {
		return
	}
	if t.Count == 0 || other.Min < t.Min {
		t.Min = other.Min
	}
	t.Count, t.Sum, t.Max = t.Count+other.Count, t.Sum+other.Sum, max(t.Max, other.Max)
}

// Mean is zero if there are no values.
func (t *Tally) Mean() float64 { return float64(t.Sum) / float64(max(t.Count, 1)) }

// Each doubling of a value, up to 2^32, has 2^stepBits buckets.
const (
	stepBits = 3
	steps    = 1 << stepBits
	buckets  = (32 - stepBits + 1) * steps
)

type bucketCounts [buckets]int64

// Distribution is a Tally that also gives quantiles, at most an eighth too high.
// It is a plain value, so its owner records with no lock and hands out copies.
type Distribution struct {
	Tally
	counts bucketCounts
}

// Add records value count times.
func (d *Distribution) Add(value, count int64) {
	d.Tally.Add(value, count)
	capped := uint32(min(value, math.MaxUint32))
	shift := max(bits.Len32(capped)-stepBits-1, 0)
	d.counts[shift*steps+int(capped>>shift)] += count
}

func highestIn(bucket int) int64 {
	shift := max(bucket/steps-1, 0)
	return int64(bucket-shift*steps+1)<<shift - 1
}

func (d *Distribution) merge(other *Distribution) {
	d.Tally.merge(other.Tally)
	for i, count := range &other.counts {
		d.counts[i] += count
	}
}

// CountBelow counts the values under bound. That is exact if bound is a power of two.
func (d *Distribution) CountBelow(bound int64) (count int64) {
	for i := 0; i < buckets && highestIn(i) < bound; i++ {
		count += d.counts[i]
	}
	return count
}

// Quantile covers what was recorded after earlier, and is NaN if that is nothing.
func (d *Distribution) Quantile(q float64, earlier *Distribution) float64 {
	rank := max(int64(math.Ceil(q*float64(d.Count-earlier.Count))), 1)
	for i := range d.counts {
		rank -= d.counts[i] - earlier.counts[i]
		if rank <= 0 {
			return float64(min(highestIn(i), d.Max))
		}
	}
	return math.NaN()
}
