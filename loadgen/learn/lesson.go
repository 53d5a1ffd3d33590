package learn

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rookery/loadgen/internal/format"
)

// Lesson is what was seen, ready to become a workload.
type Lesson struct{ o *observation }

// Length returns the time that the rates are taken over.
func (l *Lesson) Length() time.Duration { return time.Duration(l.o.seconds * float64(time.Second)) }

// Summary gives the main figures in a line.
func (l *Lesson) Summary() string {
	o := l.o
	return fmt.Sprintf("%s, %s; each second %s txns, %s reads and %s notifications", format.CountOf(int64(o.sessions), "session"),
		format.CountOf(int64(o.znodes), "znode"), format.Number(o.txns/o.seconds), format.Number(o.reads/o.seconds), format.Number(o.notified/o.seconds))
}

// Notes say what limits the workload's likeness.
func (l *Lesson) Notes() []string { return l.o.notes }

// File returns the text of a workload file. An anonymous one has no name of a znode or a server.
func (l *Lesson) File(anonymous bool) ([]byte, error) {
	m := newModel(l.o, anonymous)
	w := m.workload()
	if err := w.WithDefaults().Validate(); err != nil {
		return nil, fmt.Errorf("what was seen is beyond the bounds of a workload: %w", err)
	}
	body, err := w.File()
	var text bytes.Buffer
	comment := func(line string) { writeComment(&text, line) }
	origin := l.o.origin
	if anonymous {
		origin = "an ensemble"
	}
	comment(fmt.Sprintf("Learned from %s over %.0f s: %s.", format.Printable(origin), l.o.seconds, l.Summary()))
	for _, note := range l.o.notes {
		comment(note)
	}
	if !anonymous {
		text.WriteString("#\n")
		for _, p := range m.paths {
			fmt.Fprintf(&text, "# %s stands for %+.200q\n", p.name, p.pattern)
		}
		for _, hot := range l.hottest() {
			fmt.Fprintf(&text, "# Often set: %s\n", hot)
		}
	}
	text.Write(body)
	return text.Bytes(), err
}

// writeComment breaks a line between its words.
func writeComment(text *bytes.Buffer, line string) {
	const width = 110
	column := 0
	for word := range strings.FieldsSeq(line) {
		if column > 0 && column+len(word) > width {
			text.WriteByte('\n')
			column = 0
		}
		if column == 0 {
			text.WriteByte('#')
		}
		text.WriteString(" " + word)
		column += 1 + len(word)
	}
	text.WriteByte('\n')
}

// hottest describes the few znodes that each had over a twentieth of all sets.
func (l *Lesson) hottest() (lines []string) {
	all, total := map[string]int64{}, int64(0)
	for _, c := range l.o.classes {
		maps.Copy(all, c.setsByKey)
		total += c.sets
	}
	maps.DeleteFunc(all, func(_ string, sets int64) bool { return sets <= total/20 || sets < 10 })
	for _, znode := range slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Or(cmp.Compare(all[b], all[a]), cmp.Compare(a, b)) }) {
		lines = append(lines, fmt.Sprintf("%+.200q, %s a second", znode, format.Number(float64(all[znode])/l.o.seconds)))
	}
	return lines
}
