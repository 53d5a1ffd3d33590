package engine

import (
	"math"
	"time"
)

// Phase is a stretch of the measurement in which a population's rate is multiplied
// by a factor that moves evenly from From to To.
type Phase struct {
	Duration time.Duration
	From, To float64
}

// curve is a population's phases, after a warm-up at the first one's starting load. With none the load is always full.
//
// It converts between time and work, which is the time that the same operations would take at full load. Both are in nanoseconds.
type curve []Phase

// afterTheEnd is later than any run ends, and can still be added to.
const afterTheEnd = never / 2

func newCurve(warmup time.Duration, phases []Phase) curve {
	if len(phases) == 0 {
		return nil
	}
	return append(curve{{Duration: warmup, From: phases[0].From, To: phases[0].From}}, phases...)
}

func (p Phase) slope() float64 { return (p.To - p.From) / float64(max(p.Duration, 1)) }

func (p Phase) workAt(at time.Duration) float64 {
	return float64(at) * (p.From + p.slope()*float64(at)/2)
}

func (c curve) workAt(at time.Duration) (work float64) {
	if c == nil {
		return float64(at)
	}
	for _, p := range c {
		work += p.workAt(min(max(at, 0), p.Duration))
		at -= p.Duration
	}
	return work
}

func (c curve) timeOf(work float64) time.Duration {
	if c == nil {
		return time.Duration(work)
	}
	return c.timeInPhases(work)
}

func (c curve) timeInPhases(work float64) (at time.Duration) {
	for _, p := range c {
		switch whole := p.workAt(p.Duration); {
		case work >= whole:
			work, at = work-whole, at+p.Duration
		case work == 0:
			return at
		default:
			// This root of workAt's quadratic also holds when the slope is 0.
			return at + time.Duration(2*work/(p.From+math.Sqrt(max(p.From*p.From+2*p.slope()*work, 0))))
		}
	}
	return afterTheEnd
}
