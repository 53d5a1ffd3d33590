//go:build linux

package scale

import (
	"testing"
	"time"

	"rookery/internal/testing/zktest"
)

// BenchmarkMonitoring asks for the figures and for each listing, one after another for a second at a time.
func BenchmarkMonitoring(b *testing.B) {
	const sessions, rounds = 15_000, 3
	for _, word := range []string{"mntr", "cons", "wchp", "dump"} {
		b.Run(word, func(b *testing.B) {
			s := start(b, 1)
			s.join(sessions, sessionTimeout)
			s.settle()
			watcher := s.startBystander(0)
			var asking []window
			answers := 0
			for range rounds {
				time.Sleep(time.Second)
				began := time.Now()
				for ; time.Since(began) < time.Second; answers++ {
					_, err := zktest.FourLetter(s.Addresses[0], word)
					must(b, err)
				}
				asking = append(asking, window{began, time.Now()})
			}
			watcher.report(asking)
			b.ReportMetric(rounds*1000/float64(answers), "ms/answer")
		})
	}
}
