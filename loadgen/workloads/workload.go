// Package workloads describes loads: the built-in ones, and those that a YAML or JSON file gives.
package workloads

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"rookery/loadgen/internal/format"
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

// Workload describes a load: one population of sessions, or a list of Populations that are each
// described in the same way. A field left zero takes the default named here.
//
// A field's "in" tag says where a file may set it: for the "whole" workload only, or for "one" population only.
type Workload struct {
	Name     string   `json:"name" yaml:"name,omitempty"`
	Scenario Scenario `json:"scenario" yaml:"scenario,omitempty" in:"one"` // Mix.
	// Sessions is 32. Like Rate, it is the total of any Populations, and WithDefaults shares another total among them in proportion.
	Sessions int `json:"sessions" yaml:"sessions,omitempty"`
	// Depth is the most operations that a session has in flight: 1.
	Depth int `json:"depth" yaml:"depth,omitempty" in:"one"`
	// Rate is operations a second over all sessions. Zero is a closed loop.
	Rate float64 `json:"rate" yaml:"rate,omitempty"`
	// Mix weighs operation.Builtins and Operations: all get, or nothing if there are Watches and no Rate.
	Mix map[string]float64 `json:"mix,omitempty" yaml:"mix,omitempty" in:"one"`
	// Watch makes each session of a mix keep one data watch, which its next get sets again.
	Watch   bool    `json:"watch" yaml:"watch,omitempty" in:"one"`
	Watches []Watch `json:"watches,omitempty" yaml:"watches,omitempty" in:"one"`
	// Groups is how many watched znodes, services or locks the sessions are shared among: 1.
	Groups int `json:"groups" yaml:"groups,omitempty" in:"one"`
	// Dialers is how many connections are opened at once: 32.
	Dialers int `json:"dialers" yaml:"dialers,omitempty" in:"whole"`

	// Path, if set, names one of Paths to take the place of the population's own znodes, which the fields below describe.
	Path   string `json:"path,omitempty" yaml:"path,omitempty" in:"one"`
	Znodes int    `json:"znodes" yaml:"znodes,omitempty" in:"one"` // 10,000.
	// Children is how many of the znodes share a parent: 100.
	Children int `json:"children" yaml:"children,omitempty" in:"one"`
	// Values have sizes spread evenly from ValueBytes (100) to MaxValueBytes (ValueBytes).
	ValueBytes    int `json:"value_bytes" yaml:"value_bytes,omitempty" in:"one"`
	MaxValueBytes int `json:"max_value_bytes" yaml:"max_value_bytes,omitempty" in:"one"`
	// Keys is "uniform" (the default) or "zipf", with ZipfExponent: 0.99.
	Keys         string  `json:"keys" yaml:"keys,omitempty" in:"one"`
	ZipfExponent float64 `json:"zipf_exponent,omitempty" yaml:"zipf_exponent,omitempty" in:"one"`

	// CreateLimit bounds the znodes that creates add to a path: 1,000,000. Past it they alternate with deletes.
	CreateLimit int `json:"create_limit" yaml:"create_limit,omitempty" in:"one"`
	// TTL is that of the znodes which create_ttl makes: DefaultTTL.
	TTL     Duration `json:"ttl,omitempty" yaml:"ttl,omitempty" in:"one"`
	Seed    uint64   `json:"seed" yaml:"seed,omitempty" in:"whole"`
	Targets Targets  `json:"targets,omitempty" yaml:"targets,omitempty"`

	Paths map[string]Path `json:"paths,omitempty" yaml:"paths,omitempty" in:"whole"`
	// Operations holds the steps of each, as package operation reads them.
	Operations  map[string][]string `json:"operations,omitempty" yaml:"operations,omitempty" in:"whole"`
	Populations []Workload          `json:"populations,omitempty" yaml:"populations,omitempty" in:"whole"`
	// Phases, if there are any, set the length of the measurement.
	Phases []Phase `json:"phases,omitempty" yaml:"phases,omitempty" in:"whole"`
	Faults []Fault `json:"faults,omitempty" yaml:"faults,omitempty" in:"whole"`
}

// Builtins returns the built-in workloads that have one population. Shapes has the others.
func Builtins() []Workload {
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
		list[i] = list[i].WithDefaults()
	}
	return list
}

// WithDefaults returns w with a default in each field that is zero. It changes nothing that w refers to.
func (w Workload) WithDefaults() Workload {
	w.Name, w.Dialers = cmp.Or(w.Name, "custom"), cmp.Or(w.Dialers, 32)
	w.Paths, w.Phases = maps.Clone(w.Paths), slices.Clone(w.Phases)
	for name, path := range w.Paths {
		w.Paths[name] = path.withDefaults()
	}
	for i, phase := range w.Phases {
		w.Phases[i].Name = cmp.Or(phase.Name, fmt.Sprint("phase-", i+1))
	}
	if len(w.Populations) == 0 {
		return w.withPopulationDefaults()
	}
	w.Populations = slices.Clone(w.Populations)
	for i, p := range w.Populations {
		p.Name = cmp.Or(p.Name, fmt.Sprint("population-", i+1))
		w.Populations[i] = p.withPopulationDefaults()
	}
	w.shareSessions()
	w.shareRate()
	return w
}

func (w Workload) withPopulationDefaults() Workload {
	w.Scenario = cmp.Or(w.Scenario, Mix)
	w.Sessions, w.Depth, w.Groups, w.CreateLimit = cmp.Or(w.Sessions, 32), cmp.Or(w.Depth, 1), cmp.Or(w.Groups, 1), cmp.Or(w.CreateLimit, 1_000_000)
	if w.Path == "" {
		w.ValueBytes = cmp.Or(w.ValueBytes, defaultValueBytes)
		own := w.OwnPath().withDefaults()
		w.Znodes, w.Children, w.MaxValueBytes, w.Keys, w.ZipfExponent = own.Znodes, own.Children, own.MaxValueBytes, own.Keys, own.ZipfExponent
	}
	if w.Scenario == Mix && w.Mix == nil && (len(w.Watches) == 0 || w.Rate > 0) {
		w.Mix = map[string]float64{"get": 100}
	}
	w.Watches = slices.Clone(w.Watches)
	for i, watch := range w.Watches {
		w.Watches[i].Count = cmp.Or(watch.Count, 1)
	}
	return w
}

// shareSessions leaves every population a session at least, so the total can end up higher than was asked.
func (w *Workload) shareSessions() {
	var have, before, given int64
	for _, p := range w.Populations {
		have += int64(p.Sessions)
	}
	wanted := cmp.Or(int64(w.Sessions), have)
	if wanted < 0 || wanted > MaxSessions || slices.ContainsFunc(w.Populations, func(p Workload) bool { return p.Sessions < 0 || p.Sessions > MaxSessions }) {
		w.Sessions = int(wanted) // Validate refuses it.
		return
	}
	for i := range w.Populations {
		p := &w.Populations[i]
		before += int64(p.Sessions)
		if later := int64(len(w.Populations) - 1 - i); wanted != have {
			p.Sessions = int(max(min(before*wanted/have, wanted-later)-given, 1))
			p.Groups = min(p.Groups, p.Sessions)
		}
		given += int64(p.Sessions)
	}
	w.Sessions = int(given)
}

func (w *Workload) shareRate() {
	var have float64
	for _, p := range w.Populations {
		have += p.Rate
	}
	w.Rate = cmp.Or(w.Rate, have)
	if factor := w.Rate / have; have > 0 && math.Abs(factor-1) > 1e-9 {
		for i := range w.Populations {
			w.Populations[i].ScaleRate(factor)
		}
	}
}

// ScaleRate stops at MinRate, so that a nearly idle population does not make a smaller load invalid. What is wrong already stays so.
func (w *Workload) ScaleRate(factor float64) {
	if w.Rate >= MinRate && factor > 0 {
		w.Rate = max(w.Rate*factor, MinRate)
	} else {
		w.Rate *= factor
	}
}

// All returns the populations: w itself, unless it lists them.
func (w Workload) All() []Workload {
	if len(w.Populations) == 0 {
		return []Workload{w}
	}
	return w.Populations
}

// IsClosedLoop says whether a population begins an operation whenever it has room for one.
func (w Workload) IsClosedLoop() bool { return w.Rate == 0 && (w.Scenario != Mix || len(w.Mix) > 0) }

// String describes the load in a line.
func (w Workload) String() string {
	var parts []string
	switch {
	case len(w.Populations) > 0:
		parts = []string{format.CountOf(int64(len(w.Populations)), "population"), format.CountOf(int64(w.Sessions), "session")}
	case w.Scenario != Mix && w.Groups > 1:
		parts = []string{fmt.Sprintf("%s, %d sessions in %d groups", w.Scenario, w.Sessions, w.Groups)}
	case w.Scenario != Mix:
		parts = []string{fmt.Sprintf("%s, %d sessions", w.Scenario, w.Sessions)}
	default:
		parts = w.describeMix()
	}
	if w.Rate > 0 {
		parts = append(parts, fmt.Sprintf("%.10g/s", math.Round(w.Rate*1000)/1000))
	}
	return strings.Join(parts, ", ")
}

func (w Workload) describeMix() (parts []string) {
	var total float64
	for _, weight := range w.Mix {
		total += weight
	}
	for _, name := range w.MixOrder() {
		parts = append(parts, fmt.Sprintf("%.3g%% %s", 100*w.Mix[name]/total, name))
	}
	if len(parts) == 0 {
		parts = append(parts, format.CountOf(int64(w.Sessions), "session"))
	} else {
		parts = append(parts, fmt.Sprintf("%d x %d in flight", w.Sessions, w.Depth))
	}
	if w.Path == "" && w.usesBuiltins() {
		parts = append(parts, fmt.Sprintf("%d znodes", w.Znodes))
	}
	if w.Watch {
		parts = append(parts, "a watch each")
	}
	for _, watch := range w.Watches {
		parts = append(parts, watch.String())
	}
	return parts
}
