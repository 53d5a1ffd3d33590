package bench

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// table is a result as a terminal and a report both show it.
type table struct {
	Header []string
	Rows   [][]string
	Notes  []string
}

func (t table) String() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range slices.Concat([][]string{t.Header}, t.Rows) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(columns, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	columns.Flush()
	for _, note := range t.Notes {
		fmt.Fprintln(&text, printable(note))
	}
	return text.String()
}

// printable keeps names from files and servers from steering a terminal.
func printable(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}

// formatNumber gives at least three digits, with thousands marked.
func formatNumber(v float64) string {
	if v >= 99.95 {
		return message.NewPrinter(language.English).Sprintf("%.0f", v)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func formatCount(n int64) string { return message.NewPrinter(language.English).Sprint(n) }

// countOf gives a count with its noun, whose plural takes an s.
func countOf(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return formatCount(n) + " " + noun
}

func formatValue(v float64, unit string) string { return formatNumber(v) + " " + unit }

func formatMicros(us float64) string { return formatValue(us/1e3, unitTime) }

// formatLatency shows no figure where nothing was timed, since 0 would look fast.
func (s Summary) formatLatency(us float64) string {
	if s.timed() == 0 {
		return "-"
	}
	return formatMicros(us)
}

func (s Summary) latencyCells() []string {
	l := s.Latency
	return []string{s.formatLatency(l.P50), s.formatLatency(l.P99), s.formatLatency(l.P999), s.formatLatency(l.Max)}
}

// summaryHeader names the cells of a Summary.
var summaryHeader = []string{"ops", "ops/s", "errors", "p50", "p99", "p99.9", "max"}

func (s Summary) cells() []string {
	return append([]string{formatCount(s.Ops), formatNumber(s.OpsPerSec), formatCount(s.Errors)}, s.latencyCells()...)
}

// String describes s in a line.
func (s Summary) String() string {
	text := fmt.Sprintf("%s, p50 %s, p99 %s, %s errors",
		formatValue(s.OpsPerSec, unitRate), s.formatLatency(s.Latency.P50), s.formatLatency(s.Latency.P99), formatCount(s.Errors))
	if s.Unanswered > 0 {
		text += ", " + formatCount(s.Unanswered) + " unanswered"
	}
	return text
}

// String returns the result as tables for a terminal.
func (r *Result) String() string {
	text := printable(r.title()) + "\n"
	if servers := r.serverTable(); len(servers.Rows) > 0 {
		text += servers.String() + "\n"
	}
	return text + r.table().String()
}

func (r *Result) title() string {
	return fmt.Sprintf("%s on %s: %v", r.Settings.Workload.Name, r.Settings.Servers, r.Settings.Workload)
}

// serverTable has no rows for a single server, whose figures are the totals.
func (r *Result) serverTable() table {
	if len(r.PerServer) < 2 {
		return table{}
	}
	t := table{Header: append([]string{"server", "sessions"}, summaryHeader...)}
	for _, server := range r.PerServer {
		sessions := formatCount(int64(server.Sessions))
		if server.SessionsAtEnd != server.Sessions {
			sessions += " to " + formatCount(int64(server.SessionsAtEnd))
		}
		t.Rows = append(t.Rows, append([]string{server.Address, sessions}, server.cells()...))
	}
	return t
}

func (r *Result) table() table {
	t := table{Header: append([]string{"operation"}, summaryHeader...)}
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

// String returns the comparison as a table for a terminal.
func (c *Comparison) String() string { return c.table().String() }

func (c *Comparison) table() table {
	t := table{Header: []string{"workload", "measure"}}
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
	for _, contest := range c.Contests {
		if len(contest.Sides) == 0 {
			t.Notes = append(t.Notes, contest.failure())
			continue
		}
		row := contest.cells()
		t.Rows = append(t.Rows, row[:min(len(row), len(t.Header))])
		for _, side := range contest.Sides {
			for _, remark := range distinctRemarks(side.Runs) {
				t.Notes = append(t.Notes, fmt.Sprintf("%s on %s: %s", contest.Workload.Name, side.Target, remark))
			}
		}
	}
	if last := len(c.Contests) - 1; !c.Finished && last >= 0 && len(c.Contests[last].Sides) > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("The comparison is unfinished: it ends after round %d of %s.",
			len(c.Contests[last].Sides[0].Values), c.Contests[last].Workload.Name))
	} else if !c.Finished {
		t.Notes = append(t.Notes, "The comparison is unfinished.")
	}
	return t
}

func (c Contest) failure() string {
	reason, _, _ := strings.Cut(c.Error, "\n")
	return c.Workload.Name + " failed " + reason
}

func (c Contest) cells() []string {
	orDash := func(v float64) string {
		if v == 0 {
			return "-"
		}
		return formatNumber(v)
	}
	var values, ratios, cpu, rss []string
	for i, side := range c.Sides {
		values = append(values, formatValue(side.Value, c.Unit))
		cpu, rss = append(cpu, orDash(side.CPUMicrosPerOp)), append(rss, orDash(float64(side.RSSBytes)/(1<<20)))
		if i == 0 {
			continue
		}
		spread := "-"
		if side.RatioHigh > 1000*side.RatioLow { // As few and noisy repeats give.
			spread = "too wide"
		} else if side.RatioHigh > 0 {
			spread = formatNumber(side.RatioLow) + " to " + formatNumber(side.RatioHigh)
		}
		ratios = append(ratios, formatRatio(side.Ratio), spread)
	}
	return slices.Concat([]string{c.Workload.Name, c.Measure}, values, ratios, []string{strings.Join(cpu, " / "), strings.Join(rss, " / ")})
}
