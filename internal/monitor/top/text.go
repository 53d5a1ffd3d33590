package top

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// Text returns a report as tables of at most that many rows, in the order of Measures[measure].
func (r *Report) Text(measure, rows int) string {
	var text strings.Builder
	table := func(heading string, lines [][]string) {
		if len(lines) == 0 {
			return
		}
		w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		fmt.Fprintln(w, heading)
		for _, cells := range lines {
			for i := range cells {
				cells[i] = cmp.Or(asText(cells[i]), "-")
			}
			fmt.Fprintln(w, strings.Join(cells, "\t"))
		}
		_ = w.Flush() // A Builder cannot fail.
		text.WriteByte('\n')
	}
	const loadHeading = "\tREQ/S\tBYTES/S\tERR/S\tWATCHES\tEPHEM"
	loads := func(name, restHeading string, all []Row, rest func(Row) []string) {
		table(name+loadHeading+restHeading, linesOf(By(all, measure), rows, func(row Row) []string {
			return slices.Concat([]string{row.Name}, row.cells(), rest(row), []string{row.mostly()})
		}))
	}

	serving := slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return m.Error != "" })
	table("SERVER"+loadHeading+"\tCONNECTIONS\tROLE", linesOf(serving, len(serving), func(m Member) []string {
		return slices.Concat([]string{m.label()}, m.cells(), []string{strconv.FormatInt(m.Connections, 10), cmp.Or(m.Role, "not serving")})
	}))
	for _, m := range r.Members {
		if m.Error != "" {
			fmt.Fprintf(&text, "Server %s is not shown: %s\n\n", m.label(), asText(m.Error))
		}
	}
	loads("SESSION", "\tSERVER\tADDRESS\tIDENTITY\tMOSTLY", r.Sessions, func(row Row) []string {
		if row.Address == "" {
			return []string{"", "", ""}
		}
		return []string{strconv.FormatInt(row.Server, 10), row.Address, row.Identity}
	})
	loads("ADDRESS", "\tMOSTLY", r.Addresses, func(Row) []string { return nil })
	loads("IDENTITY", "\tMOSTLY", r.Identities, func(Row) []string { return nil })
	loads("PATH", "\tFROM\tMOSTLY", r.Paths, func(row Row) []string { return []string{row.Address} })
	table("SUBTREE\tBYTES\tZNODES", linesOf(r.Subtrees, rows, func(s Subtree) []string {
		return []string{s.Path, short(float64(s.Bytes)), strconv.FormatInt(s.Znodes, 10)}
	}))
	table("SLOWEST AT\tMS\tREAD\tORDER\tLOG\tCOMMIT\tAPPLY\tREPLY\tSERVER\tADDRESS\tREQUEST", linesOf(r.Slowest, rows, Slow.cells))
	return strings.TrimSuffix(text.String(), "\n")
}

func linesOf[T any](items []T, most int, cells func(T) []string) (lines [][]string) {
	for _, item := range items[:min(len(items), most)] {
		lines = append(lines, cells(item))
	}
	return lines
}

func (m Member) label() string { return cmp.Or(m.Name, strconv.FormatInt(m.ID, 10)) }

func (l *Load) cells() (cells []string) {
	for _, value := range l.values() {
		cells = append(cells, short(value))
	}
	return cells
}

func (r Row) cells() []string {
	cells := r.Load.cells()
	if r.Error != "" {
		cells[slices.Index(Measures[:], "errors")] += " " + r.Error
	}
	return cells
}

func (r Row) mostly() string { return strings.TrimSpace(r.Op + " " + r.Path) }

func (s Slow) cells() []string {
	cells := []string{s.At.Local().Format(time.TimeOnly)}
	for _, millis := range []float64{s.Millis, s.Stages.Read, s.Stages.Order, s.Stages.Log, s.Stages.Commit, s.Stages.Apply, s.Stages.Reply} {
		cell := ""
		if millis > 0 {
			cell = strconv.FormatFloat(millis, 'f', 2, 64)
		}
		cells = append(cells, cell)
	}
	asked := strings.TrimSpace(s.Op + " " + s.Path)
	if s.Requests > 1 {
		asked += fmt.Sprintf(" (and %d more)", s.Requests-1)
	}
	return append(cells, strconv.FormatInt(s.Server, 10), s.Address, asked)
}

// short returns a number in a few characters, and "" for zero.
func short(value float64) string {
	switch {
	case value == 0:
		return ""
	case value >= 1e9:
		return fmt.Sprintf("%.1fG", value/1e9)
	case value >= 1e6:
		return fmt.Sprintf("%.1fM", value/1e6)
	case value >= 1e4:
		return fmt.Sprintf("%.1fk", value/1e3)
	case value < 1:
		return fmt.Sprintf("%.2f", value)
	}
	return fmt.Sprintf("%.0f", value)
}

// asText escapes what could make up a column or a line, or act on a terminal.
func asText(cell string) string {
	quoted := strconv.Quote(cell)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
