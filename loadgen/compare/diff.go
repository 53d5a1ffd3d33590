package compare

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"rookery/loadgen/internal/format"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

const (
	// diffConfidence is above the 95% of a spread, since a gate judges many figures, on every change.
	diffConfidence = 0.99
	// runParts is how many stretches a run is cut into to find its noise. Single seconds are too much alike.
	runParts = 5
)

// Verdict says how a figure has changed.
type Verdict string

// The verdicts. Worse and Missing fail a Diff.
const (
	Same    Verdict = "same"
	Unclear Verdict = "within noise"
	Better  Verdict = "better"
	Worse   Verdict = "WORSE"
	Missing Verdict = "MISSING"
)

// Change is one figure of an old result and a new one.
type Change struct {
	Name, Unit string
	Old, New   float64
	// Low and High bound New divided by Old. They are 0 if the noise is not known.
	Low, High float64
	Verdict   Verdict
}

// Diff is how a new result differs from an old one.
type Diff struct {
	Changes []Change
	Notes   []string
	// tolerance is the share by which a figure may change and be the Same, however steady it is.
	tolerance float64
}

// sampled is a figure, and the samples that show its noise.
type sampled struct {
	value   float64
	samples []float64
}

// add judges one figure. It has changed if it is past the tolerance, and its interval does not include 1.
func (d *Diff) add(name, unit string, before, after sampled) {
	c := Change{Name: name, Unit: unit, Old: before.value, New: after.value}
	noisy := false
	if len(before.samples) > 1 && len(after.samples) > 1 {
		_, c.Low, c.High = ratioWithin(diffConfidence, after.samples, before.samples)
		noisy = c.Low <= 1 && 1 <= c.High
		if c.High == 0 { // A count can be 0, which has no logarithm. Its repeats must then not overlap.
			noisy = slices.Min(after.samples) <= slices.Max(before.samples) && slices.Min(before.samples) <= slices.Max(after.samples)
		}
	}
	switch {
	case math.Abs(c.New-c.Old) <= d.tolerance*c.Old:
		c.Verdict = Same
	case noisy:
		c.Verdict = Unclear
	case (c.New > c.Old) == (unit == format.UnitRate):
		c.Verdict = Better
	default:
		c.Verdict = Worse
	}
	d.Changes = append(d.Changes, c)
}

const unknownNoise = "A result is too short to show its noise, so only the tolerance was applied. Use runs of 2 s or more, and 2 or more repeats."

func (d *Diff) note(text string) {
	if !slices.Contains(d.Notes, text) {
		d.Notes = append(d.Notes, text)
	}
}

func (d *Diff) noteMachines(before, after results.Machine) {
	before.Host, after.Host = "", ""
	if before != after {
		d.note("The two results were measured from different kinds of machine.")
	}
}

// sameLoad compares what is saved of two workloads, apart from what does not change the load.
func sameLoad(a, b workloads.Workload) bool {
	a.Seed, b.Seed = 0, 0
	if a.Scenario != "replay" { // A replay is told from another only by its name.
		a.Name, b.Name = "", ""
	}
	return reflect.DeepEqual(a.WithDefaults(), b.WithDefaults())
}

// DiffRuns judges two runs of one workload. A tolerance of 0.1 lets a figure change by a tenth.
func DiffRuns(before, after *results.Run, tolerance float64) (*Diff, error) {
	if !sameLoad(before.Settings.Workload, after.Settings.Workload) || before.Settings.TLS != after.Settings.TLS {
		return nil, fmt.Errorf("the runs differ in their workload or in TLS: %q and %q", before.Settings.Workload.String(), after.Settings.Workload.String())
	}
	if before.Interrupted || before.Ops == 0 {
		return nil, errors.New("the old run was interrupted or had no success, so it is no measure")
	}
	d := &Diff{tolerance: tolerance}
	d.noteMachines(before.Machine, after.Machine)
	w := before.Settings.Workload
	uneven := len(w.Phases) > 0 || len(w.Faults) > 0 || w.Scenario == "replay"
	err := d.addPart("", uneven, results.Population{Part: before.Whole(), PerSecond: before.PerSecond}, results.Population{Part: after.Whole(), PerSecond: after.PerSecond})
	if count := len(before.PerPopulation); count > 1 && count == len(after.PerPopulation) {
		for i, was := range before.PerPopulation {
			err = errors.Join(err, d.addPart(was.Name+", ", uneven, was, after.PerPopulation[i]))
		}
	}
	if err != nil {
		return nil, err
	}
	if failure := after.Failure(); after.Interrupted || (failure != nil && before.Failure() == nil) {
		d.Changes = append(d.Changes, Change{Name: "a run that passes", Verdict: Missing})
		d.note(fmt.Sprintf("The new run failed: %v.", cmp.Or(failure, errors.New("it was interrupted"))))
	}
	if before.Generator.Limited || after.Generator.Limited {
		d.note("The generator was the limit in one of the runs, so a change may be its own.")
	}
	return d, nil
}

// runFigures are what a run is judged by.
var runFigures = []struct {
	name, unit string
	of         func(results.Summary) float64
}{
	{"throughput", format.UnitRate, func(s results.Summary) float64 { return s.OpsPerSec }},
	{"p50", format.UnitTime, func(s results.Summary) float64 { return s.Latency.P50 / 1e3 }},
	{"p99", format.UnitTime, func(s results.Summary) float64 { return s.Latency.P99 / 1e3 }},
	{"p99.9", format.UnitTime, func(s results.Summary) float64 { return s.Latency.P999 / 1e3 }},
	{"errors", "%", func(s results.Summary) float64 { return 100 * float64(s.Errors) / float64(max(s.Ops+s.Errors, 1)) }},
}

// addPart judges a whole run or a population. If the load is uneven by design, each stretch is held against the same one of the other run.
func (d *Diff) addPart(prefix string, uneven bool, before, after results.Population) error {
	partsBefore, errBefore := stretches(before.PerSecond)
	partsAfter, errAfter := stretches(after.PerSecond)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return err
	}
	if len(partsBefore) < 2 || len(partsAfter) < 2 {
		d.note(unknownNoise)
	}
	for _, figure := range runFigures {
		sample := func(whole results.Summary, parts []results.Summary) sampled {
			s := sampled{value: figure.of(whole)}
			for _, part := range parts {
				s.samples = append(s.samples, figure.of(part))
			}
			return s
		}
		was, is := sample(before.Summary, partsBefore), sample(after.Summary, partsAfter)
		if uneven && len(partsBefore) == len(partsAfter) {
			was, is = paired(was, is)
		}
		if was.value == 0 { // Errors come in bursts, and where there were none they are no noise.
			is.samples = nil
		}
		if was.value > 0 || is.value > 0 {
			d.add(prefix+figure.name, figure.unit, was, is)
		}
		// Results do not keep event delays by the second, so they are taken to be as noisy as the operations that cause them.
		if prefix == "" && figure.unit == format.UnitTime && before.Events != nil && after.Events != nil && was.value > 0 && is.value > 0 {
			d.add("event delay "+figure.name, figure.unit, was.scaledTo(figure.of(*before.Events)), is.scaledTo(figure.of(*after.Events)))
		}
	}
	return nil
}

func (s sampled) scaledTo(value float64) sampled {
	scaled := sampled{value: value}
	for _, sample := range s.samples {
		scaled.samples = append(scaled.samples, sample*value/s.value)
	}
	return scaled
}

// paired takes out of both what the old samples vary by, which turns Welch's interval into that of a paired test.
func paired(before, after sampled) (level, relative sampled) {
	level.value, relative.value = before.value, after.value
	for i, was := range before.samples {
		if was > 0 {
			level.samples, relative.samples = append(level.samples, before.value), append(relative.samples, before.value*after.samples[i]/was)
		}
	}
	return level, relative
}

// stretches joins a run's seconds into at most runParts parts.
func stretches(seconds []results.Summary) (parts []results.Summary, _ error) {
	count := min(runParts, len(seconds))
	for i := range count {
		stretch := seconds[i*len(seconds)/count : (i+1)*len(seconds)/count]
		part, err := results.AddSummaries(stretch)
		if err != nil {
			return nil, err
		}
		for _, second := range stretch {
			part.OpsPerSec += second.OpsPerSec / float64(len(stretch))
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// DiffComparisons judges one target of two comparisons: the one of that name, or for "" the first of each.
// The others are yardsticks, and a change in them says more about the machine.
func DiffComparisons(before, after *results.Comparison, target string, tolerance float64) (*Diff, error) {
	named := func(t results.Target) bool { return target == "" || t.Name == target }
	oldSide, newSide := slices.IndexFunc(before.Targets, named), slices.IndexFunc(after.Targets, named)
	if oldSide < 0 || newSide < 0 {
		return nil, fmt.Errorf("the comparisons do not both have a target called %q", target)
	}
	d := &Diff{tolerance: tolerance}
	d.note(fmt.Sprintf("The figures are those of %s in the old comparison, and of %s in the new.", before.Targets[oldSide].Name, after.Targets[newSide].Name))
	d.noteMachines(before.Machine, after.Machine)
	for _, was := range before.Workloads {
		name := was.Workload.Name
		i := slices.IndexFunc(after.Workloads, func(w results.ComparedWorkload) bool { return w.Workload.Name == name })
		switch {
		case was.Error != "":
			d.note(name + " failed in the old comparison, and is left out.")
		case i < 0 && after.Finished:
			d.note(name + " is not in the new comparison.")
		case i < 0 || after.Workloads[i].Error != "":
			d.Changes = append(d.Changes, Change{Name: name, Verdict: Missing})
			d.note(name + " failed or was not reached in the new comparison.")
		case !sameLoad(was.Workload, after.Workloads[i].Workload):
			return nil, fmt.Errorf("the workload %q is not the same in both comparisons", name)
		default:
			d.addWorkload(was, after.Workloads[i], oldSide, newSide)
		}
	}
	if len(d.Changes) == 0 {
		return nil, errors.New("the comparisons have no measured workload in common")
	}
	return d, nil
}

func (d *Diff) addWorkload(before, after results.ComparedWorkload, oldSide, newSide int) {
	for _, oldFigure := range before.AllFigures() {
		for _, newFigure := range after.AllFigures() {
			if newFigure.Measure != oldFigure.Measure || newFigure.Unit != oldFigure.Unit {
				continue
			}
			was, is := oldFigure.Figures[oldSide], newFigure.Figures[newSide]
			if len(was.Values) < 2 || len(is.Values) < 2 {
				d.note(unknownNoise)
			}
			d.add(before.Workload.Name+", "+oldFigure.Measure, oldFigure.Unit, sampled{was.Value, was.Values}, sampled{is.Value, is.Values})
		}
	}
}

// Failure names what has got worse, or is nil.
func (d *Diff) Failure() error {
	var names []string
	for _, c := range d.Changes {
		if c.Verdict == Worse || c.Verdict == Missing {
			names = append(names, format.Printable(c.Name))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("worse or missing: %s", strings.Join(names, "; "))
}

// String returns the changes as a table for a terminal.
func (d *Diff) String() string {
	t := format.Table{Header: []string{"figure", "old", "new", "change", "99% interval", "verdict"}, Notes: d.Notes}
	percent := func(factor float64) string { return fmt.Sprintf("%+.0f%%", 100*(factor-1)) }
	for _, c := range d.Changes {
		before, after, change, interval := "-", "-", "-", "-"
		if c.Verdict != Missing {
			before, after = format.Value(c.Old, c.Unit), format.Value(c.New, c.Unit)
		}
		if c.Old > 0 {
			change = percent(c.New / c.Old)
		}
		if c.High > 1000*c.Low {
			interval = "too wide"
		} else if c.High > 0 {
			interval = percent(c.Low) + " to " + percent(c.High)
		}
		t.Rows = append(t.Rows, []string{c.Name, before, after, change, interval, string(c.Verdict)})
	}
	return t.String()
}
