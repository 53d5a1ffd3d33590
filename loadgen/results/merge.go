package results

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"rookery/loadgen/stats"
	"rookery/loadgen/workloads"
)

// startTolerance is how far apart runs may start and still have their seconds added up.
const startTolerance = 500 * time.Millisecond

// Merge adds up runs of one workload that several generators made at the same
// time (see loadgen.Options.StartAt). Percentiles come from the merged histograms.
func Merge(runs []*Run) (*Run, error) {
	if len(runs) == 0 {
		return nil, errors.New("there are no results to merge")
	}
	first := runs[0]
	merged := &Run{
		Start: first.Start, Settings: first.Settings, Machine: first.Machine,
		ErrorsByCode: map[string]int64{}, PerOperation: map[string]Summary{},
	}
	merged.Settings.Workload.Sessions, merged.Settings.Workload.Rate, merged.Settings.Threads = 0, 0, 0
	var totals []Summary
	var perSecond [][]Summary
	var hosts, connects []string
	perOperation := map[string][]Summary{}
	for i, r := range runs {
		if err := r.mergeableWith(runs[:i]); err != nil {
			return nil, fmt.Errorf("result %d %w", i+1, err)
		}
		merged.addCounts(r)
		totals, hosts = append(totals, r.Summary), append(hosts, r.Machine.Host)
		if !slices.Contains(connects, r.Settings.Servers) {
			connects = append(connects, r.Settings.Servers)
		}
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
	merged.Settings.Servers = strings.Join(connects, " and ")

	var damage error
	// Rates are over the longest run, or one that ended early would count as if it had kept up its own.
	add := func(parts []Summary, seconds float64) Summary {
		sum, err := AddSummaries(parts)
		damage = errors.Join(damage, err)
		sum.spreadOver(seconds)
		return sum
	}
	merged.Summary = add(totals, merged.Seconds)
	for name, parts := range perOperation {
		merged.PerOperation[name] = add(parts, merged.Seconds)
	}
	for _, parts := range perSecond {
		merged.PerSecond = append(merged.PerSecond, add(parts, 1))
	}
	if last := len(perSecond) - 1; last >= 0 {
		merged.PerSecond[last].spreadOver(merged.Seconds - float64(last))
	}
	servers, perServer := joinServers(runs)
	for i, parts := range perServer {
		servers[i].Summary = add(parts, merged.Seconds)
	}
	merged.PerServer = servers
	if damage != nil {
		return nil, damage
	}
	merged.SetWarnings()
	return merged, nil
}

// joinServers adds up the counts of each address, and gathers its summaries. It returns none if a result has none.
func joinServers(runs []*Run) (servers []Server, summaries [][]Summary) {
	for _, r := range runs {
		if len(r.PerServer) == 0 {
			return nil, nil
		}
		for _, part := range r.PerServer {
			i := slices.IndexFunc(servers, func(s Server) bool { return s.Address == part.Address })
			if i < 0 {
				i = len(servers)
				servers, summaries = append(servers, Server{Address: part.Address}), append(summaries, nil)
			}
			sum := &servers[i]
			sum.SessionsPlanned += part.SessionsPlanned
			sum.Sessions += part.Sessions
			sum.SessionsAtEnd += part.SessionsAtEnd
			sum.LongestStallMillis = max(sum.LongestStallMillis, part.LongestStallMillis)
			sum.Refusal = cmp.Or(sum.Refusal, part.Refusal)
			summaries[i] = append(summaries[i], part.Summary)
		}
	}
	return servers, summaries
}

func (r *Run) mergeableWith(earlier []*Run) error {
	// Generators may take unequal shares of the load.
	shape := func(r *Run) workloads.Workload {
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
		case r.Settings.TLS != other.Settings.TLS:
			return fmt.Errorf("differs from result %d on TLS", i+1)
		case !reflect.DeepEqual(shape(r), shape(other)) || (r.Settings.Workload.Rate == 0) != (other.Settings.Workload.Rate == 0):
			return fmt.Errorf("has another workload than result %d; only sessions, seed and an open loop's rate may differ", i+1)
		}
	}
	return nil
}

func (r *Run) addCounts(other *Run) {
	r.Seconds, r.Interrupted = max(r.Seconds, other.Seconds), r.Interrupted || other.Interrupted
	r.Reconnects += other.Reconnects
	r.LongestGapMillis = max(r.LongestGapMillis, other.LongestGapMillis)
	r.Unsent += other.Unsent
	r.Stranded += other.Stranded
	r.WarmupErrors += other.WarmupErrors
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

// AddSummaries joins summaries. The result has no rate.
func AddSummaries(parts []Summary) (Summary, error) {
	sum := stats.Sum{Latency: stats.NewHistogram()}
	for _, part := range parts {
		histogram, err := part.DecodeHistogram()
		if err != nil {
			return Summary{}, err
		}
		if dropped := sum.Latency.Merge(histogram); dropped > 0 {
			return Summary{}, fmt.Errorf("a histogram in the result has %d latencies out of range", dropped)
		}
		sum.Errors += part.Errors
		sum.Unanswered += part.Unanswered
	}
	return Summarize(sum, 0), nil
}
