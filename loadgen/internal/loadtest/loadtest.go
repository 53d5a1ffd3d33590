// Package loadtest holds the servers, workloads and checks that the load generator's tests share.
package loadtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/fakeserver"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/report"
	"rookery/loadgen/results"
	"rookery/loadgen/stats"
	"rookery/loadgen/workloads"
)

// Weights is the mix of a workload.
type Weights = map[string]float64

// EveryOperation is a mix that has each kind of request.
var EveryOperation = Weights{"get": 4, "set": 3, "exists": 1, "list": 1, "create": 2, "delete": 1, "sync": 1}

// Listen opens a loopback port until the test ends.
func Listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// StartFake serves a tree that holds paths, and returns its address.
func StartFake(t *testing.T, options fakeserver.Options, paths ...string) (*fakeserver.Server, string) {
	t.Helper()
	server, listener := fakeserver.New(options, paths...), Listen(t)
	go server.Serve(listener)
	return server, listener.Addr().String()
}

// Quick is an open loop of 100 operations, so that it does the same work on a busy machine.
func Quick(servers string) loadgen.Options {
	return loadgen.Options{Servers: servers, Duration: 100 * time.Millisecond, Workload: workloads.Workload{Sessions: 4, Depth: 32, Znodes: 20, Rate: 1000}}
}

// SessionSearch is a short run that a search for sessions can begin with.
func SessionSearch(servers string) loadgen.Options {
	return loadgen.Options{Servers: servers, Duration: 50 * time.Millisecond, Workload: workloads.Workload{Sessions: 2, Depth: 64, Znodes: 1}}
}

// MustRun fails the test if the run does.
func MustRun(t *testing.T, options loadgen.Options) *results.Run {
	t.Helper()
	result, err := loadgen.Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// WantError checks that err contains text.
func WantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v; want one with %q", err, text)
	}
}

// WantShown checks that each text is in a result's table, and on the page made from its JSON.
func WantShown(t *testing.T, result any, texts ...string) {
	t.Helper()
	var gathered report.Report
	var page strings.Builder
	saved, err := json.Marshal(result)
	if err := errors.Join(err, gathered.Add(saved), gathered.WriteHTML(&page)); err != nil {
		t.Fatal(err)
	}
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(result), text) || !strings.Contains(page.String(), text) {
			t.Errorf("want %q in the report's page and in\n%v", text, result)
		}
	}
}

// Steady makes up two seconds, each with count reads of one latency.
func Steady(host string, count int, latency time.Duration) *results.Run {
	r := &results.Run{
		Start: time.UnixMilli(1_700_000_000_250), Seconds: 2, Machine: results.Machine{Host: host}, Generator: results.Generator{Count: 1},
		Settings: results.Settings{Workload: workloads.Workload{Name: "steady", Sessions: count}.WithDefaults(), DurationSeconds: 2},
	}
	var total, second stats.Tally
	for range count {
		second.Record(stats.Get, latency)
	}
	second.Fail(stats.Get, "NoNode")
	for range 2 {
		total.Add(&second)
		r.PerSecond = append(r.PerSecond, results.Summarize(stats.Total(second), 1))
	}
	r.SetTotals(&total)
	return r
}

// Near reports whether two figures agree to within a histogram's precision.
func Near(got, want float64) bool { return math.Abs(got/want-1) < 0.002 }

// Scenarios holds a small workload of each scenario.
var Scenarios = []struct {
	Workload workloads.Workload
	// Each round sends at most PerRound requests of type Op.
	Op       jute.Op
	PerRound int64
	// Measured names the operation that the result must count.
	Measured string
}{
	{workloads.Workload{Sessions: 6, Depth: 4, Watch: true, Mix: EveryOperation, Znodes: 3}, jute.OpSetData, 24, "set"},
	{workloads.Workload{Scenario: workloads.Fanout, Sessions: 9, Groups: 2, Znodes: 2}, jute.OpGetData, 9, "fanout"},
	{workloads.Workload{Scenario: workloads.Discovery, Sessions: 9, Groups: 2, Znodes: 5, Children: 3}, jute.OpGetChildren2, 9, "discover"},
	{workloads.Workload{Scenario: workloads.Lock, Sessions: 9, Groups: 2, Znodes: 1}, jute.OpDelete, 9, "lock"},
	{workloads.Workload{Scenario: workloads.Ramp, Sessions: 9, Znodes: 1}, jute.OpCloseSession, 9, "connect"},
	{workloads.Workload{Scenario: workloads.Storm, Sessions: 9, Znodes: 4}, jute.OpSetWatches, 9, "reconnect"},
}

// FiveSessions returns a run against a server that refuses reads in any step with more than five sessions.
func FiveSessions(t *testing.T) loadgen.Options {
	t.Helper()
	sessions := 0
	_, address := StartFake(t, fakeserver.Options{Digest: "a:b", Tamper: func(op jute.Op, reply []byte) []byte {
		switch {
		case op == jute.OpAuth:
			sessions++
		case op == jute.OpCreate:
			sessions = 0
		case op == jute.OpGetData && sessions > 5:
			return jute.AppendInt32(reply[:12], jute.Throttled)
		}
		return reply
	}})
	return loadgen.Options{Servers: address, Access: loadgen.Access{Digest: "a:b"}, Duration: 150 * time.Millisecond, Threads: 1, Workload: workloads.Workload{Sessions: 2, Znodes: 1}}
}

// TwoTargets returns two servers to compare, and an open and a closed loop to compare them on.
func TwoTargets(t *testing.T, second fakeserver.Options) ([]results.Target, []workloads.Workload) {
	t.Helper()
	_, a := StartFake(t, fakeserver.Options{})
	_, b := StartFake(t, second)
	open, closed := Quick("").Workload, workloads.Workload{Name: "closed", Sessions: 2, Znodes: 2, Mix: Weights{"set": 1}}
	open.Name = "open"
	return []results.Target{{Name: "a", Servers: a}, {Name: "<b>", Servers: b}}, []workloads.Workload{open, closed}
}

// Parse reads the text of a workload file.
func Parse(t *testing.T, text string) workloads.Workload {
	t.Helper()
	path := filepath.Join(t.TempDir(), "app.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	w, err := workloads.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// Everything is a workload file with every operation and every kind of watch.
const Everything = `
paths:
  shared: {znodes: 20, children: 5, value_bytes: 0, max_value_bytes: 300, name_bytes: 30}
operations:
  batch:
    - multi check shared + set shared + set_versioned shared + create_ttl shared + create_container shared + delete shared
    - multi_read get shared + list shared
populations:
  - name: every
    sessions: 6
    depth: 64
    rate: 300
    path: shared
    mix: {get: 1, set: 1, exists: 1, list: 1, sync: 1, cas: 1, multi: 1, multi_read: 1, batch: 1, churn: 1, delete: 3, create: 1,
      create_ephemeral: 1, create_sequential: 1, create_ephemeral_sequential: 1, create_container: 1, create_ttl: 1}
  - {name: one-shot, sessions: 3, path: shared, watches: [{kind: data, count: 5}, children]}
  - {name: persistent, sessions: 3, path: shared, watches: {kind: persistent, count: 5, then: get}}
  - {name: recursive, sessions: 3, path: shared, watches: recursive}
  - {name: own, sessions: 2, depth: 64, rate: 50, znodes: 5, mix: {create_sequential: 2, delete: 1, set: 1}}
  - {name: locks, scenario: lock, sessions: 4, rate: 20, znodes: 1}
`
