package workloads

import (
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Targets are what a run must achieve, as a file writes them: "p99" and "10ms", or "errors" and "0.1%".
type Targets map[string]string

// Figure is what a target limits.
type Figure uint8

// The figures. The rate has a lower limit, and all others an upper one.
const (
	LatencyFigure Figure = iota
	EventDelayFigure
	RecoveryFigure
	ErrorsFigure
	ErrorShareFigure
	ExpiriesFigure
	RateFigure
)

// Target is one of Targets, ready to compare.
type Target struct {
	// Name and Text are as the file has them.
	Name, Text string
	Figure     Figure
	Percentile float64
	// Limit is in milliseconds for a time, and in percent for a share.
	Limit float64
}

var percentileName = regexp.MustCompile(`^(event_)?(max|p\d{1,2}(\.\d+)?)$`)

func parseTarget(name, text string) (Target, error) {
	t := Target{Name: name, Text: text}
	number, percent := strings.CutSuffix(text, "%")
	switch match := percentileName.FindStringSubmatch(name); {
	case match != nil:
		t.Percentile = 100
		if match[2] != "max" {
			t.Percentile, _ = strconv.ParseFloat(match[2][1:], 64) // The pattern has checked it.
		}
		if match[1] != "" {
			t.Figure = EventDelayFigure
		}
		return t, t.parseTime()
	case name == "recovery":
		t.Figure = RecoveryFigure
		return t, t.parseTime()
	case name == "errors" && percent:
		t.Figure = ErrorShareFigure
	case name == "errors":
		t.Figure = ErrorsFigure
	case name == "expiries":
		t.Figure, number = ExpiriesFigure, text
	case name == "rate":
		t.Figure, number = RateFigure, strings.TrimSuffix(text, "/s")
	default:
		return t, errors.New("which is not a target; use a percentile such as p99 or p99.9, max, event_p99, errors, expiries, rate or recovery")
	}
	var err error
	t.Limit, err = strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !(t.Limit >= 0) || math.IsInf(t.Limit, 0) || (!percent && grouped.MatchString(strings.TrimSpace(number))) {
		return t, errors.New("which must be a number of 0 or more, with no mark between its thousands")
	}
	return t, nil
}

func (t *Target) parseTime() error {
	var limit Duration
	if limit.UnmarshalText([]byte(t.Text)) != nil || limit <= 0 {
		return errors.New("which must be a time with its unit, such as 10ms")
	}
	t.Limit = float64(limit) / float64(time.Millisecond)
	return nil
}

// List returns the valid targets, by name.
func (t Targets) List() (list []Target) {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		if target, err := parseTarget(name, t[name]); err == nil {
			list = append(list, target)
		}
	}
	return list
}

func (t Targets) validate(hasFaults bool) error {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		target, err := parseTarget(name, t[name])
		if err == nil && target.Figure == RecoveryFigure && !hasFaults {
			err = errors.New("which belongs at the top of a file that has faults")
		}
		if err != nil {
			return badSetting("targets", "has %q, %v", name, err)
		}
	}
	return nil
}
