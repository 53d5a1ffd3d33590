// Package format writes numbers, names and tables for people to read.
package format

import (
	"strconv"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// The units of compared figures. A higher rate is better, and so is less time or memory.
const (
	UnitRate   = "ops/s"
	UnitTime   = "ms"
	UnitMemory = "MiB"
)

// Printable quotes a name from a file or a server if it has control characters, which a terminal would obey.
func Printable(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}

// Number gives at least three digits, with thousands marked.
func Number(v float64) string {
	if v >= 99.95 {
		return message.NewPrinter(language.English).Sprintf("%.0f", v)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

// Count gives every digit, with thousands marked.
func Count(n int64) string { return message.NewPrinter(language.English).Sprint(n) }

// CountOf gives a count with its noun, whose plural takes an s.
func CountOf(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Value gives a number with its unit.
func Value(v float64, unit string) string { return Number(v) + " " + unit }

// Micros gives a time that is in microseconds as milliseconds.
func Micros(us float64) string { return Value(us/1e3, UnitTime) }

// Ratio gives a factor, such as "2.5x".
func Ratio(v float64) string { return Number(v) + "x" }
