package scale

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"rookery/loadgen/engine"
	"rookery/loadgen/stats"
)

// BenchmarkSnapshotUnderWrites rewrites random znodes at full speed, with Java's snapCount, until two snapshots have ended.
// It reports the most that RSS grew, and for how much of the time from the first one's start to the second's a snapshot was under way.
func BenchmarkSnapshotUnderWrites(b *testing.B) {
	const poll, patience = 5 * time.Millisecond, 10 * time.Minute
	atSizes(b, []int{1_000_000, 10_000_000}, func(b *testing.B, znodes int) {
		s := start(b, 1)
		tree := s.plant(ordinary(znodes))
		s.restartWith("snapCount=100000")
		before := s.usage().RSSBytes

		load := s.openLoad(tree, stats.Set, 32, 64)
		defer load.Close()
		var written, failed atomic.Int64
		began := time.Now()
		load.Start(engine.Schedule{Duration: patience, Interval: func(_ int, tallies []stats.Tally) {
			sum := stats.Total(tallies[0])
			written.Add(sum.Latency.TotalCount())
			failed.Add(sum.Errors)
		}})

		var peak int64
		var begins, ends []time.Time
		for ; len(ends) < 2 && time.Since(began) < patience; time.Sleep(poll) {
			peak = max(peak, s.usage().RSSBytes)
			switch isWriting := s.isWritingSnapshot(); {
			case isWriting && len(begins) == len(ends):
				begins = append(begins, time.Now())
			case !isWriting && len(begins) > len(ends):
				ends = append(ends, time.Now())
			}
		}
		if failed.Load() > 0 {
			b.Fatalf("%d writes failed", failed.Load())
		}
		b.ReportMetric(float64(written.Load())/time.Since(began).Seconds(), "set/s")
		if len(ends) < 2 {
			b.Fatalf("only %d snapshots ended", len(ends))
		}
		b.ReportMetric(mebibytes(before), "MiB")
		b.ReportMetric(mebibytes(peak-before), "grown-MiB")
		b.ReportMetric(ends[0].Sub(begins[0]).Seconds(), "snapshot-s")
		b.ReportMetric(100*ends[0].Sub(begins[0]).Seconds()/begins[1].Sub(begins[0]).Seconds(), "%-of-time")
	})
}

// restartWith adds a line to a standalone server's zoo.cfg.
func (s *servers) restartWith(setting string) {
	s.Kill(0)
	configFile := filepath.Join(s.Dir(0), "zoo.cfg")
	config, err := os.ReadFile(configFile)
	must(s.b, err)
	must(s.b, os.WriteFile(configFile, append(config, setting+"\n"...), 0o600))
	must(s.b, s.Launch(0))
	_, err = s.Leader(s.b.Context())
	must(s.b, err)
	s.settle()
}

func (s *servers) isWritingSnapshot() bool {
	unfinished, _ := filepath.Glob(filepath.Join(s.Dir(0), "data", "version-2", "unfinished.*")) // Only a bad pattern fails.
	return len(unfinished) > 0
}
