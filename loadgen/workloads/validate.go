package workloads

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"rookery/loadgen/internal/format"
	"rookery/loadgen/operation"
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
	MinRate          = 0.001
	MaxRate          = 1e9
)

// Bounds on the lists in a workload.
const (
	maxPopulations = 64
	maxPaths       = 256
	maxPhases      = 1000
	maxFaults      = 1000
	maxWatchKinds  = 16
	maxWatches     = 1 << 24
	MaxNameBytes   = 4096
)

// settingError is a mistake in a setting. Its key is the way to it through the file, such as "populations.0.rate".
type settingError struct {
	key, problem string
	// in names the population or other part that holds the setting, for an error that has no line to point to.
	in string
}

func (e *settingError) Error() string {
	return e.in + format.Printable(e.key[strings.LastIndexByte(e.key, '.')+1:]) + " " + e.problem
}

func badSetting(key, format string, args ...any) error {
	return &settingError{key: key, problem: fmt.Sprintf(format, args...)}
}

// within says that a mistake, if there is one, lies in that entry of a list or a map.
func within(list string, entry any, name string, err error) error {
	if bad, ok := errors.AsType[*settingError](err); ok {
		bad.key, bad.in = fmt.Sprint(list, ".", entry, ".", bad.key), format.Printable(name)+": "+bad.in
	}
	return err
}

type limit struct {
	key              string
	value, low, high int
}

func checkLimits(limits ...limit) error {
	for _, l := range limits {
		if l.value < l.low || l.value > l.high {
			return badSetting(l.key, "is %d; it must be from %d to %d", l.value, l.low, l.high)
		}
	}
	return nil
}

// plainName matches the names that are safe in a znode's path and in a step.
var plainName = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)

const plainNameRule = "must be 1 to 64 of a-z, 0-9, _ and -"

// Validate checks a workload that has its defaults.
func (w Workload) Validate() error {
	if strings.ContainsFunc(w.Name, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
		return badSetting("name", "has a control character")
	}
	for _, list := range []limit{
		{"populations", len(w.Populations), 0, maxPopulations}, {"paths", len(w.Paths), 0, maxPaths}, {"phases", len(w.Phases), 0, maxPhases},
		{"faults", len(w.Faults), 0, maxFaults}, {"operations", len(w.OperationNames()), 0, stats.MaxNamed},
	} {
		if list.value > list.high {
			return badSetting(list.key, "has %d entries; the limit is %d", list.value, list.high)
		}
	}
	for _, check := range []func() error{w.validatePaths, w.validateOperations, w.validatePopulations, w.validatePhases, w.validateFaults} {
		if err := check(); err != nil {
			return err
		}
	}
	return cmp.Or(checkLimits(limit{"dialers", w.Dialers, 1, MaxSessions}), w.Targets.validate(len(w.Faults) > 0))
}

func badRate(rate float64) error {
	return badSetting("rate", "is %v; it must be from %v to %.0f, or 0 for a closed loop", rate, MinRate, MaxRate)
}

func (w Workload) validatePopulations() error {
	if len(w.Populations) == 0 {
		return w.validatePopulation(w)
	}
	if key := w.firstSet("one"); key != "" {
		return badSetting(key, "belongs in each of the populations")
	}
	var inFlight int64
	for i, p := range w.Populations {
		var err error
		switch key := p.firstSet("whole"); {
		case key != "":
			err = badSetting(key, "belongs at the top of the file, and not in a population")
		case !plainName.MatchString(p.Name):
			err = badSetting("name", plainNameRule)
		case slices.ContainsFunc(w.Populations[:i], func(earlier Workload) bool { return earlier.Name == p.Name }):
			err = badSetting("name", "is that of an earlier population")
		default:
			err = cmp.Or(w.validatePopulation(p), p.Targets.validate(false))
		}
		if err != nil {
			return within("populations", i, p.Name, err)
		}
		inFlight += int64(p.Sessions) * int64(p.Depth)
	}
	switch {
	case w.Rate > 0 && w.Rate < MinRate:
		return badRate(w.Rate)
	case inFlight > MaxInFlight:
		return badSetting("populations", "together put %d operations in flight; the limit is %d", inFlight, MaxInFlight)
	case w.Rate != 0 && !slices.ContainsFunc(w.Populations, func(p Workload) bool { return p.Rate > 0 }):
		return badSetting("rate", "is shared among the populations that have a rate, and none has one")
	case !slices.ContainsFunc(w.Populations, func(p Workload) bool { return p.Scenario != Mix || len(p.Mix) > 0 }):
		return badSetting("populations", "only watch; give one a mix")
	}
	return checkLimits(limit{"sessions", w.Sessions, 1, MaxSessions})
}

// firstSet returns the key of a field that is set although its "in" tag has that value, or "".
func (w Workload) firstSet(in string) string {
	for field, value := range reflect.ValueOf(w).Fields() {
		if field.Tag.Get("in") == in && !value.IsZero() {
			return keyOf(field)
		}
	}
	return ""
}

func (w Workload) validatePopulation(p Workload) error {
	if !slices.Contains([]Scenario{Mix, Fanout, Discovery, Lock, Ramp, Storm}, p.Scenario) {
		return badSetting("scenario", "is %q; use mix, fanout, discovery, lock, ramp or storm", p.Scenario)
	}
	err := checkLimits(limit{"sessions", p.Sessions, 1, MaxSessions}, limit{"depth", p.Depth, 1, maxDepth},
		limit{"groups", p.Groups, 1, p.Sessions}, limit{"create_limit", p.CreateLimit, 1, script.MaxNames - 1})
	switch _, known := w.Paths[p.Path]; {
	case err != nil:
	case p.Path == "":
		err = cmp.Or(checkLimits(limit{"value_bytes", p.ValueBytes, 1, maxValueBytes}), p.OwnPath().validate())
	case !known:
		err = w.unknownPath("path", p.Path)
	case p.OwnPath() != Path{}:
		err = badSetting("path", "names znodes that are described under paths; leave out znodes, children, value_bytes and keys here")
	}
	switch {
	case err != nil:
		return err
	case p.Rate != 0 && !(p.Rate >= MinRate && p.Rate <= MaxRate):
		return badRate(p.Rate)
	case p.TTL != 0 && (p.TTL < Duration(time.Millisecond) || p.TTL > Duration(365*24*time.Hour)):
		return badSetting("ttl", "is %v; it must be from 1ms to a year", p.TTL)
	case p.Scenario != Mix:
		return p.validateScenario()
	}
	if err := cmp.Or(w.validateMix(p), w.validateWatches(p)); err != nil {
		return err
	}
	return w.validateSteps(p)
}

func (w Workload) validateMix(p Workload) error {
	var total, created float64
	for _, name := range slices.Sorted(maps.Keys(p.Mix)) {
		if !w.hasOperation(name) {
			return w.unknownOperation("mix." + name)
		}
		if weight := p.Mix[name]; !(weight >= 0 && weight <= math.MaxInt32) {
			return badSetting("mix."+name, "has the weight %v; it must be from 0 to %d", weight, math.MaxInt32)
		}
		total += p.Mix[name]
		if operation.Builtins[name] != nil && strings.HasPrefix(name, "create") {
			created += p.Mix[name]
		}
	}
	switch {
	case total == 0 && (p.Mix != nil || len(w.Populations) == 0):
		return badSetting("mix", "has no weight above 0")
	case p.Mix["delete"] > created:
		return badSetting("mix.delete", "outweighs create, but a session deletes only what it has created")
	case p.Groups > 1:
		return badSetting("groups", "does not apply to scenario mix")
	case p.Watch && len(p.Watches) > 0:
		return badSetting("watch", "cannot be used beside watches")
	}
	return nil
}

func (w Workload) validateScenario() error {
	for _, setting := range []struct {
		key  string
		used bool
	}{
		{"mix", len(w.Mix) > 0}, {"rate", w.Rate > 0 && w.Scenario != Lock}, {"depth", w.Depth > 1}, {"watch", w.Watch}, {"keys", w.Keys == "zipf"},
		{"watches", len(w.Watches) > 0}, {"path", w.Path != ""}, {"ttl", w.TTL != 0},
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
