package compare

import (
	"math"
	"slices"

	mathstats "github.com/aclements/go-moremath/stats"
)

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// ratio is ratioWithin at 95%.
func ratio(above, below []float64) (value, low, high float64) { return ratioWithin(0.95, above, below) }

// ratioWithin divides the medians of two samples, or gives 0 if either is 0. The bounds are Welch's interval
// on their logarithms, or 0 for a sample of one or one that holds a 0. That interval is about the means, so it
// is widened if it leaves the ratio out.
func ratioWithin(confidence float64, above, below []float64) (value, low, high float64) {
	if median(above) == 0 || median(below) == 0 {
		return 0, 0, 0
	}
	value = median(above) / median(below)
	m, n := float64(len(above)), float64(len(below))
	if min(m, n) < 2 || slices.Contains(above, 0) || slices.Contains(below, 0) {
		return value, 0, 0
	}
	a, b := logVariance(above)/m, logVariance(below)/n
	if a+b == 0 {
		return value, value, value
	}
	mean := mathstats.GeoMean(above) / mathstats.GeoMean(below)
	freedom := (a + b) * (a + b) / (a*a/(m-1) + b*b/(n-1))
	margin := math.Exp(mathstats.InvCDF(mathstats.TDist{V: freedom})((1+confidence)/2) * math.Sqrt(a+b))
	return value, min(mean/margin, value), max(mean*margin, value)
}

func logVariance(values []float64) float64 {
	logs := make([]float64, len(values))
	for i, value := range values {
		logs[i] = math.Log(value)
	}
	return mathstats.Variance(logs)
}
