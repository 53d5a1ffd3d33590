package results

import (
	"rookery/loadgen/stats"
	"rookery/loadgen/workloads"
)

// Part is a population's share of a run, or a phase's, or that of a population in a phase.
type Part struct {
	Name string `json:"name"`
	Summary
	Seconds      float64            `json:"seconds"`
	PerOperation map[string]Summary `json:"per_operation"`
	// Events is nil unless there were notifications. It counts them, and its latency is their delay.
	Events *Summary `json:"events,omitempty"`
}

// Population is the share of one of a workload's populations.
type Population struct {
	Part
	PerSecond []Summary `json:"per_second"`
	PerPhase  []Part    `json:"per_phase,omitempty"`
}

// NewPart sums up a Tally, filled by Add, of a period of that many seconds.
func NewPart(name string, tally *stats.Tally, seconds float64, kinds workloads.KindNames) Part {
	part := Part{Name: name, Summary: Summarize(stats.Total(*tally), seconds), Seconds: seconds, PerOperation: map[string]Summary{}}
	for kind := range stats.Kinds {
		if h := tally.Latency[kind]; (h == nil || h.TotalCount() == 0) && tally.Errors[kind] == 0 {
			continue
		}
		if summary := Summarize(tally.Of(kind), seconds); kind == stats.Event {
			part.Events = &summary
		} else {
			part.PerOperation[kinds.Name(kind)] = summary
		}
	}
	return part
}

// Whole returns the run as a Part with no name.
func (r *Run) Whole() Part {
	return Part{Summary: r.Summary, Seconds: r.Seconds, PerOperation: r.PerOperation, Events: r.Events}
}

// EndSeconds gives the last entry of a list of seconds the rate that fits its true length.
func EndSeconds(perSecond []Summary, seconds float64) {
	if last := len(perSecond) - 1; last >= 0 {
		perSecond[last].spreadOver(seconds - float64(last))
	}
}
