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

// ratio divides the medians of two equally long samples. The bounds are Welch's
// 95% interval on their logarithms, or 0 for samples of one. That interval is
// about the means, so it is widened if it leaves the ratio out.
func ratio(above, below []float64) (value, low, high float64) {
	value = median(above) / median(below)
	n := float64(len(above))
	if n < 2 {
		return value, 0, 0
	}
	a, b := logVariance(above)/n, logVariance(below)/n
	if a+b == 0 {
		return value, value, value
	}
	mean := mathstats.GeoMean(above) / mathstats.GeoMean(below)
	freedom := (a + b) * (a + b) * (n - 1) / (a*a + b*b)
	margin := math.Exp(mathstats.InvCDF(mathstats.TDist{V: freedom})(0.975) * math.Sqrt(a+b))
	return value, min(mean/margin, value), max(mean*margin, value)
}

func logVariance(values []float64) float64 {
	logs := make([]float64, len(values))
	for i, value := range values {
		logs[i] = math.Log(value)
	}
	return mathstats.Variance(logs)
}
