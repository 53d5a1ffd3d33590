// Package compare runs the same workloads on several targets in turn, and gives
// the ratios between them. A target is servers that are already running, or a
// Rookery or Java ZooKeeper that the comparison starts.
package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rookery/loadgen"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/internal/host"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

// Options describes a comparison.
type Options struct {
	// Targets are compared with the first of them. A single target is only measured.
	Targets []results.Target
	loadgen.Access
	// Workloads defaults to those of the standard ones and the shapes that every target can run.
	Workloads        []workloads.Workload
	Repeats          int
	Warmup, Duration time.Duration
	// JVMWarmup replaces Warmup in a workload's first run on a target that may be a JVM.
	JVMWarmup time.Duration
	Threads   int
	// Dir is where started servers keep their data. It must be on a disk.
	Dir string
	// Scrape, unless 0, turns on a started Rookery's AdminServer and metrics, and is how often those are read.
	Scrape time.Duration
	// Unpinned leaves a standalone server and the generator free to use any core.
	Unpinned bool
	// Quick makes the default workloads a few small ones, and limits Java's heap.
	Quick bool
	// GeneratorCommand starts a process that calls fleet.Work. The workload "neighbour" needs one.
	GeneratorCommand []string
	// Progress, if set, is told in words of each run.
	Progress func(string)
	// Checkpoint, if set, is lent the results so far whenever every target has had another turn.
	Checkpoint func(*results.Comparison)
}

// Run runs each workload on each target, alternating between them. A
// workload that fails does not stop the others: Compare then returns the
// Comparison as well as the error. While it has a standalone server running, it
// confines the whole calling process to the other cores.
func Run(ctx context.Context, options Options) (*results.Comparison, error) {
	c := &comparer{Options: options, cores: host.CPUs()}
	if err := c.prepare(); err != nil {
		return nil, err
	}
	comparison := &results.Comparison{Workloads: []results.ComparedWorkload{}, Targets: c.Targets, Method: c.method(), Start: time.Now().UTC(), Machine: results.ThisMachine()}
	var failures []error
	for _, workload := range c.Workloads {
		err := c.compareOn(ctx, workload, comparison)
		failures = append(failures, c.stopAll())
		if ctx.Err() != nil {
			return comparison, errors.Join(append(failures, context.Cause(ctx))...)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", workload.Name, err))
		}
	}
	comparison.Finished = true
	return comparison, errors.Join(failures...)
}

type comparer struct {
	Options
	cores   []int
	running []*runningTarget
	pinned  bool
}

func (c *comparer) prepare() error {
	if len(c.Targets) == 0 || c.Repeats < 1 || c.Duration <= 0 || c.Warmup < 0 || c.JVMWarmup < 0 || c.Threads < 0 || c.Scrape < 0 {
		return errors.New("a comparison needs a target, at least one repeat, a duration above 0 and no negative warm-up, threads or scrape interval")
	}
	if c.Progress == nil {
		c.Progress = func(string) {}
	}
	if c.Checkpoint == nil {
		c.Checkpoint = func(*results.Comparison) {}
	}
	c.Targets = slices.Clone(c.Targets)
	for _, target := range c.Targets {
		if slices.ContainsFunc(c.running, func(e *runningTarget) bool { return e.Name == target.Name }) {
			return fmt.Errorf("two targets are called %q; tell them apart with NAME=", target.Name)
		}
		entry, err := c.newRunningTarget(target)
		if err != nil {
			return fmt.Errorf("target %q: %w", target.Name, err)
		}
		c.running = append(c.running, entry)
	}
	external := slices.ContainsFunc(c.running, func(e *runningTarget) bool { return !e.started() })
	unfit := func(w workloads.Workload) bool { return external && ruleFor(w).needsProcess }
	c.Workloads = slices.Clone(c.Workloads)
	if len(c.Workloads) == 0 {
		c.Workloads = slices.DeleteFunc(Workloads(), func(w workloads.Workload) bool {
			_, standard := standardRules[w.Name]
			return (!standard && !isApplication(w)) || unfit(w) || (c.Quick && !slices.Contains(quickWorkloads, w.Name))
		})
	}
	for i, w := range c.Workloads {
		if unfit(w) {
			return fmt.Errorf("workload %q needs targets that the comparison starts itself", w.Name)
		}
		c.Workloads[i] = loadOnly(w).WithDefaults()
		err := c.Workloads[i].Validate()
		if check := ruleFor(w).check; err == nil && check != nil {
			err = check(c.Workloads[i])
		}
		if err != nil {
			return fmt.Errorf("workload %q: %w", w.Name, err)
		}
	}
	return nil
}

// compareOn adds a workload to the comparison, and brings it up to date after each round.
func (c *comparer) compareOn(ctx context.Context, workload workloads.Workload, comparison *results.Comparison) error {
	rule, earlier := ruleFor(workload), comparison.Workloads
	compared := results.ComparedWorkload{Workload: workload, Measure: rule.measure, Unit: rule.unit}
	samples := make([][]sample, len(c.running))
	for repeat := range c.Repeats {
		err := c.round(ctx, workload, rule, repeat, samples)
		if err != nil && ctx.Err() != nil {
			return err // The complete rounds stand.
		}
		if err == nil {
			compared.Figures, compared.Details = c.figures(samples, rule.unit), c.details(samples)
		} else {
			compared.Figures, compared.Details, compared.Error = nil, nil, err.Error()
			c.Progress(format.Printable(compared.FailureLine()))
		}
		comparison.Workloads = append(earlier, compared) //nolint:gocritic // Each round replaces the one before.
		c.Checkpoint(comparison)
		if err != nil {
			return err
		}
	}
	for _, side := range compared.Figures[1:] {
		c.Progress(fmt.Sprintf("%s ratio to %s: %s", workload.Name, format.Printable(side.Target), side.RatioText()))
	}
	return nil
}

// round gives every target a turn, and adds to its samples.
func (c *comparer) round(ctx context.Context, workload workloads.Workload, rule rule, repeat int, samples [][]sample) error {
	for turn := range c.running {
		// Every other round runs backwards, so that drift in the machine favours no side.
		if repeat%2 == 1 {
			turn = len(c.running) - 1 - turn
		}
		entry := c.running[turn]
		got, err := c.trial(ctx, entry, workload, rule, repeat == 0)
		if err != nil {
			return fmt.Errorf("on %s: %w", entry.Name, err)
		}
		c.Targets[turn].Version = entry.Version
		c.Progress(fmt.Sprintf("%s %d/%d on %s: %s", workload.Name, repeat+1, c.Repeats, format.Printable(entry.Name), got.describe(rule)))
		samples[turn] = append(samples[turn], got)
	}
	return nil
}

// details turns each detail of the samples into a figure of its own.
func (c *comparer) details(samples [][]sample) (details []results.Detail) {
	for d, first := range samples[0][0].details {
		parts := make([][]sample, len(samples))
		for target, repeats := range samples {
			for _, got := range repeats {
				parts[target] = append(parts[target], sample{value: got.details[d].value, run: got.details[d].run})
			}
		}
		details = append(details, results.Detail{Measure: first.measure, Unit: first.unit, Figures: c.figures(parts, first.unit)})
	}
	return details
}

func (c *comparer) figures(samples [][]sample, unit string) []results.TargetFigures {
	figures := make([]results.TargetFigures, len(samples))
	for i := range figures {
		side := &figures[i]
		var cpu, rss []float64
		for _, got := range samples[i] {
			side.Values, cpu, rss = append(side.Values, got.value), append(cpu, got.cpuMicrosPerOp), append(rss, float64(got.rssBytes))
			if got.run != nil {
				side.Runs = append(side.Runs, got.run)
			}
		}
		side.Target, side.Value, side.CPUMicrosPerOp, side.RSSBytes = c.running[i].Name, median(side.Values), median(cpu), int64(median(rss))
		if i > 0 && unit == format.UnitRate {
			side.Ratio, side.RatioLow, side.RatioHigh = ratio(figures[0].Values, side.Values)
		} else if i > 0 {
			side.Ratio, side.RatioLow, side.RatioHigh = ratio(side.Values, figures[0].Values)
		}
	}
	return figures
}
