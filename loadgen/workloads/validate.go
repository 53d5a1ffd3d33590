package workloads

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"

	"rookery/loadgen/internal/format"
	"rookery/loadgen/script"
	"rookery/loadgen/stats"
)

// Bounds on a workload, which limit the generator's own memory.
const (
	MaxSessions      = 1_000_000
	maxDepth         = 1 << 16
	MaxInFlight      = 1 << 24
	maxInFlightBytes = 4 << 30
	maxValueBytes    = 64 << 20
	MaxRate          = 1e9
)

// settingError is a mistake in the setting that key names, as a file spells it.
type settingError struct{ key, problem string }

func (e *settingError) Error() string { return format.Printable(e.key) + " " + e.problem }

func badSetting(key, format string, args ...any) error {
	return &settingError{key: key, problem: fmt.Sprintf(format, args...)}
}

// Validate checks a workload that has its defaults.
func (w Workload) Validate() error {
	if !slices.Contains([]Scenario{Mix, Fanout, Discovery, Lock, Ramp, Storm}, w.Scenario) {
		return badSetting("scenario", "is %q; use mix, fanout, discovery, lock, ramp or storm", w.Scenario)
	}
	for _, limit := range []struct {
		key              string
		value, low, high int
	}{
		{"sessions", w.Sessions, 1, MaxSessions},
		{"depth", w.Depth, 1, maxDepth},
		{"groups", w.Groups, 1, w.Sessions},
		{"dialers", w.Dialers, 1, MaxSessions},
		{"znodes", w.Znodes, 1, script.MaxNames},
		{"children", w.Children, 1, script.MaxNames},
		{"value_bytes", w.ValueBytes, 1, maxValueBytes},
		{"max_value_bytes", w.MaxValueBytes, w.ValueBytes, maxValueBytes},
		{"create_limit", w.CreateLimit, 1, script.MaxNames - 1},
	} {
		if limit.value < limit.low || limit.value > limit.high {
			return badSetting(limit.key, "is %d; it must be from %d to %d", limit.value, limit.low, limit.high)
		}
	}
	inFlight := int64(w.Sessions) * int64(w.Depth)
	switch {
	case strings.ContainsFunc(w.Name, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }):
		return badSetting("name", "has a control character")
	case inFlight > MaxInFlight || inFlight*int64(w.MaxValueBytes) > maxInFlightBytes:
		return badSetting("depth", "times sessions puts %d values of up to %d bytes in flight; the limits are %d values and 4 GiB",
			inFlight, w.MaxValueBytes, MaxInFlight)
	case w.Rate != 0 && !(w.Rate >= 0.001 && w.Rate <= MaxRate):
		return badSetting("rate", "is %v; it must be from 0.001 to %.0f, or 0 for a closed loop", w.Rate, MaxRate)
	case w.Keys != "uniform" && w.Keys != "zipf":
		return badSetting("keys", "is %q; use uniform or zipf", w.Keys)
	case w.Keys == "uniform" && w.ZipfExponent != 0:
		return badSetting("zipf_exponent", "needs keys: zipf")
	case !(w.ZipfExponent >= 0 && w.ZipfExponent <= 10):
		return badSetting("zipf_exponent", "is %v; it must be above 0 and at most 10", w.ZipfExponent)
	case w.Scenario == Mix:
		return w.validateMix()
	}
	return w.validateScenario()
}

func (w Workload) validateMix() error {
	var names []string
	for kind := range stats.Mixable {
		names = append(names, kind.String())
	}
	var total float64
	for _, name := range slices.Sorted(maps.Keys(w.Mix)) {
		if !slices.Contains(names, name) {
			return badSetting(name, "is not an operation; use %s", strings.Join(names, ", "))
		}
		if weight := w.Mix[name]; !(weight >= 0 && weight <= math.MaxInt32) {
			return badSetting(name, "has the weight %v; it must be from 0 to %d", weight, math.MaxInt32)
		}
		total += w.Mix[name]
	}
	switch {
	case total == 0:
		return badSetting("mix", "has no weight above 0")
	case w.Mix["delete"] > w.Mix["create"]:
		return badSetting("delete", "outweighs create, but a session deletes only what it has created")
	case w.Groups > 1:
		return badSetting("groups", "does not apply to scenario mix")
	}
	return nil
}

func (w Workload) validateScenario() error {
	for _, setting := range []struct {
		key  string
		used bool
	}{
		{"mix", len(w.Mix) > 0}, {"rate", w.Rate > 0}, {"depth", w.Depth > 1}, {"watch", w.Watch}, {"keys", w.Keys == "zipf"},
		{"groups", w.Groups > 1 && (w.Scenario == Ramp || w.Scenario == Storm)},
	} {
		if setting.used {
			return badSetting(setting.key, "does not apply to scenario %s", w.Scenario)
		}
	}
	if w.Scenario == Fanout && w.Groups > w.Znodes {
		return badSetting("groups", "is %d, but there are only %d znodes to watch", w.Groups, w.Znodes)
	}
	if services := (w.Znodes + w.Children - 1) / w.Children; w.Scenario == Discovery && w.Groups > services {
		return badSetting("groups", "is %d, but znodes and children make only %d services", w.Groups, services)
	}
	return nil
}
