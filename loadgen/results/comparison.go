package results

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"rookery/loadgen/internal/format"
	"rookery/loadgen/workloads"
)

// Target is one side of a comparison. Exactly one of Servers, Rookery and JavaClasspath is set.
type Target struct {
	Name string `json:"name"`
	// Servers is the connect string of servers that are already running.
	Servers string `json:"servers,omitempty"`
	// Rookery is an executable to start as "Rookery serve zoo.cfg".
	Rookery string `json:"rookery,omitempty"`
	// JavaClasspath holds a Java ZooKeeper to start.
	JavaClasspath string `json:"java_classpath,omitempty"`
	// Version is what a server said of itself, if one did.
	Version string `json:"version,omitempty"`
}

// Comparison is the outcome of running the same workloads on several targets.
type Comparison struct {
	Workloads []ComparedWorkload `json:"workloads"`
	// Finished says that every repeat of every workload was tried.
	Finished bool     `json:"finished"`
	Targets  []Target `json:"targets"`
	// Method says in words how the figures were taken.
	Method  []string  `json:"method"`
	Start   time.Time `json:"start"`
	Machine Machine   `json:"machine"`
}

// ComparedWorkload is one workload on every target.
type ComparedWorkload struct {
	Workload workloads.Workload `json:"workload"`
	// Measure names the figure that is compared, and Unit its unit: "ops/s", "ms", "MiB" or "B".
	Measure string `json:"measure"`
	Unit    string `json:"unit"`
	// Figures follows the order of the targets. It holds the complete rounds, and is empty if Error is set.
	Figures []TargetFigures `json:"sides"`
	Details []Detail        `json:"details,omitempty"`
	Error   string          `json:"error,omitempty"`
}

// Detail is a further figure of a workload, beside the one that it is compared by. A count has no Unit.
type Detail struct {
	Measure string          `json:"measure"`
	Unit    string          `json:"unit"`
	Figures []TargetFigures `json:"sides"`
}

// AllFigures returns the figure that the workload is compared by, and then its Details.
func (c ComparedWorkload) AllFigures() []Detail {
	return append([]Detail{{Measure: c.Measure, Unit: c.Unit, Figures: c.Figures}}, c.Details...)
}

// TargetFigures is one target's figures for one workload.
type TargetFigures struct {
	Target string    `json:"target"`
	Values []float64 `json:"values"`
	// Value is the median of Values.
	Value float64 `json:"value"`
	// Ratio is how many times better the first target did than this one. Its 95%
	// confidence interval runs from RatioLow to RatioHigh, and needs two repeats. There is no ratio to a figure of 0.
	Ratio     float64 `json:"ratio,omitempty"`
	RatioLow  float64 `json:"ratio_low,omitempty"`
	RatioHigh float64 `json:"ratio_high,omitempty"`
	// These are medians over the repeats, summed over the servers, for started servers only.
	CPUMicrosPerOp float64 `json:"cpu_us_per_op,omitempty"`
	RSSBytes       int64   `json:"rss_bytes,omitempty"`
	Runs           []*Run  `json:"runs,omitempty"`
}

// RatioText gives the Ratio, or a dash if there is none.
func (f TargetFigures) RatioText() string {
	if f.Ratio == 0 {
		return "-"
	}
	return format.Ratio(f.Ratio)
}

// String returns the comparison as a table for a terminal.
func (c *Comparison) String() string { return c.Table().String() }

// Table has a row for each workload, and every run's remarks as notes.
func (c *Comparison) Table() format.Table {
	t := format.Table{Header: []string{"workload", "measure"}}
	for _, target := range c.Targets {
		t.Header = append(t.Header, target.Name)
	}
	for i := 1; i < len(c.Targets); i++ {
		name := "ratio"
		if len(c.Targets) > 2 {
			name += " to " + c.Targets[i].Name
		}
		t.Header = append(t.Header, name, "spread")
	}
	if slices.ContainsFunc(c.Targets, func(t Target) bool { return t.Servers == "" }) {
		t.Header = append(t.Header, "CPU µs/op", "RSS MiB")
	}
	for _, compared := range c.Workloads {
		if len(compared.Figures) == 0 {
			t.Notes = append(t.Notes, compared.FailureLine())
			continue
		}
		for i, figure := range compared.AllFigures() {
			name, row := compared.Workload.Name, figure.cells()
			if i == 0 {
				row = slices.Concat([]string{name}, row, compared.costCells())
			} else {
				when, _, _ := strings.Cut(figure.Measure, ":")
				name, row = name+", "+when+",", append([]string{""}, row...)
			}
			t.Rows = append(t.Rows, append(row, " ", " ")[:min(len(row)+2, len(t.Header))]) // Blank cells keep the last columns in line.
			for _, side := range figure.Figures {
				for _, remark := range distinctRemarks(side.Runs) {
					t.Notes = append(t.Notes, fmt.Sprintf("%s on %s: %s", name, side.Target, remark))
				}
			}
		}
	}
	if last := len(c.Workloads) - 1; !c.Finished && last >= 0 && len(c.Workloads[last].Figures) > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("The comparison is unfinished: it ends after round %d of %s.",
			len(c.Workloads[last].Figures[0].Values), c.Workloads[last].Workload.Name))
	} else if !c.Finished {
		t.Notes = append(t.Notes, "The comparison is unfinished.")
	}
	return t
}

// FailureLine says in a line why the workload failed.
func (c ComparedWorkload) FailureLine() string {
	reason, _, _ := strings.Cut(c.Error, "\n")
	return c.Workload.Name + " failed " + reason
}

func (d Detail) cells() []string {
	var values, ratios []string
	for i, side := range d.Figures {
		values = append(values, strings.TrimSpace(format.Value(side.Value, d.Unit)))
		if i == 0 {
			continue
		}
		spread := "-"
		if side.RatioHigh > 1000*side.RatioLow { // As few and noisy repeats give.
			spread = "too wide"
		} else if side.RatioHigh > 0 {
			spread = format.Number(side.RatioLow) + " to " + format.Number(side.RatioHigh)
		}
		ratios = append(ratios, side.RatioText(), spread)
	}
	return slices.Concat([]string{d.Measure}, values, ratios)
}

func (c ComparedWorkload) costCells() []string {
	orDash := func(v float64) string {
		if v == 0 {
			return "-"
		}
		return format.Number(v)
	}
	var cpu, rss []string
	for _, side := range c.Figures {
		cpu, rss = append(cpu, orDash(side.CPUMicrosPerOp)), append(rss, orDash(float64(side.RSSBytes)/(1<<20)))
	}
	return []string{strings.Join(cpu, " / "), strings.Join(rss, " / ")}
}
