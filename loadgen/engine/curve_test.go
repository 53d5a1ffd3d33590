package engine

import (
	"math"
	"slices"
	"testing"
	"time"
)

func TestCurveGivesEachOperationItsTime(t *testing.T) {
	const s = time.Second
	c := newCurve(s, []Phase{{2 * s, 0, 2}, {s, 0, 0}, {s, 4, 4}, {2 * s, 1, 0}})
	for _, tt := range []struct{ work, at time.Duration }{
		{0, s}, {s / 2, 2 * s}, {2 * s, 4 * s}, {4 * s, 4*s + s/2}, {6*s + 3*s/4, 6 * s}, {7 * s, afterTheEnd},
	} {
		if got := c.timeOf(float64(tt.work)); (got - tt.at).Abs() > time.Microsecond {
			t.Errorf("work %v is due at %v; want %v", tt.work, got, tt.at)
		}
		if got := c.workAt(tt.at); math.Abs(got-float64(tt.work)) > 1e3 {
			t.Errorf("by %v the work is %v; want %v", tt.at, time.Duration(got), tt.work)
		}
	}
}

func TestOutagesThatOverlapBecomeOne(t *testing.T) {
	var th thread
	for _, outage := range []Outage{{1, 2}, {4, 5}, {6, 7}, {3, 8}, {10, 11}} {
		th.Now = outage.To
		th.noteOutage(outage.From)
	}
	if got, want := joinOutages(th.totals.Outages, []Outage{{7, 9}}), []Outage{{1, 2}, {3, 9}, {10, 11}}; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}
