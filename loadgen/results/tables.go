package results

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rookery/loadgen/internal/format"
)

// formatLatency shows no figure where nothing was timed, since 0 would look fast.
func (s Summary) formatLatency(us float64) string {
	if s.timed() == 0 {
		return "-"
	}
	return format.Micros(us)
}

// LatencyCells returns p50, p99, p99.9 and the maximum, as text.
func (s Summary) LatencyCells() []string {
	l := s.Latency
	return []string{s.formatLatency(l.P50), s.formatLatency(l.P99), s.formatLatency(l.P999), s.formatLatency(l.Max)}
}

// summaryHeader names the cells of a Summary.
var summaryHeader = []string{"ops", "ops/s", "errors", "p50", "p99", "p99.9", "max"}

func (s Summary) cells() []string {
	return append([]string{format.Count(s.Ops), format.Number(s.OpsPerSec), format.Count(s.Errors)}, s.LatencyCells()...)
}

// String describes s in a line.
func (s Summary) String() string {
	text := fmt.Sprintf("%s, p50 %s, p99 %s, %s errors",
		format.Value(s.OpsPerSec, format.UnitRate), s.formatLatency(s.Latency.P50), s.formatLatency(s.Latency.P99), format.Count(s.Errors))
	if s.Unanswered > 0 {
		text += ", " + format.Count(s.Unanswered) + " unanswered"
	}
	return text
}

// String returns the result as tables for a terminal.
func (r *Run) String() string {
	var tables []string
	for _, table := range []format.Table{r.ServerTable(), r.FigureTable(), r.PhaseTable(), r.Table(), r.FaultTable(), r.TargetTable()} {
		if len(table.Rows) > 0 {
			tables = append(tables, table.String())
		}
	}
	if r.Verification != nil {
		tables = append(tables, strings.TrimPrefix(format.Table{Notes: r.Verification.Sentences()}.String(), "\n"))
	}
	return format.Printable(r.title()) + "\n" + strings.Join(tables, "\n")
}

func (r *Run) title() string {
	return fmt.Sprintf("%s on %s: %v", r.Settings.Workload.Name, r.Settings.Servers, r.Settings.Workload)
}

// ServerTable has no rows for a single server, whose figures are the totals.
func (r *Run) ServerTable() format.Table {
	if len(r.PerServer) < 2 {
		return format.Table{}
	}
	t := format.Table{Header: append([]string{"server", "sessions"}, summaryHeader...)}
	for _, server := range r.PerServer {
		sessions := format.Count(int64(server.Sessions))
		if server.SessionsAtEnd != server.Sessions {
			sessions += " to " + format.Count(int64(server.SessionsAtEnd))
		}
		t.Rows = append(t.Rows, append([]string{server.Address, sessions}, server.cells()...))
	}
	return t
}

// eventRow names the delay of notifications, which is no operation and so comes after the total.
const eventRow = "event delay"

// rows has one for each operation, and for their total unless there is only one.
func (p Part) rows(total string) (rows [][]string) {
	add := func(name string, s Summary) { rows = append(rows, append([]string{name}, s.cells()...)) }
	for _, name := range slices.Sorted(maps.Keys(p.PerOperation)) {
		add(name, p.PerOperation[name])
	}
	if len(rows) == 0 || (len(rows) > 1 && total != "") {
		add(cmp.Or(total, "-"), p.Summary)
	}
	if p.Events != nil {
		add(eventRow, *p.Events)
	}
	return rows
}

// Table has a row for each operation of each population, and the remarks as notes.
func (r *Run) Table() format.Table {
	t := format.Table{Header: append([]string{"operation"}, summaryHeader...), Rows: r.Whole().rows("all")}
	if len(r.PerPopulation) > 1 {
		t.Header, t.Rows, t.Labels = append([]string{"population"}, t.Header...), nil, 2
		for _, population := range r.PerPopulation {
			for _, row := range population.rows("") {
				t.Rows = append(t.Rows, append([]string{population.Name}, row...))
			}
		}
		t.Rows = append(t.Rows, append([]string{"all", "all"}, r.cells()...))
	}
	t.Notes = []string{fmt.Sprintf("Measured for %.1f s; the generator was %.0f%% busy.", r.Seconds, 100*r.Generator.CPU)}
	t.Notes = append(t.Notes, r.remarks()...)
	return t
}

// PhaseTable has a row for each population in each phase.
func (r *Run) PhaseTable() format.Table {
	t := format.Table{Header: slices.Concat([]string{"phase", "population"}, summaryHeader, []string{"event p99"}), Labels: 2}
	add := func(phase, population string, part Part) {
		delay := "-"
		if part.Events != nil {
			delay = part.Events.formatLatency(part.Events.Latency.P99)
		}
		t.Rows = append(t.Rows, slices.Concat([]string{phase, population}, part.cells(), []string{delay}))
	}
	for i, phase := range r.PerPhase {
		for _, population := range r.PerPopulation {
			if len(r.PerPopulation) > 1 && i < len(population.PerPhase) {
				add(phase.Name, population.Name, population.PerPhase[i])
			}
		}
		add(phase.Name, "all", phase)
	}
	return t
}
