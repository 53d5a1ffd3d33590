package workloads_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/workloads"
)

const timeline = `phases:
  - {name: ramp, duration: 2s, from: 0, load: 1.5, targets: {p99.9: 10ms}}
faults:
  - {at: 1s, do: cut_off, member: 2, for: 500ms}
targets: {recovery: 2s, errors: 0.1%, rate: 100/s}
`

func TestPopulationsHoweverTheyAreSaved(t *testing.T) {
	text := loadtest.Everything + timeline
	want := loadtest.Parse(t, text)
	written, err := want.File()
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF and a BOM": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "capitals": strings.ToUpper(text), "written by File": string(written),
		"spaces in times": strings.ReplaceAll(text, "500ms", "500 ms"),
	} {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, %v", name, got, err)
		}
	}
	var got workloads.Workload
	saved, _ := json.Marshal(want) // Unmarshal fails if this has.
	if err := json.Unmarshal(saved, &got); err != nil || !reflect.DeepEqual(got.WithDefaults(), want) {
		t.Errorf("through JSON: got %#v, %v", got, err)
	}
}

func TestTotalsAreSharedInProportion(t *testing.T) {
	for sessions, want := range map[int]string{0: "41: 1 10 30", 82: "82: 2 20 60", 4: "4: 1 1 2", 1: "3: 1 1 1"} {
		original := loadtest.Parse(t, "populations: [{sessions: 1, rate: 10}, {sessions: 10}, {sessions: 30, rate: 30}]")
		w := original
		w.Sessions, w.Rate = sessions, 80
		w = w.WithDefaults().WithDefaults()
		p := w.Populations
		if got := fmt.Sprintf("%d: %d %d %d", w.Sessions, p[0].Sessions, p[1].Sessions, p[2].Sessions); got != want || p[0].Rate != 20 || p[1].Rate != 0 || p[2].Rate != 60 {
			t.Errorf("%d sessions give %s; want %s, and twice the rates in %v", sessions, got, want, p)
		}
		if original.Populations[0].Rate != 10 {
			t.Error("the original has changed")
		}
	}
}

func TestALowerTotalLeavesAnIdlePopulationValid(t *testing.T) {
	w := loadtest.Parse(t, "populations: [{sessions: 1, rate: 1000}, {sessions: 3, rate: 0.001}]")
	w.Rate = 10
	lower := w.WithDefaults().WithDefaults()
	if err := lower.Validate(); err != nil || lower.Populations[1].Rate != workloads.MinRate {
		t.Errorf("the idle population's rate is %v: %v", lower.Populations[1].Rate, err)
	}
	for _, w.Rate = range []float64{-10, 1e-9} {
		if w.WithDefaults().Validate() == nil {
			t.Errorf("a total of %v is accepted", w.Rate)
		}
	}
}

func TestMistakesInPopulations(t *testing.T) {
	for text, want := range map[string]string{
		"populations:\n- name: a\n- name: a":                       "line 3: a: name is that of an earlier population",
		"populations:\n- name: a/b":                                "line 2: a/b: name must be",
		"populations:\n- name: a\n  sesions: 1":                    `line 3: unknown setting "sesions"`,
		"populations:\n- name: a\n  mix: {red: 1}":                 "line 3: a: red is not an operation",
		"populations:\n- name: a\n  seed: 1":                       "line 3: a: seed belongs at the top",
		"depth: 2\npopulations:\n- name: a":                        "line 1: depth belongs in each of the populations",
		"populations: &p\n- populations: *p":                       "line 2: a population cannot have populations",
		"populations: []":                                          "line 1: the list is empty",
		"populations: {watches: data}":                             "only watch",
		"rate: 5\npopulations: {name: a}":                          "line 1: rate is shared among",
		"path: nowhere":                                            `line 1: path names the path "nowhere"`,
		"paths: {a: {}}\npath: a\nznodes: 5":                       "line 2: path names znodes that are described under paths",
		"paths:\n  a: {znodes: -1}":                                "line 2: a: znodes is -1",
		"paths:\n  ../a: {}":                                       "is the name of a path",
		"operations:\n  get: list":                                 "line 2: get has a meaning already",
		"operations:\n  a: [get, fetch]":                           `"fetch" is not a verb`,
		"operations:\n  a: get b":                                  `line 2: a names the path "b"`,
		"operations:\n  a: set + set":                              "begin it with multi",
		"operations:\n  a: multi get + set":                        "a multi cannot hold get",
		"operations:\n  a: [get, churn]":                           "churn can only be the first step",
		"znodes: 1\noperations: {a: multi set + set}\nmix: {a: 1}": "line 3: a sets more znodes in one multi",
		"rate: 1\nwatches: sometimes":                              `line 2: watch 1: kind is "sometimes"`,
		"rate: 1\nwatches: [data, persistent]":                     "the same notifications",
		"rate: 1\nznodes: 3\nwatches: {kind: data, count: 4}":      "line 3: watch 1: count is 4; it must be from 1 to 3",
		"rate: 1\nwatches: {kind: data, then: churn}":              "ends the session",
		"phases:\n- duration: 30":                                  `line 2: "duration" must be a time with its unit`,
		"phases:\n- duration: 1.5s":                                "must be whole seconds",
		"phases:\n- {duration: 1s, load: 2}":                       "line 2: phase-1: load multiplies the rate, and there is none",
		"faults:\n- {at: 1s, do: rm, member: 1}":                   `line 2: fault 1: do is "rm"`,
		"faults:\n- {at: 1s, do: kill}":                            `member is ""`,
		"faults:\n- {do: kill, member: 1, command: ls}":            `unknown setting "command"`,
		"targets: {p99: 10}":                                       `line 1: targets has "p99", which must be a time with its unit`,
		"targets: {p999: 10ms}":                                    "which is not a target",
		"targets: {rate: 10.000}":                                  "no mark between its thousands",
		"targets: {recovery: 1s}":                                  "a file that has faults",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := load(t, text)
			loadtest.WantError(t, err, want)
		})
	}
}

func TestShapesAreValidAtEverySize(t *testing.T) {
	for _, shape := range workloads.Shapes() {
		for _, size := range []int{1, 2, 11, shape.Size, 50_000} {
			w, err := workloads.Load(fmt.Sprint(strings.ToUpper(shape.Name), ":", size))
			if err != nil || w.Validate() != nil {
				t.Errorf("%s at %d: %v, %v", shape.Name, size, err, w.Validate())
			}
			text, err := shape.Bare(size).File()
			if got := loadtest.Parse(t, string(text)); err != nil || !reflect.DeepEqual(got, w) {
				t.Errorf("%s at %d differs as a file: %v\n%s", shape.Name, size, err, text)
			}
		}
	}
	_, err := workloads.Load("kafka:many")
	loadtest.WantError(t, err, "its number of brokers")
}
