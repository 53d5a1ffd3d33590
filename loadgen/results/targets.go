package results

import (
	"fmt"
	"slices"

	"rookery/loadgen/internal/format"
	"rookery/loadgen/workloads"
)

// Verdict says whether a run met one of its workload's targets.
type Verdict struct {
	// Of is "all", or the name of a population or a phase.
	Of string `json:"of"`
	// Target and Limit are as the workload has them, such as "p99" and "10ms".
	Target string `json:"target"`
	Limit  string `json:"limit"`
	// Measured is the figure with its unit, or why there is none. A target with no figure is missed.
	Measured string `json:"measured"`
	Met      bool   `json:"met"`
}

func (v Verdict) String() string {
	return fmt.Sprintf("%s of %s was %s, and the target is %s", v.Target, v.Of, v.Measured, v.Limit)
}

// SetVerdicts compares the figures with the workload's targets.
func (r *Run) SetVerdicts() {
	w := r.Settings.Workload
	r.Targets = nil
	r.judge("all", w.Targets, r.Whole())
	for i, population := range w.Populations {
		if i < len(r.PerPopulation) {
			r.judge(population.Name, population.Targets, r.PerPopulation[i].Part)
		}
	}
	for i, phase := range w.Phases {
		if i < len(r.PerPhase) {
			r.judge("phase "+phase.Name, phase.Targets, r.PerPhase[i])
		}
	}
}

func (r *Run) judge(of string, targets workloads.Targets, part Part) {
	for _, target := range targets.List() {
		verdict := Verdict{Of: of, Target: target.Name, Limit: target.Text, Measured: "not measured"}
		if value, text, ok := r.figure(target, part); ok {
			verdict.Measured, verdict.Met = text, value <= target.Limit
			if target.Figure == workloads.RateFigure {
				verdict.Met = value >= target.Limit
			}
		}
		r.Targets = append(r.Targets, verdict)
	}
}

func (r *Run) figure(target workloads.Target, part Part) (value float64, text string, ok bool) {
	switch target.Figure {
	case workloads.LatencyFigure:
		value, ok = part.millisAt(target.Percentile)
	case workloads.EventDelayFigure:
		if part.Events != nil {
			value, ok = part.Events.millisAt(target.Percentile)
		}
	case workloads.RecoveryFigure:
		ok = len(r.Faults) > 0 && !slices.ContainsFunc(r.Faults, func(f Fault) bool { return f.Error != "" || f.Unrecovered })
		for _, fault := range r.Faults {
			value = max(value, fault.RecoveryMillis)
		}
	case workloads.ErrorsFigure:
		return float64(part.Errors), format.Count(part.Errors), true
	case workloads.ErrorShareFigure:
		value = 100 * float64(part.Errors) / float64(max(part.Ops+part.Errors, 1))
		return value, format.Number(value) + "%", true
	case workloads.ExpiriesFigure:
		return float64(part.Expiries), format.Count(part.Expiries), true
	case workloads.RateFigure:
		return part.OpsPerSec, format.Value(part.OpsPerSec, format.UnitRate), true
	}
	return value, format.Value(value, format.UnitTime), ok
}

func (s Summary) millisAt(percentile float64) (float64, bool) {
	histogram, err := s.DecodeHistogram()
	if err != nil || s.timed() == 0 {
		return 0, false
	}
	return float64(histogram.ValueAtPercentile(percentile)) / 1e6, true
}

// MissedTargets returns the verdicts that are not met.
func (r *Run) MissedTargets() []Verdict {
	return slices.DeleteFunc(slices.Clone(r.Targets), func(v Verdict) bool { return v.Met })
}

// TargetTable has a row for each target.
func (r *Run) TargetTable() format.Table {
	t := format.Table{Header: []string{"target", "of", "limit", "measured", "verdict"}, Labels: 2}
	for _, v := range r.Targets {
		verdict := "MISSED"
		if v.Met {
			verdict = "met"
		}
		t.Rows = append(t.Rows, []string{v.Target, v.Of, v.Limit, v.Measured, verdict})
	}
	return t
}
