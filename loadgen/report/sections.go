package report

import (
	"fmt"
	"maps"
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
	// Servers comes before Table, and is shown only if it has rows.
	Servers, Table format.Table
	Figures        []figure
	Method         []string
}

type figure struct {
	Name  string
	Wide  bool
	chart chart.Chart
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
				rates.Strokes = append(rates.Strokes, overTime(run, offset, func(s results.Summary) float64 { return s.OpsPerSec }))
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
		Method: append(runMethod(first), fmt.Sprintf("That is the lowest step; the others differ in %s. The load doubled until it missed the target "+
			"twice running, and the gap was then narrowed to 5%%. A step also missed if it had errors, lost a connection or did not hold its rate.", c.Vary)),
	}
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

func runSection(r *results.Run) (section, error) {
	latency := percentileChart()
	for _, name := range slices.Sorted(maps.Keys(r.PerOperation)) {
		curve, err := byPercentile(r.PerOperation[name], name)
		if err != nil {
			return section{}, err
		}
		latency.Series = append(latency.Series, curve)
	}
	series := func(name string, value func(results.Summary) float64) chart.Series {
		return chart.Series{Name: name, Strokes: [][]chart.Point{overTime(r, 0, value)}}
	}
	throughput := timeChart("Throughput over time", "seconds", format.UnitRate)
	throughput.Series = []chart.Series{series("succeeded", func(s results.Summary) float64 { return s.OpsPerSec })}
	if r.Errors > 0 {
		throughput.Series = append(throughput.Series, series("failed", func(s results.Summary) float64 { return float64(s.Errors) }))
	}
	history := timeChart("Latency over time", "seconds", format.UnitTime)
	history.Y.Log = true
	history.Series = []chart.Series{
		series("p50", func(s results.Summary) float64 { return s.Latency.P50 / 1e3 }),
		series("p99", func(s results.Summary) float64 { return s.Latency.P99 / 1e3 }),
		series("max", func(s results.Summary) float64 { return s.Latency.Max / 1e3 }),
	}
	name := r.Settings.Workload.Name
	return section{
		Title: name + " on " + r.Settings.Servers, Lead: describeMachine(r.Machine, r.Start),
		Servers: r.ServerTable(), Table: r.Table(), Method: runMethod(r),
		Figures: []figure{
			{Name: name + "-latency", chart: latency}, {Name: name + "-throughput", chart: throughput}, {Name: name + "-history", chart: history},
		},
	}, nil
}

func runMethod(r *results.Run) []string {
	w := r.Settings.Workload
	loop := "The loop was closed: a session started an operation whenever it had room, and latency counts from then."
	if w.Rate > 0 {
		loop = "The loop was open: operations were due on a fixed schedule, and latency counts from the time that each was due."
	}
	size := strconv.Itoa(w.ValueBytes)
	if w.MaxValueBytes > w.ValueBytes {
		size += " to " + strconv.Itoa(w.MaxValueBytes)
	}
	if r.Settings.TLS {
		loop += " Connections used TLS."
	}
	return []string{loop, fmt.Sprintf("Measured for %g s after a warm-up of %g s. Generators: %d, threads: %d. Every reply was checked.",
		r.Settings.DurationSeconds, r.Settings.WarmupSeconds, r.Generator.Count, r.Settings.Threads),
		fmt.Sprintf("Load: %v; values of %s bytes, %s keys, seed %d.", w, size, w.Keys, w.Seed)}
}
