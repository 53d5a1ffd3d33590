package results

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"rookery/loadgen/internal/format"
)

// Dimension is what a capacity search varies.
type Dimension string

// The dimensions.
const (
	// Rate varies an open loop's operations a second.
	Rate Dimension = "rate"
	// Sessions varies the number of sessions. In an open loop, each keeps its share of the workload's rate.
	// A mix with no rate runs at 1,000 operations a second, however many they are.
	Sessions Dimension = "sessions"
)

// Capacity is the outcome of a capacity search.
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
	// WorkloadRate is the rate of the workload itself, in a search for the rate, or 0 if it has none.
	WorkloadRate float64 `json:"workload_rate,omitempty"`
	// RanOut is what was short at the lowest load that missed the target, if any did.
	RanOut *Shortage `json:"ran_out,omitempty"`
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
	MissedFirst string `json:"missed_first,omitempty"`
	Run         *Run   `json:"run"`
}

// Failure says why the search has no answer for the servers that were named, or is nil.
func (c *Capacity) Failure() error {
	if best := c.best(); best != nil {
		return best.Failure()
	}
	return errors.New("no load met the target")
}

// best returns the run at the capacity, or nil.
func (c *Capacity) best() *Run {
	for _, step := range c.Steps {
		if step.Load == c.Capacity {
			return step.Run
		}
	}
	return nil
}

// Describe gives a load with its unit.
func (d Dimension) Describe(load int) string {
	if d == Sessions {
		return format.CountOf(int64(load), "session")
	}
	return format.Count(int64(load)) + " " + format.UnitRate
}

// String returns the curve and the verdict for a terminal.
func (c *Capacity) String() string { return c.Table().String() }

// PercentileName names the target's percentile, such as "p99".
func (c *Capacity) PercentileName() string { return fmt.Sprintf("p%g", c.Percentile) }

// Table has a row for each step, and the conclusion as notes.
func (c *Capacity) Table() format.Table {
	t := format.Table{Header: []string{"load", "ops/s", "p50", c.PercentileName(), "max", "generator", "target"}}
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
			c.Vary.Describe(step.Load), format.Number(run.OpsPerSec), run.formatLatency(run.Latency.P50),
			run.formatLatency(step.LatencyMicros), run.formatLatency(run.Latency.Max), generator, verdict,
		})
	}
	t.Notes = c.notes()
	return t
}

// notes gives the verdict, and the trouble in the two steps that it rests on.
func (c *Capacity) notes() (notes []string) {
	target := c.PercentileName() + " within " + format.Micros(c.TargetMicros)
	switch {
	case c.Capacity == 0:
		notes = []string{fmt.Sprintf("No load that was tried kept %s.", target)}
	case c.Error != "":
		notes = []string{fmt.Sprintf("The highest load that kept %s was %s.", target, c.Vary.Describe(c.Capacity))}
	case c.AtLeast:
		notes = []string{fmt.Sprintf("Capacity: at least %s with %s. The search or the generator ended before the servers did.", c.Vary.Describe(c.Capacity), target)}
	default:
		notes = []string{fmt.Sprintf("Capacity: %s with %s.", c.Vary.Describe(c.Capacity), target)}
	}
	if best := c.best(); best != nil && c.WorkloadRate > 0 {
		note := fmt.Sprintf("That is %s times the workload's own rate.", format.Number(float64(c.Capacity)/c.WorkloadRate))
		if best.Events != nil {
			note += " The ops/s column also counts the operations that follow notifications."
		}
		notes = append(notes, note)
	}
	if c.RanOut != nil {
		notes = append(notes, fmt.Sprintf("What ran out first: %s (%s).", c.RanOut.What, c.RanOut.Evidence))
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
			notes = append(notes, "At "+c.Vary.Describe(step.Load)+": "+remark)
		}
		if step.Load > c.Capacity {
			break
		}
	}
	return notes
}
