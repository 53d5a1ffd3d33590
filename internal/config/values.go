package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// An applier checks a setting's value and stores it. The caller adds the key,
// value and file to an error.
type applier func(*reader, setting) error

// field finds where a setting is stored.
type field[T any] func(*reader) *T

// parseNumber follows Java, which reads zoo.cfg's own keys as decimal and
// system properties with 0x and 0 as prefixes.
func parseNumber(s setting, least, most int64) (int64, error) {
	base := 0
	if findKey(s.name).traits&fileOnly != 0 {
		base = 10
	}
	n, err := strconv.ParseInt(s.value, base, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("want a whole number from %d to %d%s", least, most, commentAdvice(s))
	}
	return n, nil
}

func parseBool(s setting) (bool, error) {
	on := strings.EqualFold(s.value, "true")
	if !on && !strings.EqualFold(s.value, "false") {
		return false, errors.New("want true or false" + commentAdvice(s))
	}
	return on, nil
}

func commentAdvice(s setting) string {
	if strings.Contains(s.value, "#") {
		return "; a comment needs a line of its own"
	}
	return ""
}

func splitList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func number(least, most int64, to field[int]) applier {
	return func(r *reader, s setting) error {
		n, err := parseNumber(s, least, most)
		*to(r) = int(n)
		return err
	}
}

// atLeast raises a smaller value to floor, as Java does.
func atLeast(floor int, to field[int]) applier {
	return func(r *reader, s setting) error {
		n, err := parseNumber(s, math.MinInt32, math.MaxInt32)
		if err == nil && int(n) < floor && floor > 0 {
			r.warnf("%v is too small; using %d", s, floor)
		}
		*to(r) = max(int(n), floor)
		return err
	}
}

// scaled stores a number of units. A negative one means off, and gives zero.
func scaled[T ~int64](unit T, least, most int64, to field[T]) applier {
	return func(r *reader, s setting) error {
		n, err := parseNumber(s, least, most)
		*to(r) = T(max(n, 0)) * unit
		return err
	}
}

func millis(least int64, to field[time.Duration]) applier {
	return scaled(time.Millisecond, least, math.MaxInt32, to)
}

func boolean(to field[bool]) applier {
	return func(r *reader, s setting) (err error) {
		*to(r), err = parseBool(s)
		return err
	}
}

func negated(apply func(field[bool]) applier, to field[bool]) applier {
	return func(r *reader, s setting) error {
		err := apply(to)(r, s)
		*to(r) = !*to(r)
		return err
	}
}

// yesOrNo is for the keys that Java compares with one exact word. Any other
// spelling leaves the default, which is the safe side, so it only warns.
func yesOrNo(to field[bool]) applier {
	return func(r *reader, s setting) error {
		if s.value == "yes" || s.value == "no" {
			*to(r) = s.value == "yes"
			return nil
		}
		fallback := findKey(s.name).fallback
		r.warnf("%v counts as %q: only the exact words yes and no are understood", s, fallback)
		*to(r) = fallback == "yes"
		return nil
	}
}

func text(to field[string]) applier {
	return func(r *reader, s setting) error {
		*to(r) = s.value
		return nil
	}
}

func list(to field[[]string]) applier {
	return func(r *reader, s setting) error {
		*to(r) = splitList(s.value)
		return nil
	}
}

func oneOf(to field[string], choices ...string) applier {
	return func(r *reader, s setting) error {
		*to(r) = strings.ToLower(s.value)
		if !slices.Contains(choices, *to(r)) {
			return fmt.Errorf("want one of %q%s", choices, commentAdvice(s))
		}
		return nil
	}
}

// path keeps quotes and a trailing comment as part of the name. Java does so too,
// and its data is then in a folder of exactly that name.
func path(to field[string]) applier {
	return func(r *reader, s setting) error {
		if s.value == "" {
			return errors.New("want a path")
		}
		if strings.Contains(s.value, string(unicode.ReplacementChar)) {
			return errors.New("the path is not UTF-8; save the file as UTF-8")
		}
		if s.source == r.source() && r.file != "" && strings.ContainsFunc(s.value, func(c rune) bool { return c > unicode.MaxASCII }) {
			r.warnf(`%v: Java ZooKeeper reads this file as Latin-1, and takes another path unless such letters are written as \uXXXX`, s)
		}
		if strings.ContainsAny(s.value, `#"'`) {
			r.warnf("%v: quotes and # are part of the path", s)
		}
		*to(r) = s.value
		return nil
	}
}

// noEffect accepts a key that tunes machinery which only Java has.
func noEffect(*reader, setting) error { return nil }

// warned accepts a key that is safe to leave without effect, and says why it
// has none, unless its value is one of the given harmless ones.
func warned(reason string, quietValues ...string) applier {
	return func(r *reader, s setting) error {
		if !slices.ContainsFunc(quietValues, func(v string) bool { return strings.EqualFold(v, s.value) }) {
			r.warnf("%v has no effect: %s", s, reason)
		}
		return nil
	}
}

func unsupported(feature string) error {
	return fmt.Errorf("%s is not supported; remove the setting to run without it", feature)
}

// refused stops the start, unless the value is one of the given harmless ones.
func refused(feature string, offValues ...string) applier {
	return func(_ *reader, s setting) error {
		if slices.ContainsFunc(offValues, func(v string) bool { return strings.EqualFold(v, s.value) }) {
			return nil
		}
		return unsupported(feature)
	}
}

// fourLetterWords ends with the words of commands that only the AdminServer has.
var fourLetterWords = []string{
	"conf", "cons", "crst", "dirs", "dump", "envi", "gtmk", "hash", "isro",
	"mntr", "ruok", "srst", "srvr", "stat", "stmk", "wchc", "wchp", "wchs",
	"icfg", "orst", "sysp",
}

func whitelist(r *reader, s setting) error {
	r.FourLetter = nil
	for _, word := range splitList(s.value) {
		switch {
		case word == "*":
			r.FourLetter = append(r.FourLetter, fourLetterWords...)
		case slices.Contains(fourLetterWords, word):
			r.FourLetter = append(r.FourLetter, word)
		default:
			r.warnf("%v: %.64q is not a four-letter command", s, word)
		}
	}
	return nil
}
