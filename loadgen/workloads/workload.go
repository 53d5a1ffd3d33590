// Package workloads describes loads: the built-in ones, and those that a YAML or JSON file gives.
package workloads

import (
	"cmp"
	"fmt"
	"strings"

	"rookery/loadgen/stats"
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
		list[i] = list[i].WithDefaults()
	}
	return list
}

// WithDefaults returns w with a default in each field that is zero.
func (w Workload) WithDefaults() Workload {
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
