package chart

import (
	"math"
	"slices"
)

// Axis describes an axis. A linear one starts at zero.
type Axis struct {
	Label string
	Log   bool
	// Format writes a tick's value.
	Format func(float64) string
}

func (a Axis) holds(v float64) bool { return v < math.MaxFloat32 && (v > 0 || v == 0 && !a.Log) }

// scale is an Axis whose range, low to high, lies on the canvas between from and to.
type scale struct {
	Axis
	low, high, from, to float64
	ticks               []float64
}

// fit chooses round ends that take in the values, all of which the axis holds.
func (a Axis) fit(values []float64) scale {
	if len(values) == 0 {
		values = []float64{1}
	}
	s := scale{Axis: a}
	if a.Log {
		first := math.Floor(math.Log10(slices.Min(values)))
		for power := first; power <= max(math.Ceil(math.Log10(slices.Max(values))), first+1); power++ {
			s.ticks = append(s.ticks, math.Pow(10, power))
		}
	} else {
		const mostSteps = 6
		top := max(slices.Max(values), 1e-3)
		step := math.Pow(10, math.Floor(math.Log10(top)))
		for _, fraction := range []float64{0.2, 0.5, 1, 2} {
			if top/(step*fraction) <= mostSteps {
				step *= fraction
				break
			}
		}
		for i := 0.0; i <= math.Ceil(top/step); i++ {
			s.ticks = append(s.ticks, i*step)
		}
	}
	s.low, s.high = s.ticks[0], s.ticks[len(s.ticks)-1]
	return s
}

// endAt cuts a linear scale short.
func (s *scale) endAt(high float64) {
	s.high, s.ticks = high, slices.DeleteFunc(s.ticks, func(tick float64) bool { return tick > high })
}

func (s scale) place(v float64) float64 {
	share := (v - s.low) / (s.high - s.low)
	if s.Log {
		share = math.Log(v/s.low) / math.Log(s.high/s.low)
	}
	return s.from + share*(s.to-s.from)
}

func (s scale) labels() []string {
	labels := make([]string, len(s.ticks))
	for i, tick := range s.ticks {
		labels[i] = s.Format(tick)
	}
	return labels
}
