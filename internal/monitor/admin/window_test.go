package admin

import (
	"cmp"
	"math"
	"testing"
	"time"

	"rookery/internal/monitor/figures"
)

func TestQuantilesForgetOldWork(t *testing.T) {
	var w window
	var status figures.Status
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
		now = now.Add(step.after)
		if !math.IsNaN(step.value) {
			status.Reads.Add(int64(step.value), 1)
		}
		present := status
		if got := present.Reads.Quantile(0.5, &w.start(&present, now).Reads); cmp.Compare(got, step.median) != 0 {
			t.Errorf("%s: the median is %v, want %v", step.name, got, step.median)
		}
	}
}
