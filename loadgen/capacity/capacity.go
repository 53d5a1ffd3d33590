// Package capacity searches for the highest rate, or the most sessions, at which servers keep a latency target.
package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"rookery/loadgen"
	"rookery/loadgen/fleet"
	"rookery/loadgen/internal/input"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

// Options describes a search for the highest load that meets a latency target.
type Options struct {
	// Options describes each step. Its StartAt is not used.
	loadgen.Options
	// Vary defaults to Rate.
	Vary results.Dimension
	// The target is that the latency at Percentile (99, say) is at most Latency.
	Percentile float64
	Latency    time.Duration
	// From is the first load: by default the workload's own, or 1,000 a second. To, if set, is the highest.
	From, To int
	// OnStep, if set, hears of each step.
	OnStep func(results.Step)
	// Generators, if there are any, share the load of each step.
	Generators []fleet.Generator
}

const (
	// resolution is how close the search brings the loads that met and missed the target.
	resolution = 1.05
	// heldShare is how much of an open loop's rate must be served.
	heldShare = 0.95
	// fewestOps is the least that a step at the lowest rate should measure.
	fewestOps = 10
	// steadyRate is the operations a second that sample the latency in a search for sessions that was given no rate.
	// In a closed loop each added session would flood the servers, and the search would find their throughput.
	steadyRate = 1000
)

// The ways to miss a target.
const (
	missedErrors      = "errors"
	missedConnections = "lost connections"
	missedRate        = "rate not held"
	missedLatency     = "too slow"
	missedStall       = "stalled"
	missedTargets     = "workload's targets"
)

// Find doubles the load until it misses the target, then narrows the gap
// to 5%. A load that misses is tried once more, so that one hiccup does not end
// the climb. If the search is cut short, it returns its steps as well as the error.
func Find(ctx context.Context, options Options) (*results.Capacity, error) {
	options.Workload, options.Vary, options.StartAt = options.Workload.WithDefaults(), cmp.Or(results.Dimension(input.Keyword(string(options.Vary))), results.Rate), time.Time{}
	options.Workload = Steady(options.Workload)
	span, err := options.span()
	if err != nil {
		return nil, err
	}
	found := &results.Capacity{Vary: options.Vary, Percentile: options.Percentile, TargetMicros: float64(options.Latency) / 1e3, AtLeast: true}
	if options.Vary == results.Rate {
		found.WorkloadRate = options.Workload.Rate
	}
	err = span.search(func(load int) (bool, error) {
		step, err := options.stepTwice(ctx, load)
		if step.Run != nil {
			addStep(found, step)
		}
		if err != nil {
			return false, fmt.Errorf("at %s: %w", options.Vary.Describe(load), err)
		}
		return step.Missed == "", nil
	})
	if len(found.Steps) == 0 {
		return nil, err
	}
	if err != nil {
		found.AtLeast, found.Error = true, err.Error()
	}
	slices.SortFunc(found.Steps, func(a, b results.Step) int { return a.Load - b.Load })
	found.RanOut = ranOut(found, err)
	return found, err
}

// Steady leaves out a workload's phases and faults, since a step measures one even load.
func Steady(w workloads.Workload) workloads.Workload {
	w.Phases, w.Faults, w.Targets = nil, nil, maps.Clone(w.Targets)
	// These two hold only for the load and the faults of the file.
	delete(w.Targets, "recovery")
	delete(w.Targets, "rate")
	w.Populations = slices.Clone(w.Populations)
	for i, population := range w.Populations {
		w.Populations[i] = Steady(population)
	}
	return w
}

// ranOut looks at the lowest step that missed, or else at why the search was cut short.
func ranOut(c *results.Capacity, cutShort error) *results.Shortage {
	for _, step := range c.Steps {
		if step.Missed != "" && step.Load > c.Capacity {
			return step.Run.RanOut(c.TargetMicros / 1e3)
		}
	}
	shortage, _ := errors.AsType[*results.Shortage](cutShort)
	return shortage
}

// addStep records a step, and what it shows about the capacity.
func addStep(c *results.Capacity, step results.Step) {
	c.Steps = append(c.Steps, step)
	if step.Missed == "" {
		c.Capacity = step.Load
		return
	}
	// A generator at its limit can be slow, but it causes no errors and breaks no connections.
	c.AtLeast = step.Run.Generator.Limited && step.Missed != missedErrors && step.Missed != missedConnections
}

// stepTwice tries a load again if it misses. A second try that measures nothing leaves the first standing.
func (o Options) stepTwice(ctx context.Context, load int) (results.Step, error) {
	first, err := o.step(ctx, load)
	if err != nil || first.Missed == "" {
		return first, err
	}
	second, err := o.step(ctx, load)
	if second.Run == nil {
		return first, err
	}
	second.MissedFirst = first.Missed
	return second, err
}

// step returns a Step as well as an error if the load was measured and the clean-up then failed.
func (o Options) step(ctx context.Context, load int) (results.Step, error) {
	options := o.Options
	w := &options.Workload
	if o.Vary == results.Rate {
		w.Rate = float64(load)
	} else {
		w.Sessions, w.Rate = load, w.Rate*float64(load)/float64(w.Sessions)
	}
	askedRate := w.Rate
	if w.Scenario == workloads.Mix { // Populations have no scenario as a whole, and keep their own loops.
		w.Rate = cmp.Or(askedRate, steadyRate)
	}
	run, runErr := fleet.Run(ctx, o.Generators, options)
	if run == nil || run.Interrupted {
		return results.Step{}, runErr
	}
	histogram, err := run.DecodeHistogram()
	if err != nil {
		return results.Step{}, err
	}
	latency := time.Duration(histogram.ValueAtPercentile(o.Percentile))
	step := results.Step{Load: load, LatencyMicros: float64(latency) / 1e3, Missed: o.missed(run, askedRate, latency), Run: run}
	if o.OnStep != nil {
		o.OnStep(step)
	}
	return step, runErr
}

func (o Options) missed(run *results.Run, askedRate float64, latency time.Duration) string {
	// Whatever had begun in this share of a closed loop's time would have missed the target.
	stalledShare := (run.HiddenWaitMillis() - results.Millis(o.Latency)) / 1e3 / run.Seconds
	switch {
	case run.Errors > 0:
		return missedErrors
	case run.Reconnects > 0 || run.Stranded > 0:
		return missedConnections
	case run.Ops == 0 || run.Unsent > 0 || run.OpsPerSec < heldShare*askedRate-1/run.Seconds:
		return missedRate
	case latency > o.Latency:
		return missedLatency
	case stalledShare > 1-o.Percentile/100:
		return missedStall
	case len(run.MissedTargets()) > 0:
		return missedTargets
	}
	return ""
}
