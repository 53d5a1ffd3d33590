package capacity

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"rookery/internal/descriptors"
	"rookery/loadgen"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

// span is the loads that a search may try.
type span struct{ lowest, first, highest int }

func (o Options) span() (span, error) {
	var s span
	switch w := o.Workload; {
	case !(o.Percentile > 0 && o.Percentile <= 100) || o.Latency <= 0 || o.Duration <= 0:
		return s, errors.New("a search needs a percentile above 0 and at most 100, and a latency and a duration above 0")
	case o.From < 0 || o.To < 0 || (o.To > 0 && o.From > o.To):
		return s, fmt.Errorf("a search cannot run from %d to %d", o.From, o.To)
	case o.Vary == results.Rate && len(w.Populations) > 0 && w.Rate == 0:
		return s, errors.New("none of the populations has a rate; give them one, or vary the sessions")
	case o.Vary == results.Rate && len(w.Populations) == 0 && w.Scenario != workloads.Mix && w.Rate == 0:
		return s, fmt.Errorf("scenario %s has no rate; vary the sessions", w.Scenario)
	case o.Vary == results.Rate:
		s = span{int(math.Ceil(fewestOps / o.Duration.Seconds())), cmp.Or(int(w.Rate), 1000), workloads.MaxRate}
	case o.Vary == results.Sessions:
		// The margin covers the pollers of as many threads as a run is likely to have.
		mostSessions := (descriptors.Limit() - 4*loadgen.SpareDescriptors) * max(len(o.Generators), 1)
		s = span{max(w.Groups, len(w.Populations), len(o.Generators)), w.Sessions, min(mostSessions, workloads.MaxSessions, workloads.MaxInFlight/max(deepest(w), 1))}
	default:
		return s, fmt.Errorf("a search cannot vary %q; use rate or sessions", o.Vary)
	}
	s.highest = max(min(cmp.Or(o.To, s.highest), s.highest), 1)
	s.first = max(min(cmp.Or(o.From, s.first), s.highest), 1)
	return s, nil
}

func deepest(w workloads.Workload) (depth int) {
	for _, population := range w.All() {
		depth = max(depth, population.Depth)
	}
	return depth
}

// search calls meets with loads that close in on the highest one that it accepts.
// Each accepted load is above all those accepted before it.
func (s span) search(meets func(load int) (bool, error)) error {
	met, missed := 0, 0
	for load := s.first; ; {
		ok, err := meets(load)
		if err != nil {
			return err
		}
		if ok {
			met = load
		} else {
			missed = load
		}
		switch {
		case met == s.highest, met == 0 && missed <= s.lowest:
			return nil
		case missed == 0:
			load = min(2*met, s.highest)
		case met == 0:
			load = max(missed/2, s.lowest)
		case missed <= met+1 || float64(missed) <= resolution*float64(met):
			return nil
		default:
			load = (met + missed) / 2
		}
	}
}
