// Package results holds what a run, a capacity search and a comparison found: as
// the JSON that is saved, and as tables for a terminal. It also merges runs, and
// works out the warnings that limit the meaning of a run's figures.
//
// Saved results must stay readable, so a JSON name never changes.
package results

import (
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"rookery/loadgen/internal/host"
	"rookery/loadgen/stats"
	"rookery/loadgen/workloads"
)

// Latency is in microseconds.
type Latency struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
}

// Summary describes a set of operations. Ops counts those that succeeded.
type Summary struct {
	Ops       int64   `json:"ops"`
	OpsPerSec float64 `json:"ops_per_sec"`
	Errors    int64   `json:"errors"`
	// Unanswered counts those that were lost with a connection, or still waiting at the end, sent or not.
	Unanswered int64 `json:"unanswered"`
	// Conflicts counts those of Ops that were refused because another client had written first.
	Conflicts int64 `json:"conflicts,omitempty"`
	// LostConnections and Expiries count what happened to the sessions meanwhile. They are 0 for a single operation.
	LostConnections int64 `json:"lost_connections,omitempty"`
	Expiries        int64 `json:"expiries,omitempty"`
	// Latency covers Ops, and the Unanswered with the time that they had waited.
	Latency Latency `json:"latency_us"`
	// Histogram holds the latencies in nanoseconds, in HdrHistogram's compressed base64 form.
	Histogram string `json:"histogram"`
}

// Server is one server's part in a Run. An operation counts for the server that its session was on when it ended.
type Server struct {
	Address string `json:"address"`
	// SessionsPlanned is its even share. The others count its sessions as the measurement began and ended.
	SessionsPlanned int `json:"sessions_planned"`
	Sessions        int `json:"sessions"`
	SessionsAtEnd   int `json:"sessions_at_end"`
	Summary
	// LongestStallMillis is the longest that it answered none of a session's requests.
	LongestStallMillis float64 `json:"longest_stall_ms"`
	// Refusal is why a session that tried it first went to another server.
	Refusal string `json:"refusal,omitempty"`
}

func (s Server) unused() bool { return s.Sessions == 0 && s.SessionsAtEnd == 0 && s.timed() == 0 }

// Run is the outcome of one run, or of several that were merged.
type Run struct {
	Summary
	ErrorsByCode map[string]int64   `json:"errors_by_code"`
	PerOperation map[string]Summary `json:"per_operation"`
	// PerServer is empty in a saved result that has no such figures.
	PerServer []Server `json:"per_server"`
	// PerSecond's last entry also covers the wait for the final replies.
	PerSecond []Summary `json:"per_second"`
	// Events is nil unless there were notifications for a mix's watches. It counts them, and its latency is their delay.
	Events *Summary `json:"events,omitempty"`
	// EventsPerSecond is like PerSecond, and empty unless the workload has watches.
	EventsPerSecond []Summary `json:"events_per_second,omitempty"`
	// These follow the lists in the workload. An interrupted run lacks the phases and faults that it did not reach.
	PerPopulation []Population    `json:"per_population,omitempty"`
	PerPhase      []Part          `json:"per_phase,omitempty"`
	Faults        []Fault         `json:"faults,omitempty"`
	Targets       []Verdict       `json:"targets,omitempty"`
	Verification  *Verification   `json:"verification,omitempty"`
	ServerFigures []ServerFigures `json:"server_figures,omitempty"`

	// Start is when the warm-up ended, and Seconds how long the measurement then took.
	Start       time.Time `json:"start"`
	Seconds     float64   `json:"seconds"`
	Interrupted bool      `json:"interrupted"`
	// Reconnects counts lost connections. LongestGapMillis is the longest that one left its session unserved.
	Reconnects       int64   `json:"reconnects"`
	LongestGapMillis float64 `json:"longest_gap_ms"`
	// Unsent counts an open loop's operations that were still waiting for room on their session at the end.
	Unsent int64 `json:"unsent"`
	// Stranded counts the sessions that still lacked an answer or a connection when the run gave up.
	Stranded int `json:"stranded_sessions"`
	// WarmupErrors counts the errors before the measurement.
	WarmupErrors int64     `json:"warmup_errors"`
	Generator    Generator `json:"generator"`
	// Warnings say in words what limits the meaning of these figures.
	Warnings []string `json:"warnings"`

	Settings Settings `json:"settings"`
	Machine  Machine  `json:"machine"`
}

// Generator describes the load generator's own state during a run.
type Generator struct {
	// Count is how many generators' results were merged. CPU is then the busiest one's.
	Count int `json:"count"`
	// CPU is the share of its threads' time that it spent on a processor, from 0 to about 1.
	CPU float64 `json:"cpu"`
	// LateSends counts open-loop operations that it sent over 1 ms late although their session had room.
	LateSends int64 `json:"late_sends"`
	// Limited says that the figures show the generator's limit rather than the server's.
	Limited bool `json:"limited"`
}

// Settings records what was asked for. It holds no credentials.
type Settings struct {
	Servers         string             `json:"servers"`
	Workload        workloads.Workload `json:"workload"`
	WarmupSeconds   float64            `json:"warmup_seconds"`
	DurationSeconds float64            `json:"duration_seconds"`
	Threads         int                `json:"threads"`
	TLS             bool               `json:"tls,omitempty"`
}

// Machine describes where the generator ran.
type Machine struct {
	Host      string `json:"host"`
	OS        string `json:"os"`
	Arch      string `json:"arch"`
	Processor string `json:"processor"`
	Cores     int    `json:"cores"`
}

// ThisMachine describes the machine that this process runs on.
func ThisMachine() Machine {
	name, _ := os.Hostname() // A machine without a name is still described.
	return Machine{Host: name, OS: runtime.GOOS, Arch: runtime.GOARCH, Processor: host.Model(), Cores: runtime.NumCPU()}
}

// Summarize turns the counts of a period of that many seconds into a Summary.
func Summarize(sum stats.Sum, seconds float64) Summary {
	encoded, err := sum.Latency.EncodeV2()
	if err != nil {
		panic(err) // It writes only to memory.
	}
	s := Summary{Ops: sum.Latency.TotalCount() - sum.Unanswered, Errors: sum.Errors, Unanswered: sum.Unanswered, Histogram: string(encoded)}
	s.Conflicts, s.LostConnections, s.Expiries = sum.Conflicts, sum.LostConnections, sum.Expiries
	s.spreadOver(seconds)
	if s.timed() > 0 {
		at := sum.Latency.ValueAtPercentilesSlice([]float64{50, 99, 99.9, 100})
		s.Latency = Latency{P50: float64(at[0]) / 1e3, P99: float64(at[1]) / 1e3, P999: float64(at[2]) / 1e3, Max: float64(at[3]) / 1e3}
	}
	return s
}

// timed returns how many latencies s holds.
func (s Summary) timed() int64 { return s.Ops + s.Unanswered }

func (s *Summary) spreadOver(seconds float64) {
	if seconds > 0 {
		s.OpsPerSec = float64(s.Ops) / seconds
	}
}

// DecodeHistogram returns the latencies, in nanoseconds.
func (s Summary) DecodeHistogram() (*hdrhistogram.Histogram, error) {
	histogram, err := hdrhistogram.Decode([]byte(s.Histogram))
	if err != nil {
		return nil, fmt.Errorf("a histogram in the result is damaged: %w", err)
	}
	return histogram, nil
}

// SetTotals fills in everything that follows from the whole run's tally, once Seconds is known.
func (r *Run) SetTotals(total *stats.Tally) {
	whole := NewPart("", total, r.Seconds, r.Settings.Workload.OperationNames())
	r.Summary, r.PerOperation, r.Events, r.ErrorsByCode = whole.Summary, whole.PerOperation, whole.Events, total.ByCode
	if r.ErrorsByCode == nil {
		r.ErrorsByCode = map[string]int64{}
	}
	EndSeconds(r.PerSecond, r.Seconds)
	EndSeconds(r.EventsPerSecond, r.Seconds)
}

// Millis converts d to the unit of the fields whose names end in Millis.
func Millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
