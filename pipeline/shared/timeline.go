package shared

import (
	"sync"
	"time"

	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/internal/scheduler"
	"rookery/jute"
)

// Point is a place that every batch of txns passes on this server.
type Point int

// The points. A learner may hear of a commit before its own log is synced.
const (
	Appended Point = iota
	Durable
	Committed
	Applied
	Points
)

// timelineBatches is how many batches a Timeline remembers. At most half are unapplied: further ones count as part of the newest.
const timelineBatches = 256

// Timeline remembers when the latest batches passed each Point. That gives a slow write its time in each stage, at no cost for each request.
type Timeline struct {
	mu      sync.Mutex
	batches [timelineBatches]passage
	// passed counts the batches that have passed each point.
	passed            [Points]int
	acks, propagation figures.Distribution
}

type passage struct {
	last jute.Zxid
	txns int64
	// age is that of its first txn when it was appended, by the wall clock. It is negative if the leader's clock is ahead.
	age time.Duration
	at  [Points]scheduler.Instant
	// Txns that come out of service, in a sync, are history and have no latency.
	inService, leads bool
}

func (t *Timeline) batch(number int) *passage { return &t.batches[number%timelineBatches] }

// Append notes a batch that the log is given, in a server of that mode.
func (t *Timeline) Append(batch *txn.Batch, mode figures.Mode, now scheduler.Instant, date time.Time) {
	_, first, _ := txn.Split(batch.Packets())
	age := time.Duration(date.UnixMilli()-txn.TimeOf(first)) * time.Millisecond
	t.mu.Lock()
	defer t.mu.Unlock()
	if count := t.passed[Appended]; count > 0 {
		switch newest := t.batch(count - 1); {
		case batch.Last <= newest.last: // The history has been cut.
			t.passed = [Points]int{}
		case count-t.passed[Applied] >= timelineBatches/2:
			newest.last, newest.txns = batch.Last, newest.txns+int64(batch.Count)
			return
		}
	}
	*t.batch(t.passed[Appended]) = passage{
		last: batch.Last, txns: int64(batch.Count), age: age, at: [Points]scheduler.Instant{Appended: now}, inService: mode != "", leads: mode == figures.Leader,
	}
	t.passed[Appended]++
}

// Reach notes that the txns through zxid have passed the points from first to last, unless they had already.
func (t *Timeline) Reach(first, last Point, zxid jute.Zxid, now scheduler.Instant) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for point := first; point <= last; point++ {
		for ; t.passed[point] < t.passed[Appended] && t.batch(t.passed[point]).last <= zxid; t.passed[point]++ {
			b := t.batch(t.passed[point])
			b.at[point] = now
			switch took := max(now-b.at[Appended], 0); {
			case point == Committed && b.leads:
				t.acks.Add(took.Microseconds(), b.txns)
			case point == Applied && b.inService && b.age+took >= 0:
				t.propagation.Add((b.age + took).Microseconds(), b.txns)
			}
		}
	}
}

// Find returns when the batch with zxid passed each point, or now for what is not known.
func (t *Timeline) Find(zxid jute.Zxid, now scheduler.Instant) [Points]scheduler.Instant {
	t.mu.Lock()
	defer t.mu.Unlock()
	times := [Points]scheduler.Instant{now, now, now, now}
	count := t.passed[Appended]
	number := count
	for number > max(count-timelineBatches, 0) && t.batch(number-1).last >= zxid {
		number--
	}
	for point, passed := range t.passed {
		if number < passed {
			times[point] = t.batch(number).at[point]
		}
	}
	return times
}

// Latencies returns the microseconds from each txn's proposal by this leader to its commit, and from each txn's date to its being applied here.
func (t *Timeline) Latencies() (acks, propagation figures.Distribution) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.acks, t.propagation
}
