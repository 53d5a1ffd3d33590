package scale

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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

		var peak int64
		var begins, ends []time.Time
		var isEnough atomic.Bool
		var sampler sync.WaitGroup
		sampler.Go(func() {
			defer isEnough.Store(true)
			for deadline := time.Now().Add(patience); len(ends) < 2 && time.Now().Before(deadline); time.Sleep(poll) {
				usage, err := s.Usage()
				if err != nil {
					return
				}
				peak = max(peak, usage.RSSBytes)
				switch isWriting := s.isWritingSnapshot(); {
				case isWriting && len(begins) == len(ends):
					begins = append(begins, time.Now())
				case !isWriting && len(begins) > len(ends):
					ends = append(ends, time.Now())
				}
			}
		})
		for !isEnough.Load() {
			s.drive(tree, stats.Set, 32, 64)
		}
		sampler.Wait()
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
