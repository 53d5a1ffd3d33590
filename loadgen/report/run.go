package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"rookery/loadgen/internal/chart"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

func runSection(r *results.Run) (section, error) {
	name := r.Settings.Workload.Name
	s := section{
		Title: name + " on " + r.Settings.Servers, Lead: describeMachine(r.Machine, r.Start), Verdicts: verdicts(r),
		Tables: []format.Table{r.TargetTable(), r.FaultTable()}, Table: r.Table(),
		After: []format.Table{r.PhaseTable(), r.ServerTable(), r.FigureTable()}, Method: runMethod(r),
	}
	s.Figures = slices.Concat(clientTimelines(r), serverTimelines(r))
	parts := []results.Part{r.Whole()}
	if len(r.PerPopulation) > 1 {
		parts = nil
		for _, population := range r.PerPopulation {
			parts = append(parts, population.Part)
		}
	}
	for _, part := range parts {
		f, err := percentileFigure(part)
		if err != nil {
			return s, err
		}
		s.Figures = append(s.Figures, f)
	}
	for i := range s.Figures {
		s.Figures[i].Name = name + "-" + s.Figures[i].Name
	}
	return s, nil
}

func verdicts(r *results.Run) (list []verdict) {
	for _, missed := range r.MissedTargets() {
		list = append(list, verdict{Text: "Missed: " + missed.String() + ".", Bad: true})
	}
	if len(list) == 0 && len(r.Targets) > 0 {
		list = append(list, verdict{Text: "Every target was met."})
	}
	if v := r.Verification; v != nil {
		for _, sentence := range v.Sentences() {
			list = append(list, verdict{Text: sentence, Bad: len(v.Problems) > 0})
		}
	}
	return list
}

func percentileFigure(part results.Part) (figure, error) {
	name, latency, curves := "latency", percentileChart(), maps.Clone(part.PerOperation)
	if part.Name != "" {
		name, latency.Title = part.Name+"-latency", latency.Title+": "+part.Name
	}
	order := slices.Sorted(maps.Keys(curves))
	if part.Events != nil && curves != nil {
		order, curves["event delay"] = append(order, "event delay"), *part.Events
	}
	for _, operation := range order {
		curve, err := byPercentile(curves[operation], operation)
		if err != nil {
			return figure{}, err
		}
		latency.Series = append(latency.Series, curve)
	}
	return figure{Name: name, chart: latency}, nil
}

// timeline is a chart over the measurement, with its faults and phases. They all have one time axis.
func timeline(r *results.Run, title, unit string) chart.Lines {
	lines := timeChart(title, "seconds", unit)
	lines.Wide, lines.End = true, float64(len(r.PerSecond))
	for _, fault := range r.Faults {
		lines.Marks = append(lines.Marks, chart.Span{Name: fault.String(), From: fault.At, To: fault.Until})
	}
	var at float64
	for _, phase := range r.Settings.Workload.Phases {
		end := at + time.Duration(phase.Duration).Seconds()
		if at < lines.End {
			lines.Sections = append(lines.Sections, chart.Span{Name: phase.Name, From: at, To: end})
		}
		at = end
	}
	return lines
}

func secondsSeries(name string, seconds []results.Summary, value func(results.Summary) float64) chart.Series {
	return chart.Series{Name: name, Strokes: [][]chart.Point{overTime(seconds, 0, value)}}
}

func p99(s results.Summary) float64 { return s.Latency.P99 / 1e3 }

func percentileSeries(seconds []results.Summary) []chart.Series {
	return []chart.Series{
		secondsSeries("p50", seconds, func(s results.Summary) float64 { return s.Latency.P50 / 1e3 }),
		secondsSeries("p99", seconds, p99),
		secondsSeries("max", seconds, func(s results.Summary) float64 { return s.Latency.Max / 1e3 }),
	}
}

func clientTimelines(r *results.Run) []figure {
	rate := func(s results.Summary) float64 { return s.OpsPerSec }
	throughput, history := timeline(r, "Throughput over time", format.UnitRate), timeline(r, "Latency over time", format.UnitTime)
	history.Y.Log = true
	if len(r.PerPopulation) > 1 {
		history.Title = "p99 latency over time"
		for _, population := range r.PerPopulation {
			throughput.Series = append(throughput.Series, secondsSeries(population.Name, population.PerSecond, rate))
			history.Series = append(history.Series, secondsSeries(population.Name, population.PerSecond, p99))
		}
	} else {
		throughput.Series = []chart.Series{secondsSeries("succeeded", r.PerSecond, rate)}
		history.Series = percentileSeries(r.PerSecond)
	}
	figures := []figure{{Name: "throughput", Full: true, chart: throughput}, {Name: "history", Full: true, chart: history}}
	if r.Events != nil {
		delay := timeline(r, "Event delay over time", format.UnitTime)
		delay.Y.Log, delay.Series = true, percentileSeries(r.EventsPerSecond)
		figures = append(figures, figure{Name: "events", Full: true, chart: delay})
	}
	if r.Errors == 0 && r.Reconnects == 0 {
		return figures
	}
	trouble := timeline(r, "Errors, reconnects and expiries", "in each second")
	trouble.Series = []chart.Series{
		secondsSeries("errors", r.PerSecond, func(s results.Summary) float64 { return float64(s.Errors) }),
		secondsSeries("reconnects", r.PerSecond, func(s results.Summary) float64 { return float64(s.LostConnections) }),
		secondsSeries("expiries", r.PerSecond, func(s results.Summary) float64 { return float64(s.Expiries) }),
	}
	if r.LostConnections == 0 && r.Reconnects > 0 {
		trouble.Title, trouble.Series = "Errors", trouble.Series[:1] // An earlier release kept only the total.
	}
	return append(figures, figure{Name: "errors", Full: true, chart: trouble})
}

// serverTimelines has a chart for each figure that the servers gave. A line breaks where its server gave none.
func serverTimelines(r *results.Run) (figures []figure) {
	for _, wanted := range []struct {
		name, title, unit string
		figure            results.Figure
	}{
		{"cpu", "Servers: CPU", "cores", results.CPUCores}, {"fsync", "Servers: mean fsync", format.UnitTime, results.FsyncMillis},
		{"queue", "Servers: requests waiting", "requests", results.Outstanding}, {"memory", "Servers: resident memory", format.UnitMemory, results.ResidentMiB},
	} {
		lines, given := timeline(r, wanted.title, wanted.unit), false
		for _, server := range r.ServerFigures {
			strokes := [][]chart.Point{nil}
			for _, sample := range server.Samples {
				if value, ok := sample.Figures[wanted.figure]; ok {
					strokes[len(strokes)-1], given = append(strokes[len(strokes)-1], chart.Point{X: min(sample.At, lines.End), Y: value}), true
				} else if strokes[len(strokes)-1] != nil {
					strokes = append(strokes, nil)
				}
			}
			lines.Series = append(lines.Series, chart.Series{Name: server.Address, Strokes: strokes})
		}
		if given {
			figures = append(figures, figure{Name: wanted.name, Full: true, chart: lines})
		}
	}
	return figures
}

func runMethod(r *results.Run) (method []string) {
	w := r.Settings.Workload
	if slices.ContainsFunc(w.All(), workloads.Workload.IsClosedLoop) {
		method = append(method, "In a closed loop, a session started an operation whenever it had room, and latency counts from then.")
	}
	if w.Rate > 0 {
		method = append(method, "In an open loop, operations were due on a fixed schedule, and latency counts from the time that each was due.")
	}
	if r.Events != nil {
		method = append(method, "Event delay runs from the sending of a write to the arrival of each notification of it.")
	}
	if len(r.Faults) > 0 {
		method = append(method, "An outage is a stretch in which some session always lacked a connection, or had heard no answer for 50 ms or more. "+
			"A fault's figures run until the next fault, and it is recovered from when its longest outage ends.")
	}
	if r.Settings.TLS {
		method = append(method, "Connections used TLS.")
	}
	method = append(method, fmt.Sprintf("Measured for %g s after a warm-up of %g s. Generators: %d, threads: %d, seed: %d. Every reply was checked.",
		r.Settings.DurationSeconds, r.Settings.WarmupSeconds, r.Generator.Count, r.Settings.Threads, w.Seed))
	for _, server := range r.ServerFigures {
		if server.Version != "" {
			method = append(method, fmt.Sprintf("%s gave its version as %s.", server.Address, server.Version))
		}
	}
	for _, population := range w.All() {
		text := fmt.Sprintf("Load of %s: %v", population.Name, population)
		if w.UsesOwnPath(population) {
			text += "; " + describeValues(population.OwnPath())
		}
		method = append(method, text+".")
	}
	for _, name := range slices.Sorted(maps.Keys(w.Paths)) {
		method = append(method, fmt.Sprintf("Path %s: %s, %s.", name, format.CountOf(int64(w.Paths[name].Znodes), "znode"), describeValues(w.Paths[name])))
	}
	return method
}

func describeValues(path workloads.Path) string {
	size := strconv.Itoa(path.ValueBytes)
	if path.MaxValueBytes > path.ValueBytes {
		size += " to " + strconv.Itoa(path.MaxValueBytes)
	}
	return fmt.Sprintf("values of %s bytes, %s keys", size, path.Keys)
}
