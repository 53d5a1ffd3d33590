package bench

import (
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"rookery/internal/bench/host"
	"rookery/internal/bench/stats"
)

// Latency is in microseconds.
type Latency struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
}

// Summary describes a set of operations. Ops and Latency cover those that succeeded.
type Summary struct {
	Ops       int64   `json:"ops"`
	OpsPerSec float64 `json:"ops_per_sec"`
	Errors    int64   `json:"errors"`
	Latency   Latency `json:"latency_us"`
	// Histogram holds the latencies in nanoseconds, in HdrHistogram's compressed base64 form.
	Histogram string `json:"histogram"`
}

// Result is the outcome of a Run, or of several that were merged.
type Result struct {
	Summary
	ErrorsByCode map[string]int64   `json:"errors_by_code"`
	PerOperation map[string]Summary `json:"per_operation"`
	// PerSecond's last entry also covers the wait for the final replies.
	PerSecond []Summary `json:"per_second"`

	// Start is when the warm-up ended, and Seconds how long the measurement then took.
	Start       time.Time `json:"start"`
	Seconds     float64   `json:"seconds"`
	Interrupted bool      `json:"interrupted"`
	// Reconnects counts lost connections. LongestGapMillis is the longest that one left its session unserved.
	Reconnects       int64   `json:"reconnects"`
	LongestGapMillis float64 `json:"longest_gap_ms"`
	// Unsent counts an open loop's operations that were still waiting for a free session at the end.
	Unsent    int64     `json:"unsent"`
	Generator Generator `json:"generator"`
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
	// LateSends counts open-loop operations that it sent over 1 ms late although a session was free.
	LateSends int64 `json:"late_sends"`
	// Limited says that the figures show the generator's limit rather than the server's.
	Limited bool `json:"limited"`
}

// Settings records what was asked for. It holds no credentials.
type Settings struct {
	Servers         string   `json:"servers"`
	Workload        Workload `json:"workload"`
	WarmupSeconds   float64  `json:"warmup_seconds"`
	DurationSeconds float64  `json:"duration_seconds"`
	Threads         int      `json:"threads"`
	TLS             bool     `json:"tls,omitempty"`
}

// Machine describes where the generator ran.
type Machine struct {
	Host      string `json:"host"`
	OS        string `json:"os"`
	Arch      string `json:"arch"`
	Processor string `json:"processor"`
	Cores     int    `json:"cores"`
}

func thisMachine() Machine {
	name, _ := os.Hostname() // A machine without a name is still described.
	return Machine{Host: name, OS: runtime.GOOS, Arch: runtime.GOARCH, Processor: host.Model(), Cores: runtime.NumCPU()}
}

func summarize(latency *hdrhistogram.Histogram, errors int64, seconds float64) Summary {
	encoded, err := latency.EncodeV2()
	if err != nil {
		panic(err) // It writes only to memory.
	}
	s := Summary{Ops: latency.TotalCount(), Errors: errors, Histogram: string(encoded)}
	s.spreadOver(seconds)
	if s.Ops > 0 {
		at := latency.ValueAtPercentilesSlice([]float64{50, 99, 99.9, 100})
		s.Latency = Latency{P50: float64(at[0]) / 1e3, P99: float64(at[1]) / 1e3, P999: float64(at[2]) / 1e3, Max: float64(at[3]) / 1e3}
	}
	return s
}

func (s *Summary) spreadOver(seconds float64) {
	if seconds > 0 {
		s.OpsPerSec = float64(s.Ops) / seconds
	}
}

func (s Summary) decode() (*hdrhistogram.Histogram, error) {
	histogram, err := hdrhistogram.Decode([]byte(s.Histogram))
	if err != nil {
		return nil, fmt.Errorf("a histogram in the result is damaged: %w", err)
	}
	return histogram, nil
}

// setTotals fills in everything that follows from the whole run's tally, once Seconds is known.
func (r *Result) setTotals(total *stats.Tally) {
	latency, errors := total.Total()
	r.Summary = summarize(latency, errors, r.Seconds)
	r.ErrorsByCode, r.PerOperation = total.ByCode, map[string]Summary{}
	if r.ErrorsByCode == nil {
		r.ErrorsByCode = map[string]int64{}
	}
	for kind := range stats.Kinds {
		if h := total.Latency[kind]; h != nil {
			r.PerOperation[kind.String()] = summarize(h, total.Errors[kind], r.Seconds)
		} else if total.Errors[kind] > 0 {
			r.PerOperation[kind.String()] = summarize(stats.NewHistogram(), total.Errors[kind], r.Seconds)
		}
	}
	if last := len(r.PerSecond) - 1; last >= 0 {
		r.PerSecond[last].spreadOver(r.Seconds - float64(last))
	}
}

// The generator is called the limit past these shares of its time, and of its sends.
const (
	busyShare = 0.9
	lateShare = 0.01
)

// judge sets Limited and Warnings from the figures.
func (r *Result) judge() {
	r.Warnings = []string{}
	warn := func(format string, args ...any) { r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...)) }
	workload := r.Settings.Workload
	if r.Generator.CPU > busyShare {
		r.Generator.Limited = true
		warn("the generator was the limit: it was %.0f%% busy; give it more --threads, or merge runs from several machines", 100*r.Generator.CPU)
	}
	if late := float64(r.Generator.LateSends) / float64(max(r.Ops+r.Errors, 1)); late > lateShare {
		r.Generator.Limited = true
		warn("the generator was the limit: it sent %.1f%% of the operations over 1 ms late, which adds to their latency; give it cores of its own", 100*late)
	}
	if r.Unsent > 0 && !r.Interrupted {
		warn("the rate of %.10g/s was not held: %d operations were never sent, and their wait is not in the latencies", workload.Rate, r.Unsent)
	}
	if workload.Mix["delete"] == 0 && r.PerOperation["delete"].Ops > 0 {
		warn("the run reached its create_limit of %d znodes, after which creates alternated with deletes", workload.CreateLimit)
	}
	if r.Latency.Max >= float64(stats.MaxLatency.Microseconds()) {
		warn("latencies above %v were recorded as %[1]v", stats.MaxLatency)
	}
	if r.Interrupted {
		warn("the run was interrupted after %.1f s", r.Seconds)
	}
}
