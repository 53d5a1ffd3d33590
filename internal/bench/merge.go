package bench

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"rookery/internal/bench/stats"
)

// startTolerance is how far apart runs may start and still have their seconds added up.
const startTolerance = 500 * time.Millisecond

// Merge adds up runs of one workload that several generators made at the same
// time (see Options.StartAt). Percentiles come from the merged histograms.
func Merge(results []*Result) (*Result, error) {
	if len(results) == 0 {
		return nil, errors.New("there are no results to merge")
	}
	first := results[0]
	merged := &Result{
		Start: first.Start, Settings: first.Settings, Machine: first.Machine,
		ErrorsByCode: map[string]int64{}, PerOperation: map[string]Summary{},
	}
	merged.Settings.Workload.Sessions, merged.Settings.Workload.Rate, merged.Settings.Threads = 0, 0, 0
	var totals []Summary
	var perSecond [][]Summary
	var hosts []string
	perOperation := map[string][]Summary{}
	for i, r := range results {
		if err := r.mergeableWith(results[:i]); err != nil {
			return nil, fmt.Errorf("result %d %w", i+1, err)
		}
		merged.addCounts(r)
		totals, hosts = append(totals, r.Summary), append(hosts, r.Machine.Host)
		for name, summary := range r.PerOperation {
			perOperation[name] = append(perOperation[name], summary)
		}
		for second, summary := range r.PerSecond {
			if second == len(perSecond) {
				perSecond = append(perSecond, nil)
			}
			perSecond[second] = append(perSecond[second], summary)
		}
	}
	slices.Sort(hosts)
	merged.Machine.Host = strings.Join(slices.Compact(hosts), ", ")

	var damage error
	add := func(parts []Summary) Summary {
		sum, err := addSummaries(parts)
		damage = errors.Join(damage, err)
		return sum
	}
	merged.Summary = add(totals)
	for name, parts := range perOperation {
		merged.PerOperation[name] = add(parts)
	}
	for _, parts := range perSecond {
		merged.PerSecond = append(merged.PerSecond, add(parts))
	}
	if damage != nil {
		return nil, damage
	}
	merged.judge()
	return merged, nil
}

func (r *Result) mergeableWith(earlier []*Result) error {
	// Generators may take unequal shares of the load.
	shape := func(r *Result) Workload {
		w := r.Settings.Workload
		w.Sessions, w.Rate, w.Seed = 0, 0, 0
		return w
	}
	for i, other := range earlier {
		switch apart := r.Start.Sub(other.Start).Abs(); {
		case apart == 0 && r.Machine.Host == other.Machine.Host && r.Histogram == other.Histogram:
			return fmt.Errorf("is result %d again", i+1)
		case apart > startTolerance:
			return fmt.Errorf("started %v apart from result %d; give every generator the same --start-at and --warmup", apart.Round(time.Millisecond), i+1)
		case r.Settings.DurationSeconds != other.Settings.DurationSeconds:
			return fmt.Errorf("has another duration than result %d", i+1)
		case !reflect.DeepEqual(shape(r), shape(other)) || (r.Settings.Workload.Rate == 0) != (other.Settings.Workload.Rate == 0):
			return fmt.Errorf("has another workload than result %d; only sessions, seed and an open loop's rate may differ", i+1)
		}
	}
	return nil
}

func (r *Result) addCounts(other *Result) {
	r.Seconds, r.Interrupted = max(r.Seconds, other.Seconds), r.Interrupted || other.Interrupted
	r.Reconnects += other.Reconnects
	r.LongestGapMillis = max(r.LongestGapMillis, other.LongestGapMillis)
	r.Unsent += other.Unsent
	r.Generator = Generator{
		Count: r.Generator.Count + other.Generator.Count, CPU: max(r.Generator.CPU, other.Generator.CPU),
		LateSends: r.Generator.LateSends + other.Generator.LateSends, Limited: r.Generator.Limited || other.Generator.Limited,
	}
	r.Settings.Workload.Sessions += other.Settings.Workload.Sessions
	r.Settings.Workload.Rate += other.Settings.Workload.Rate
	r.Settings.Threads += other.Settings.Threads
	for code, count := range other.ErrorsByCode {
		r.ErrorsByCode[code] += count
	}
}

// addSummaries joins summaries of operations that ran side by side.
func addSummaries(parts []Summary) (Summary, error) {
	latency := stats.NewHistogram()
	var failures int64
	var rate float64
	for _, part := range parts {
		histogram, err := part.decode()
		if err != nil {
			return Summary{}, err
		}
		if dropped := latency.Merge(histogram); dropped > 0 {
			return Summary{}, fmt.Errorf("a histogram in the result has %d latencies out of range", dropped)
		}
		failures, rate = failures+part.Errors, rate+part.OpsPerSec
	}
	sum := summarize(latency, failures, 0)
	sum.OpsPerSec = rate
	return sum, nil
}

// WriteIntervalLog writes each second's latencies, in nanoseconds, as an HdrHistogram interval log.
func (r *Result) WriteIntervalLog(w io.Writer) error {
	log := hdrhistogram.NewHistogramLogWriter(w)
	base := r.Start.Truncate(time.Second).UnixMilli() // The log's header holds whole seconds.
	log.SetBaseTime(base)
	if err := errors.Join(log.OutputLogFormatVersion(), log.OutputStartTime(base), log.OutputBaseTime(base), log.OutputLegend()); err != nil {
		return err
	}
	for second, summary := range r.PerSecond {
		histogram, err := summary.decode()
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
