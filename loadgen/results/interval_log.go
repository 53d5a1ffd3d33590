package results

import (
	"errors"
	"io"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// WriteIntervalLog writes each second's latencies, in nanoseconds, as an HdrHistogram interval log.
func (r *Run) WriteIntervalLog(w io.Writer) error {
	log := hdrhistogram.NewHistogramLogWriter(w)
	base := r.Start.Truncate(time.Second).UnixMilli() // The log's header holds whole seconds.
	log.SetBaseTime(base)
	if err := errors.Join(log.OutputLogFormatVersion(), log.OutputStartTime(base), log.OutputBaseTime(base), log.OutputLegend()); err != nil {
		return err
	}
	for second, summary := range r.PerSecond {
		histogram, err := summary.DecodeHistogram()
		if err != nil {
			return err
		}
		end := float64(second + 1)
		if second == len(r.PerSecond)-1 {
			end = r.Seconds
		}
		histogram.SetStartTimeMs(r.Start.UnixMilli() + 1000*int64(second))
		histogram.SetEndTimeMs(r.Start.UnixMilli() + int64(1000*end))
		if err := log.OutputIntervalHistogram(histogram); err != nil {
			return err
		}
	}
	return nil
}
