// Package stats counts operations and their latencies.
package stats

import (
	"strconv"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Kind is a sort of measured operation.
type Kind uint8

// The kinds. Those up to Sync are single requests, and can be mixed.
const (
	Get Kind = iota
	Set
	Exists
	List
	Create
	Delete
	Sync
	Fanout
	Discover
	Lock
	Connect
	Reconnect
	// Rewatch is the read that sets a one-shot watch again.
	Rewatch
	// Event is the delay from a write to a notification of it. It is no operation, so totals leave it out.
	Event
	// FirstNamed and those after it take their names from the workload.
	FirstNamed
	Kinds = FirstNamed + MaxNamed

	Mixable = Sync + 1
)

// MaxNamed is how many kinds a workload can add.
const MaxNamed = 100

// String returns the name used in results and workload files.
func (k Kind) String() string {
	if k >= FirstNamed {
		return "operation " + strconv.Itoa(int(k-FirstNamed)+1)
	}
	return [FirstNamed]string{"get", "set", "exists", "list", "create", "delete", "sync",
		"fanout", "discover", "lock", "connect", "reconnect", "rewatch", "event"}[k]
}

// MaxLatency is the top of a histogram. Anything slower is recorded as this.
const MaxLatency = time.Hour

// NewHistogram returns an empty histogram of nanoseconds, exact to three digits.
func NewHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(100, int64(MaxLatency), 3) }

// Tally is what one goroutine saw in one interval.
type Tally struct {
	// Latency covers the operations that succeeded and the Unanswered ones.
	// It holds nil for a kind that has never occurred.
	Latency            [Kinds]*hdrhistogram.Histogram
	Errors, Unanswered [Kinds]int64
	ByCode             map[string]int64
	// Conflicts are among the successes.
	Conflicts                 [Kinds]int64
	LostConnections, Expiries int64

	// Requests sent together and answered together have one latency, so
	// each kind counts equal values in a row, and records them in its histogram at once.
	runs [Kinds]run
}

type run struct {
	latency time.Duration
	count   int64
}

// Record counts one success.
func (t *Tally) Record(kind Kind, latency time.Duration) {
	if t.runs[kind].latency != latency {
		t.endRun(kind, latency)
	}
	t.runs[kind].count++
}

func (t *Tally) endRun(kind Kind, next time.Duration) {
	if r := t.runs[kind]; r.count > 0 {
		t.recordValues(kind, r.latency, r.count)
	}
	t.runs[kind] = run{latency: next}
}

// Abandon counts operations that got no answer in the time that they waited.
func (t *Tally) Abandon(kind Kind, wait time.Duration, count int64) {
	t.Unanswered[kind] += count
	t.recordValues(kind, wait, count)
}

func (t *Tally) recordValues(kind Kind, latency time.Duration, count int64) {
	_ = t.histogram(kind).RecordValues(int64(min(max(latency, 0), MaxLatency)), count) // Clamped, so in range.
}

func (t *Tally) histogram(kind Kind) *hdrhistogram.Histogram {
	if t.Latency[kind] == nil {
		t.Latency[kind] = NewHistogram()
	}
	return t.Latency[kind]
}

// Fail counts one failure.
func (t *Tally) Fail(kind Kind, code string) {
	t.Errors[kind]++
	t.countCode(code, 1)
}

func (t *Tally) countCode(code string, n int64) {
	if t.ByCode == nil {
		t.ByCode = map[string]int64{}
	}
	t.ByCode[code] += n
}

// Add adds everything in other to t.
func (t *Tally) Add(other *Tally) {
	for kind := range Kinds {
		other.endRun(kind, 0)
		if h := other.Latency[kind]; h != nil && h.TotalCount() > 0 {
			t.histogram(kind).Merge(h) // Both have one range, so nothing is dropped.
		}
		t.Errors[kind] += other.Errors[kind]
		t.Unanswered[kind] += other.Unanswered[kind]
		t.Conflicts[kind] += other.Conflicts[kind]
	}
	t.LostConnections += other.LostConnections
	t.Expiries += other.Expiries
	for code, n := range other.ByCode {
		t.countCode(code, n)
	}
}

// Reset empties t and keeps its memory.
func (t *Tally) Reset() {
	for _, h := range t.Latency {
		if h != nil && h.TotalCount() > 0 {
			h.Reset()
		}
	}
	*t = Tally{Latency: t.Latency}
}

// Sum is the operations of any number of kinds and Tallies together.
type Sum struct {
	Latency                       *hdrhistogram.Histogram
	Errors, Unanswered, Conflicts int64
	LostConnections, Expiries     int64
}

// Total adds up all kinds of operation, of Tallies filled by Add.
func Total(tallies ...Tally) Sum {
	sum := Sum{Latency: NewHistogram()}
	for i := range tallies {
		for kind := range Kinds {
			if kind != Event {
				sum.add(&tallies[i], kind)
			}
		}
		sum.LostConnections += tallies[i].LostConnections
		sum.Expiries += tallies[i].Expiries
	}
	return sum
}

// Events adds up what Total leaves out.
func Events(tallies []Tally) Sum {
	sum := Sum{Latency: NewHistogram()}
	for i := range tallies {
		sum.add(&tallies[i], Event)
	}
	return sum
}

// Of returns one kind, of a Tally filled by Add.
func (t *Tally) Of(kind Kind) Sum {
	sum := Sum{Latency: NewHistogram()}
	sum.add(t, kind)
	return sum
}

func (s *Sum) add(t *Tally, kind Kind) {
	if h := t.Latency[kind]; h != nil && h.TotalCount() > 0 {
		s.Latency.Merge(h)
	}
	s.Errors += t.Errors[kind]
	s.Unanswered += t.Unanswered[kind]
	s.Conflicts += t.Conflicts[kind]
}
