package bench

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"

	"rookery/internal/bench/script"
	"rookery/internal/bench/stats"
)

// Scenario is what a workload's sessions do.
type Scenario string

// The scenarios.
const (
	// Mix sends a random mix of single requests.
	Mix Scenario = "mix"
	// Fanout times a write until its last watcher hears of it.
	Fanout Scenario = "fanout"
	// Discovery times an instance's arrival or departure until its last watcher has the new list.
	Discovery Scenario = "discovery"
	// Lock times the standard lock recipe from request to grant.
	Lock Scenario = "lock"
	// Ramp opens all sessions, closes them and begins again, timing each handshake.
	Ramp Scenario = "ramp"
	// Storm breaks all connections at once, and times each session until its watch is set again.
	Storm Scenario = "storm"
)

// Workload describes a load. A field left zero takes the default named here.
type Workload struct {
	Name     string   `json:"name" yaml:"name"`
	Scenario Scenario `json:"scenario" yaml:"scenario"` // Mix.
	Sessions int      `json:"sessions" yaml:"sessions"` // 32.
	// Depth is the most requests that a session has in flight: 1.
	Depth int `json:"depth" yaml:"depth"`
	// Rate is operations a second over all sessions. Zero is a closed loop.
	Rate float64 `json:"rate" yaml:"rate"`
	// Mix weighs get, set, exists, list, create, delete and sync: all get.
	Mix map[string]float64 `json:"mix,omitempty" yaml:"mix"`
	// Watch makes each session of a mix keep one data watch.
	Watch bool `json:"watch" yaml:"watch"`
	// Groups is how many watched znodes, services or locks the sessions are shared among: 1.
	Groups int `json:"groups" yaml:"groups"`
	// Dialers is how many connections are opened at once: 32.
	Dialers int `json:"dialers" yaml:"dialers"`

	Znodes int `json:"znodes" yaml:"znodes"` // 10,000.
	// Children is how many of the znodes share a parent: 100.
	Children int `json:"children" yaml:"children"`
	// Values have sizes spread evenly from ValueBytes (100) to MaxValueBytes (ValueBytes).
	ValueBytes    int `json:"value_bytes" yaml:"value_bytes"`
	MaxValueBytes int `json:"max_value_bytes" yaml:"max_value_bytes"`
	// CreateLimit bounds the znodes that creates add: 1,000,000. Past it they alternate with deletes.
	CreateLimit int `json:"create_limit" yaml:"create_limit"`
	// Keys is "uniform" (the default) or "zipf", with ZipfExponent: 0.99.
	Keys         string  `json:"keys" yaml:"keys"`
	ZipfExponent float64 `json:"zipf_exponent,omitempty" yaml:"zipf_exponent"`
	Seed         uint64  `json:"seed" yaml:"seed"`
}

// Builtins returns the built-in workloads.
func Builtins() []Workload {
	type weights = map[string]float64
	list := []Workload{
		{Name: "read-pipelined", Depth: 64},
		{Name: "read-sync", Sessions: 1000},
		{Name: "tls-read", Depth: 64},
		{Name: "write", Depth: 64, Mix: weights{"set": 100}},
		{Name: "write-latency", Sessions: 1, Mix: weights{"set": 100}},
		{Name: "mixed", Depth: 64, Mix: weights{"get": 90, "set": 10}},
		{Name: "tail", Depth: 64, Rate: 10_000, Mix: weights{"get": 90, "set": 10}},
		{Name: "fanout", Scenario: Fanout, Sessions: 10_000, Znodes: 1},
		{Name: "quorum-write", Sessions: 33, Depth: 64, Mix: weights{"set": 100}},
		{Name: "quorum-mixed", Sessions: 33, Depth: 64, Mix: weights{"get": 90, "set": 10}},
		{Name: "failover", Sessions: 1, Mix: weights{"set": 100}},
		{Name: "conns", Sessions: 15_000, Rate: 1000, Watch: true},
		{Name: "tree-memory", Sessions: 1, Znodes: 1_000_000},
		{Name: "restart", Sessions: 1, Znodes: 1_000_000},
		{Name: "create", Depth: 64, Mix: weights{"create": 100}},
		{Name: "list-heavy", Depth: 16, Mix: weights{"get": 45, "list": 45, "set": 8, "create": 1, "delete": 1}},
		{Name: "lock", Scenario: Lock, Znodes: 1},
		{Name: "discovery", Scenario: Discovery, Sessions: 1000, Groups: 20, Znodes: 200, Children: 10},
		{Name: "ramp", Scenario: Ramp, Sessions: 5000, Znodes: 1},
		{Name: "storm", Scenario: Storm, Sessions: 5000, Dialers: 512},
	}
	for i := range list {
		list[i] = list[i].withDefaults()
	}
	return list
}

func (w Workload) withDefaults() Workload {
	w.Name, w.Scenario, w.Keys = cmp.Or(w.Name, "custom"), cmp.Or(w.Scenario, Mix), cmp.Or(w.Keys, "uniform")
	w.Sessions, w.Depth, w.Groups, w.Dialers = cmp.Or(w.Sessions, 32), cmp.Or(w.Depth, 1), cmp.Or(w.Groups, 1), cmp.Or(w.Dialers, 32)
	w.Znodes, w.Children, w.CreateLimit = cmp.Or(w.Znodes, 10_000), cmp.Or(w.Children, 100), cmp.Or(w.CreateLimit, 1_000_000)
	w.ValueBytes = cmp.Or(w.ValueBytes, 100)
	w.MaxValueBytes = cmp.Or(w.MaxValueBytes, w.ValueBytes)
	if w.Scenario == Mix && w.Mix == nil {
		w.Mix = map[string]float64{"get": 100}
	}
	if w.Keys == "zipf" {
		w.ZipfExponent = cmp.Or(w.ZipfExponent, 0.99)
	}
	return w
}

// Bounds on a workload, which keep the generator's own memory in hand.
const (
	maxSessions      = 1_000_000
	maxDepth         = 1 << 16
	maxInFlight      = 1 << 24
	maxInFlightBytes = 4 << 30
	maxValueBytes    = 64 << 20
	maxRate          = 1e9
)

// settingError is a mistake in the setting that key names, as a file spells it.
type settingError struct{ key, problem string }

func (e *settingError) Error() string { return printable(e.key) + " " + e.problem }

func badSetting(key, format string, args ...any) error {
	return &settingError{key: key, problem: fmt.Sprintf(format, args...)}
}

// validate checks a workload that has its defaults.
func (w Workload) validate() error {
	if !slices.Contains([]Scenario{Mix, Fanout, Discovery, Lock, Ramp, Storm}, w.Scenario) {
		return badSetting("scenario", "is %q; use mix, fanout, discovery, lock, ramp or storm", w.Scenario)
	}
	for _, limit := range []struct {
		key              string
		value, low, high int
	}{
		{"sessions", w.Sessions, 1, maxSessions},
		{"depth", w.Depth, 1, maxDepth},
		{"groups", w.Groups, 1, w.Sessions},
		{"dialers", w.Dialers, 1, maxSessions},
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
	case inFlight > maxInFlight || inFlight*int64(w.MaxValueBytes) > maxInFlightBytes:
		return badSetting("depth", "times sessions puts %d values of up to %d bytes in flight; the limits are %d values and 4 GiB",
			inFlight, w.MaxValueBytes, maxInFlight)
	case w.Rate != 0 && !(w.Rate >= 0.001 && w.Rate <= maxRate):
		return badSetting("rate", "is %v; it must be from 0.001 to %.0f, or 0 for a closed loop", w.Rate, maxRate)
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

// String describes the load in a line.
func (w Workload) String() string {
	if w.Scenario != Mix {
		text := fmt.Sprintf("%s, %d sessions", w.Scenario, w.Sessions)
		if w.Groups > 1 {
			text += fmt.Sprintf(" in %d groups", w.Groups)
		}
		return text
	}
	var total float64
	for _, weight := range w.Mix {
		total += weight
	}
	var parts []string
	for kind := range stats.Mixable {
		if weight := w.Mix[kind.String()]; weight > 0 {
			parts = append(parts, fmt.Sprintf("%.3g%% %v", 100*weight/total, kind))
		}
	}
	parts = append(parts, fmt.Sprintf("%d x %d in flight", w.Sessions, w.Depth), fmt.Sprintf("%d znodes", w.Znodes))
	if w.Watch {
		parts = append(parts, "a watch each")
	}
	if w.Rate > 0 {
		parts = append(parts, fmt.Sprintf("%.10g/s", w.Rate))
	}
	return strings.Join(parts, ", ")
}
