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
	merged := &Run{Start: first.Start, Settings: first.Settings, Machine: first.Machine, ErrorsByCode: map[string]int64{}}
	merged.Settings.Workload, merged.Settings.Threads = withoutShares(first.Settings.Workload), 0
	merged.Settings.Workload.Seed = first.Settings.Workload.Seed
	var hosts, connects []string
	for i, r := range runs {
		if err := r.mergeableWith(runs[:i]); err != nil {
			return nil, fmt.Errorf("result %d %w", i+1, err)
		}
		merged.addCounts(r)
		hosts = append(hosts, r.Machine.Host)
		if !slices.Contains(connects, r.Settings.Servers) {
			connects = append(connects, r.Settings.Servers)
		}
	}
	slices.Sort(hosts)
	merged.Machine.Host = strings.Join(slices.Compact(hosts), ", ")
	merged.Settings.Servers = strings.Join(connects, " and ")

	var a adder
	whole := a.parts(each(runs, (*Run).Whole))
	merged.Summary, merged.PerOperation, merged.Events = whole.Summary, whole.PerOperation, whole.Events
	merged.PerSecond = a.seconds(each(runs, func(r *Run) []Summary { return r.PerSecond }), merged.Seconds)
	merged.EventsPerSecond = a.seconds(each(runs, func(r *Run) []Summary { return r.EventsPerSecond }), merged.Seconds)
	merged.PerPhase = each(across(each(runs, func(r *Run) []Part { return r.PerPhase })), a.parts)
	merged.PerPopulation = each(across(each(runs, func(r *Run) []Population { return r.PerPopulation })), a.population)
	servers, perServer := joinServers(runs)
	for i, parts := range perServer {
		servers[i].Summary = a.summaries(parts, merged.Seconds)
	}
	merged.PerServer = servers
	if a.damage != nil {
		return nil, a.damage
	}
	merged.SetWarnings()
	merged.SetVerdicts()
	return merged, nil
}

func each[In, Out any](list []In, convert func(In) Out) (converted []Out) {
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

// across gathers the first entry of every list, then the second, and so on.
func across[T any](lists [][]T) (gathered [][]T) {
	for _, list := range lists {
		for i, item := range list {
			if i == len(gathered) {
				gathered = append(gathered, nil)
			}
			gathered[i] = append(gathered[i], item)
		}
	}
	return gathered
}

// adder adds up what the generators measured of one thing, and remembers any damage in it.
type adder struct{ damage error }

func (a *adder) summaries(parts []Summary, seconds float64) Summary {
	sum, err := AddSummaries(parts)
	a.damage = cmp.Or(a.damage, err)
	sum.spreadOver(seconds)
	return sum
}

// parts gives rates over the longest part, or one that ended early would count as if it had kept up its own.
func (a *adder) parts(parts []Part) Part {
	sum := Part{Name: parts[0].Name, PerOperation: map[string]Summary{}}
	var events []Summary
	perOperation := map[string][]Summary{}
	for _, part := range parts {
		sum.Seconds = max(sum.Seconds, part.Seconds)
		for name, summary := range part.PerOperation {
			perOperation[name] = append(perOperation[name], summary)
		}
		if part.Events != nil {
			events = append(events, *part.Events)
		}
	}
	sum.Summary = a.summaries(each(parts, func(p Part) Summary { return p.Summary }), sum.Seconds)
	for name, summaries := range perOperation {
		sum.PerOperation[name] = a.summaries(summaries, sum.Seconds)
	}
	if events != nil {
		sum.Events = new(a.summaries(events, sum.Seconds))
	}
	return sum
}

func (a *adder) seconds(lists [][]Summary, seconds float64) []Summary {
	sums := each(across(lists), func(second []Summary) Summary { return a.summaries(second, 1) })
	EndSeconds(sums, seconds)
	return sums
}

func (a *adder) population(shares []Population) Population {
	sum := Population{Part: a.parts(each(shares, func(p Population) Part { return p.Part }))}
	sum.PerSecond = a.seconds(each(shares, func(p Population) []Summary { return p.PerSecond }), sum.Seconds)
	sum.PerPhase = each(across(each(shares, func(p Population) []Part { return p.PerPhase })), a.parts)
	return sum
}

// withoutShares leaves out what may differ between generators, which may take unequal shares of the load.
func withoutShares(w workloads.Workload) workloads.Workload {
	w.Sessions, w.Rate, w.Seed, w.Faults = 0, 0, 0, nil
	w.Populations = each(w.Populations, withoutShares)
	return w
}

func addShare(sum *workloads.Workload, share workloads.Workload) {
	sum.Sessions += share.Sessions
	sum.Rate += share.Rate
	for i := range sum.Populations {
		addShare(&sum.Populations[i], share.Populations[i])
	}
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
		case !reflect.DeepEqual(withoutShares(r.Settings.Workload), withoutShares(other.Settings.Workload)) || (r.Settings.Workload.Rate == 0) != (other.Settings.Workload.Rate == 0):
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
	addShare(&r.Settings.Workload, other.Settings.Workload)
	r.Faults = append(r.Faults, other.Faults...)
	r.Verification = r.Verification.with(other.Verification)
	if len(r.ServerFigures) == 0 {
		r.ServerFigures = other.ServerFigures // Every generator hears the same from a server.
	}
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
		sum.Conflicts += part.Conflicts
		sum.LostConnections += part.LostConnections
		sum.Expiries += part.Expiries
	}
	return Summarize(sum, 0), nil
}
