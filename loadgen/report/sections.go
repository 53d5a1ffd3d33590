package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"rookery/loadgen/internal/chart"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/results"
)

// section is a part of a report's page.
type section struct {
	Title, Lead string
	Minor       bool
	// Verdicts come first, since they are what a reader wants to know.
	Verdicts []verdict
	// Tables come before Table, and After follows the Figures.
	Tables  []format.Table
	Table   format.Table
	After   []format.Table
	Figures []figure
	Method  []string
}

type verdict struct {
	Text string
	Bad  bool
}

type figure struct {
	Name       string
	Wide, Full bool
	chart      chart.Chart
}

func (r *Report) sections() (sections []section, err error) {
	for _, comparison := range r.Comparisons {
		sections = append(sections, comparisonOverview(comparison))
		for _, compared := range comparison.Workloads {
			if len(compared.Figures) == 0 {
				continue
			}
			s, err := workloadSection(compared)
			if err != nil {
				return nil, err
			}
			sections = append(sections, s)
		}
	}
	for _, capacity := range r.Capacities {
		sections = append(sections, capacitySection(capacity))
	}
	if len(r.Runs) > 1 {
		sections = append(sections, runsOverview(r.Runs))
	}
	for _, run := range r.Runs {
		s, err := runSection(run)
		if err != nil {
			return nil, err
		}
		sections = append(sections, s)
	}
	uses := map[string]int{}
	for _, s := range sections {
		for i, f := range s.Figures {
			uses[f.Name]++
			if uses[f.Name] > 1 {
				s.Figures[i].Name += "-" + strconv.Itoa(uses[f.Name])
			}
		}
	}
	return sections, nil
}

func describeMachine(m results.Machine, start time.Time) string {
	return fmt.Sprintf("Measured at %s from %s: %s/%s, %d cores %s",
		start.UTC().Format("2006-01-02 15:04 MST"), m.Host, m.OS, m.Arch, m.Cores, m.Processor)
}

func comparisonOverview(c *results.Comparison) section {
	var names []string
	for _, target := range c.Targets {
		names = append(names, target.Name)
	}
	s := section{Title: strings.Join(names, " against "), Lead: describeMachine(c.Machine, c.Start), Table: c.Table(), Method: c.Method}
	for _, target := range c.Targets {
		if target.Version != "" {
			s.Method = append(slices.Clip(s.Method), fmt.Sprintf("%s gave its version as %s.", target.Name, target.Version))
		}
	}
	for i := 1; i < len(names); i++ {
		bars := chart.Bars{
			Title: fmt.Sprintf("How many times better %s did than %s", names[0], names[i]),
			X:     chart.Axis{Label: "ratio, with its 95% interval; the dashed line is equality", Format: format.Ratio},
		}
		for _, compared := range c.Workloads {
			if compared.Error != "" {
				bars.Bars = append(bars.Bars, chart.Bar{Name: compared.Workload.Name + " (" + compared.Measure + ")", Label: "failed"})
			} else if len(compared.Figures) > i {
				side := compared.Figures[i]
				bars.Bars = append(bars.Bars, chart.Bar{
					Name: compared.Workload.Name + " (" + compared.Measure + ")", Label: side.RatioText(),
					Value: side.Ratio, Low: side.RatioLow, High: side.RatioHigh,
				})
			}
		}
		if len(bars.Bars) > 0 {
			s.Figures = append(s.Figures, figure{Name: "ratios", Wide: true, chart: bars})
		}
	}
	return s
}

func workloadSection(c results.ComparedWorkload) (section, error) {
	s := section{Title: c.Workload.Name, Lead: c.Workload.String(), Minor: true}
	s.Table.Header = []string{"target", c.Measure + " in each repeat"}
	if len(c.Figures[0].Runs) == 0 {
		s.Lead = format.CountOf(int64(c.Workload.Sessions), "session") + ", " + format.CountOf(int64(c.Workload.Znodes), "znode")
	} else {
		s.Table.Header = append(s.Table.Header, "p50", "p99", "p99.9", "max")
	}
	latency, throughput := percentileChart(), timeChart("Throughput over time", "seconds, one repeat after another", format.UnitRate)
	for _, side := range c.Figures {
		var values []string
		for _, value := range side.Values {
			values = append(values, format.Value(value, c.Unit))
		}
		row := []string{side.Target, strings.Join(values, "; ")}
		if len(side.Runs) > 0 {
			var repeats []results.Summary
			rates := chart.Series{Name: side.Target}
			for i, run := range side.Runs {
				repeats = append(repeats, run.Summary)
				offset := float64(i) * run.Settings.DurationSeconds
				rates.Strokes = append(rates.Strokes, overTime(run.PerSecond, offset, func(s results.Summary) float64 { return s.OpsPerSec }))
			}
			all, err := results.AddSummaries(repeats)
			if err != nil {
				return s, err
			}
			curve, err := byPercentile(all, side.Target)
			if err != nil {
				return s, err
			}
			row = append(row, all.LatencyCells()...)
			latency.Series, throughput.Series = append(latency.Series, curve), append(throughput.Series, rates)
		}
		s.Table.Rows = append(s.Table.Rows, row)
	}
	if len(latency.Series) > 0 {
		s.Figures = []figure{{Name: c.Workload.Name + "-latency", chart: latency}, {Name: c.Workload.Name + "-throughput", chart: throughput}}
	}
	return s, nil
}

func capacitySection(c *results.Capacity) section {
	first := c.Steps[0].Run
	curve := chart.Lines{
		Title: "Latency against load",
		X:     chart.Axis{Label: "operations a second", Format: formatTick},
		Y:     chart.Axis{Label: format.UnitTime, Log: true, Format: formatTick},
	}
	if c.Vary == results.Sessions {
		curve.X.Label = "sessions"
	}
	var tail, median []chart.Point
	for _, step := range c.Steps {
		tail = append(tail, chart.Point{X: float64(step.Load), Y: step.LatencyMicros / 1e3})
		median = append(median, chart.Point{X: float64(step.Load), Y: step.Run.Latency.P50 / 1e3})
	}
	target := []chart.Point{{Y: c.TargetMicros / 1e3}, {X: tail[len(tail)-1].X, Y: c.TargetMicros / 1e3}}
	curve.Series = []chart.Series{
		{Name: "p50", Strokes: [][]chart.Point{median}, Dots: true},
		{Name: c.PercentileName(), Strokes: [][]chart.Point{tail}, Dots: true},
		{Name: "target", Strokes: [][]chart.Point{target}, Dashed: true},
	}
	return section{
		Title: fmt.Sprintf("Capacity of %s for %s", first.Settings.Servers, first.Settings.Workload.Name),
		Lead:  describeMachine(first.Machine, first.Start), Table: c.Table(), Figures: []figure{{Name: "capacity", chart: curve}},
		After: []format.Table{capacityFigures(c)},
		Method: append(runMethod(first), fmt.Sprintf("That is the lowest step; the others differ in %s. The load doubled until it missed the target "+
			"twice running, and the gap was then narrowed to 5%%. A step also missed if it had errors, lost a connection or did not hold its rate.", c.Vary)),
	}
}

// capacityFigures has each server's own figures at each step.
func capacityFigures(c *results.Capacity) (all format.Table) {
	for _, step := range c.Steps {
		t := step.Run.FigureTable()
		if len(t.Header) >= len(all.Header) {
			all = format.Table{Header: append([]string{"load"}, t.Header...), Labels: 3}
		}
	}
	for _, step := range c.Steps {
		t := step.Run.FigureTable()
		for _, row := range t.Rows {
			cells := []string{c.Vary.Describe(step.Load)}
			for _, column := range all.Header[1:] {
				cells = append(cells, "-")
				if i := slices.Index(t.Header, column); i >= 0 {
					cells[len(cells)-1] = row[i]
				}
			}
			all.Rows = append(all.Rows, cells)
		}
	}
	return all
}

func runsOverview(runs []*results.Run) section {
	t := format.Table{Header: []string{"workload", "servers", "ops/s", "errors", "p50", "p99", "p99.9", "max", "warnings"}}
	for _, r := range runs {
		t.Rows = append(t.Rows, slices.Concat(
			[]string{r.Settings.Workload.Name, r.Settings.Servers, format.Number(r.OpsPerSec), format.Count(r.Errors)},
			r.LatencyCells(), []string{strconv.Itoa(len(r.Warnings))}))
	}
	return section{Title: "Runs", Table: t}
}
