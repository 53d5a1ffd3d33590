package results

import (
	"fmt"
	"maps"
	"slices"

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
	text := format.Printable(r.title()) + "\n"
	if servers := r.ServerTable(); len(servers.Rows) > 0 {
		text += servers.String() + "\n"
	}
	return text + r.Table().String()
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

// Table has a row for each operation, and the remarks as notes.
func (r *Run) Table() format.Table {
	t := format.Table{Header: append([]string{"operation"}, summaryHeader...)}
	add := func(name string, s Summary) { t.Rows = append(t.Rows, append([]string{name}, s.cells()...)) }
	for _, name := range slices.Sorted(maps.Keys(r.PerOperation)) {
		add(name, r.PerOperation[name])
	}
	if len(t.Rows) != 1 {
		add("all", r.Summary)
	}
	t.Notes = []string{fmt.Sprintf("Measured for %.1f s; the generator was %.0f%% busy.", r.Seconds, 100*r.Generator.CPU)}
	t.Notes = append(t.Notes, r.remarks()...)
	return t
}
