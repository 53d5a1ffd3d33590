package format

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// Table is a result as a terminal and a report both show it.
type Table struct {
	Header []string
	Rows   [][]string
	Notes  []string
	// Labels, if over 1, is how many columns at the left hold words and not figures.
	Labels int
}

func (t Table) String() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range slices.Concat([][]string{t.Header}, t.Rows) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Printable(cell)
		}
		fmt.Fprintln(columns, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	columns.Flush()
	for _, note := range t.Notes {
		fmt.Fprintln(&text, Printable(note))
	}
	return text.String()
}
