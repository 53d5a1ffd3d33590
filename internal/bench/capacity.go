package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"rookery/internal/bench/host"
)

// Dimension is what a capacity search varies.
type Dimension string

// The dimensions.
const (
	// Rate varies an open loop's operations a second.
	Rate Dimension = "rate"
	// Sessions varies the number of sessions. In an open loop, each keeps its share of the workload's rate.
	// A mix with no rate runs at steadyRate, however many they are.
	Sessions Dimension = "sessions"
)

// CapacityOptions describes a search for the highest load that meets a latency target.
type CapacityOptions struct {
	// Options describes each step. Its StartAt is not used.
	Options
	// Vary defaults to Rate.
	Vary Dimension
	// The target is that the latency at Percentile (99, say) is at most Latency.
	Percentile float64
	Latency    time.Duration
	// From is the first load: by default the workload's own, or 1,000 a second. To, if set, is the highest.
	From, To int
	// OnStep, if set, hears of each step.
	OnStep func(Step)
}

// Capacity is the outcome of FindCapacity.
type Capacity struct {
	// Capacity is the highest load that met the target, or 0 if none did.
	Capacity int `json:"capacity"`
	// AtLeast says that the servers may take more, because the search or the generator ended first.
	AtLeast      bool      `json:"at_least"`
	Vary         Dimension `json:"vary"`
	Percentile   float64   `json:"percentile"`
	TargetMicros float64   `json:"target_us"`
	// Steps is the curve, in order of load.
	Steps []Step `json:"steps"`
	// Error is what cut the search short, if anything did.
	Error string `json:"error,omitempty"`
}

// Step is one load that a search tried.
type Step struct {
	Load int `json:"load"`
	// LatencyMicros is the latency at the target's percentile.
	LatencyMicros float64 `json:"latency_us"`
	// Missed says why the target was not met. It is empty if it was.
	Missed string `json:"missed,omitempty"`
	// MissedFirst says why an earlier try of this load missed the target, if one did.
	MissedFirst string  `json:"missed_first,omitempty"`
	Run         *Result `json:"run"`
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
)

// FindCapacity doubles the load until it misses the target, then narrows the gap
// to 5%. A load that misses is tried once more, so that one hiccup does not end
// the climb. If the search is cut short, it returns its steps as well as the error.
func FindCapacity(ctx context.Context, options CapacityOptions) (*Capacity, error) {
	options.Workload, options.Vary, options.StartAt = options.Workload.withDefaults(), cmp.Or(Dimension(keyword(string(options.Vary))), Rate), time.Time{}
	span, err := options.span()
	if err != nil {
		return nil, err
	}
	found := &Capacity{Vary: options.Vary, Percentile: options.Percentile, TargetMicros: float64(options.Latency) / 1e3, AtLeast: true}
	err = span.search(func(load int) (bool, error) {
		step, err := options.stepTwice(ctx, load)
		if step.Run != nil {
			found.add(step)
		}
		if err != nil {
			return false, fmt.Errorf("at %s: %w", options.Vary.format(load), err)
		}
		return step.Missed == "", nil
	})
	if len(found.Steps) == 0 {
		return nil, err
	}
	if err != nil {
		found.AtLeast, found.Error = true, err.Error()
	}
	slices.SortFunc(found.Steps, func(a, b Step) int { return a.Load - b.Load })
	return found, err
}

func (c *Capacity) add(step Step) {
	c.Steps = append(c.Steps, step)
	if step.Missed == "" {
		c.Capacity = step.Load
		return
	}
	// A generator at its limit can be slow, but it causes no errors and breaks no connections.
	c.AtLeast = step.Run.Generator.Limited && step.Missed != missedErrors && step.Missed != missedConnections
}

// Failure says why the search has no answer for the servers that were named, or is nil.
func (c *Capacity) Failure() error {
	if best := c.best(); best != nil {
		return best.Failure()
	}
	return errors.New("no load met the target")
}

// best returns the run at the capacity, or nil.
func (c *Capacity) best() *Result {
	for _, step := range c.Steps {
		if step.Load == c.Capacity {
			return step.Run
		}
	}
	return nil
}

// span is the loads that a search may try.
type span struct{ lowest, first, highest int }

func (o CapacityOptions) span() (span, error) {
	var s span
	switch w := o.Workload; {
	case !(o.Percentile > 0 && o.Percentile <= 100) || o.Latency <= 0 || o.Duration <= 0:
		return s, errors.New("a search needs a percentile above 0 and at most 100, and a latency and a duration above 0")
	case o.From < 0 || o.To < 0 || (o.To > 0 && o.From > o.To):
		return s, fmt.Errorf("a search cannot run from %d to %d", o.From, o.To)
	case o.Vary == Rate && w.Scenario != Mix:
		return s, fmt.Errorf("scenario %s has no rate; vary the sessions", w.Scenario)
	case o.Vary == Rate:
		s = span{int(math.Ceil(fewestOps / o.Duration.Seconds())), cmp.Or(int(w.Rate), 1000), maxRate}
	case o.Vary == Sessions:
		// The margin covers the pollers of as many threads as a run is likely to have.
		s = span{w.Groups, w.Sessions, min(host.DescriptorLimit()-4*spareDescriptors, maxSessions, maxInFlight/max(w.Depth, 1))}
	default:
		return s, fmt.Errorf("a search cannot vary %q; use rate or sessions", o.Vary)
	}
	s.highest = max(min(cmp.Or(o.To, s.highest), s.highest), 1)
	s.first = max(min(cmp.Or(o.From, s.first), s.highest), 1)
	return s, nil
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

// stepTwice tries a load again if it misses. A second try that measures nothing leaves the first standing.
func (o CapacityOptions) stepTwice(ctx context.Context, load int) (Step, error) {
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
func (o CapacityOptions) step(ctx context.Context, load int) (Step, error) {
	options := o.Options
	w := &options.Workload
	if o.Vary == Rate {
		w.Rate = float64(load)
	} else {
		w.Sessions, w.Rate = load, w.Rate*float64(load)/float64(w.Sessions)
	}
	askedRate := w.Rate
	if w.Scenario == Mix {
		w.Rate = cmp.Or(askedRate, steadyRate)
	}
	run, runErr := Run(ctx, options)
	if run == nil || run.Interrupted {
		return Step{}, runErr
	}
	histogram, err := run.decode()
	if err != nil {
		return Step{}, err
	}
	latency := time.Duration(histogram.ValueAtPercentile(o.Percentile))
	step := Step{Load: load, LatencyMicros: float64(latency) / 1e3, Missed: o.missed(run, askedRate, latency), Run: run}
	if o.OnStep != nil {
		o.OnStep(step)
	}
	return step, runErr
}

func (o CapacityOptions) missed(run *Result, askedRate float64, latency time.Duration) string {
	// Whatever had begun in this share of a closed loop's time would have missed the target.
	stalledShare := (run.hiddenWaitMillis() - millis(o.Latency)) / 1e3 / run.Seconds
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
	}
	return ""
}

func (d Dimension) format(load int) string {
	if d == Sessions {
		return countOf(int64(load), "session")
	}
	return formatCount(int64(load)) + " " + unitRate
}

// String returns the curve and the verdict for a terminal.
func (c *Capacity) String() string { return c.table().String() }

func (c *Capacity) percentileName() string { return fmt.Sprintf("p%g", c.Percentile) }

func (c *Capacity) table() table {
	t := table{Header: []string{"load", "ops/s", "p50", c.percentileName(), "max", "generator", "target"}}
	for _, step := range c.Steps {
		generator := fmt.Sprintf("%.0f%% busy", 100*step.Run.Generator.CPU)
		if step.Run.Generator.Limited {
			generator += ", the limit"
		}
		verdict := cmp.Or(step.Missed, "met")
		if step.Missed == "" && step.MissedFirst != "" {
			verdict = "met on the second try (first: " + step.MissedFirst + ")"
		}
		run := step.Run
		t.Rows = append(t.Rows, []string{
			c.Vary.format(step.Load), formatNumber(run.OpsPerSec), run.formatLatency(run.Latency.P50),
			run.formatLatency(step.LatencyMicros), run.formatLatency(run.Latency.Max), generator, verdict,
		})
	}
	t.Notes = c.notes()
	return t
}

// notes gives the verdict, and the trouble in the two steps that it rests on.
func (c *Capacity) notes() (notes []string) {
	target := c.percentileName() + " within " + formatMicros(c.TargetMicros)
	switch {
	case c.Capacity == 0:
		notes = []string{fmt.Sprintf("No load that was tried kept %s.", target)}
	case c.Error != "":
		notes = []string{fmt.Sprintf("The highest load that kept %s was %s.", target, c.Vary.format(c.Capacity))}
	case c.AtLeast:
		notes = []string{fmt.Sprintf("Capacity: at least %s with %s. The search or the generator ended before the servers did.", c.Vary.format(c.Capacity), target)}
	default:
		notes = []string{fmt.Sprintf("Capacity: %s with %s.", c.Vary.format(c.Capacity), target)}
	}
	if c.Error != "" {
		reason, _, _ := strings.Cut(c.Error, "\n")
		notes = append(notes, "The search was cut short "+reason+".")
	}
	if best := c.best(); best != nil && c.Vary == Sessions {
		notes = append(notes, fmt.Sprintf("The load there: %v.", best.Settings.Workload))
	}
	for _, step := range c.Steps {
		if step.Load < c.Capacity {
			continue
		}
		for _, remark := range step.Run.remarks() {
			notes = append(notes, "At "+c.Vary.format(step.Load)+": "+remark)
		}
		if step.Load > c.Capacity {
			break
		}
	}
	return notes
}
