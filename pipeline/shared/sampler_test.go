package shared

import (
	"math"
	"testing"
	"time"

	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/jute"
)

func TestSamplerEstimatesEachKindOfRequestFromFewPicks(t *testing.T) {
	const quota, periods = 128, 40
	tests := []struct {
		name string
		// In each period, one request in every large is of a megabyte, and the rest are of 100 bytes.
		requests, large int
		tolerance       float64
	}{
		{name: "a light load is counted exactly", requests: quota - 1, large: 10},
		{name: "a few large requests among many small", requests: 50_000, large: 5_000, tolerance: 0.1},
		{name: "a pattern that repeats", requests: 50_000, large: 2, tolerance: 0.1},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := NewSampler(quota, 1)
			sent, estimated, picks := map[int]float64{}, map[int]float64{}, 0
			for i := range tt.requests * periods {
				s.Advance(SamplingPeriod * time.Duration(i) / time.Duration(tt.requests))
				size := 100
				if i%tt.large == 0 {
					size = 1 << 20
				}
				sent[size]++
				if s.Picks(size) {
					estimated[size] += s.Take(size)
					picks++
				}
			}
			for size, want := range sent {
				if got := estimated[size]; math.Abs(got-want) > tt.tolerance*want {
					t.Errorf("%v requests of %d bytes are estimated as %.0f", want, size, got)
				}
			}
			if picks > quota*(periods+2) {
				t.Errorf("%d picks in %d periods", picks, periods)
			}
			s.Advance(SamplingPeriod * (periods + 2))
			if !s.Picks(100) || s.Take(100) != 1 {
				t.Error("the first request after a lull is not counted exactly")
			}
		})
	}
}

func batchOf(zxid jute.Zxid, date time.Time) *txn.Batch {
	b := txn.NewBatch()
	b.Add(zxid, (&txn.Header{Zxid: zxid, Time: date.UnixMilli()}).Append(nil))
	return b
}

func TestTimelineKeepsTheOldestBatchesOfAStall(t *testing.T) {
	const ms, stalled = time.Millisecond, 10 * timelineBatches
	var line Timeline
	date := time.UnixMilli(1e12)
	for zxid := jute.Zxid(1); zxid <= stalled; zxid++ {
		line.Append(batchOf(zxid, date), figures.Leader, time.Duration(zxid)*ms, date.Add(7*ms))
	}
	line.Reach(Durable, Durable, stalled, 5000*ms)
	line.Reach(Committed, Committed, stalled, 6000*ms)
	if got, want := line.Find(2, 9000*ms), [Points]time.Duration{2 * ms, 5000 * ms, 6000 * ms, 9000 * ms}; got != want {
		t.Errorf("the times are %v, want %v", got, want)
	}
	line.Reach(Durable, Applied, stalled, 7000*ms)
	acks, propagation := line.Latencies()
	if acks.Count != stalled || acks.Max != 5999_000 || propagation.Count != stalled || propagation.Max != 7006_000 {
		t.Errorf("acks are %+v, and propagation %+v", acks.Tally, propagation.Tally)
	}

	line.Append(batchOf(3, date), "", 8000*ms, date) // After a TRUNC, in a sync.
	line.Reach(Durable, Applied, 3, 8001*ms)
	if _, after := line.Latencies(); after.Count != stalled || line.Find(3, 9000*ms)[Applied] != 8001*ms {
		t.Errorf("a txn of a sync has a latency, or is not found: %+v", after.Tally)
	}
}
