package results

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"rookery/loadgen/internal/format"
	"rookery/loadgen/stats"
	"rookery/loadgen/workloads"
)

const (
	// The generator is called the limit past these shares of its time, and of its sends.
	busyShare = 0.9
	lateShare = 0.01
	// longStall is the shortest wait that earns a warning.
	longStall = 500 * time.Millisecond
)

// Failure says why the run was not the one that was asked for, missed a target or failed its verification, or is nil.
// Otherwise errors and stalls that the servers recovered from are measurements, and no failure.
func (r *Run) Failure() error {
	var failures []error
	for _, server := range r.PerServer {
		if server.unused() && server.SessionsPlanned > 0 {
			failures = append(failures, fmt.Errorf("%s took none of the load", format.Printable(server.Address)))
		}
	}
	switch {
	case r.Interrupted:
	case r.Stranded > 0:
		failures = append(failures, fmt.Errorf("the run gave up with %s still waiting", format.CountOf(int64(r.Stranded), "session")))
	case r.Unsent > 0:
		failures = append(failures, fmt.Errorf("the rate was not held, with %s never sent", format.CountOf(r.Unsent, "operation")))
	case r.Ops == 0:
		failures = append(failures, errors.New("no operation succeeded"))
	}
	for _, fault := range r.Faults {
		if fault.Error != "" {
			failures = append(failures, fmt.Errorf("the fault %q failed: %s", fault, format.Printable(fault.Error)))
		}
	}
	if v := r.Verification; v != nil && len(v.Problems) > 0 {
		failures = append(failures, errors.New("verification failed: "+format.Printable(v.Problems[0])))
	}
	for _, missed := range r.MissedTargets() {
		failures = append(failures, errors.New("a target was missed: "+format.Printable(missed.String())))
	}
	return errors.Join(failures...)
}

func (r *Run) warn(layout string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(layout, args...))
}

// SetWarnings sets Limited and Warnings from the figures.
func (r *Run) SetWarnings() {
	r.Warnings = []string{}
	r.warnOfServers()
	r.warnOfWaits()
	r.warnOfGenerator()
	workload := r.Settings.Workload
	if r.WarmupErrors > 0 {
		r.warn("the figures leave out %s before the measurement", format.CountOf(r.WarmupErrors, "error"))
	}
	for i, population := range workload.All() {
		who, operations := "the run", r.PerOperation
		if i < len(r.PerPopulation) {
			who, operations = population.Name, r.PerPopulation[i].PerOperation
		}
		if population.Mix["delete"] == 0 && operations["delete"].Ops > 0 && len(population.Watches) == 0 {
			r.warn("%s reached its create_limit of %d znodes, after which creates alternated with deletes", who, population.CreateLimit)
		}
	}
	if r.ErrorsByCode["Unimplemented"] > 0 {
		r.warn("a server lacks one of the requests; TTL znodes need extendedTypesEnabled=true, and multiRead and persistent watches need ZooKeeper 3.6")
	}
	if r.Interrupted {
		r.warn("the run was interrupted after %.1f s", r.Seconds)
	}
}

func (r *Run) warnOfServers() {
	for _, server := range r.PerServer {
		reason := ""
		if server.Refusal != "" {
			reason = ": " + server.Refusal
		}
		switch {
		case server.unused() && server.SessionsPlanned == 0:
			r.warn("%s took none of the load: there are fewer sessions than servers", server.Address)
		case server.unused():
			r.warn("%s took none of the load%s", server.Address, reason)
		case server.Sessions < server.SessionsPlanned && !slices.ContainsFunc(r.Settings.Workload.All(), isStorm): // A storm moves them on purpose.
			r.warn("%s began with only %d of its %d sessions%s", server.Address, server.Sessions, server.SessionsPlanned, reason)
		}
		if server.LongestStallMillis >= Millis(longStall) {
			r.warn("%s left a session without an answer for %s", server.Address, format.Value(server.LongestStallMillis, format.UnitTime))
		}
	}
}

func isStorm(w workloads.Workload) bool { return w.Scenario == workloads.Storm }

func (r *Run) warnOfWaits() {
	if r.Stranded > 0 {
		r.warn("the run gave up with %s still waiting for an answer or a connection", format.CountOf(int64(r.Stranded), "session"))
	}
	if r.Unsent > 0 && !r.Interrupted {
		r.warn("the rate of %.10g/s was not held, with %s never sent", r.Settings.Workload.Rate, format.CountOf(r.Unsent, "operation"))
	}
	if r.Unsent > r.Unanswered { // This holds only in an older saved result, which has no count of unanswered operations.
		r.warn("the wait of operations that were never sent is not in the latencies")
	}
	if r.Unanswered > 0 {
		r.warn("%s got no answer; the latencies hold only the wait so far", format.CountOf(r.Unanswered, "operation"))
	}
	if wait := r.HiddenWaitMillis(); wait >= Millis(longStall) && wait > 10*r.Latency.P99/1e3 {
		r.warn("the percentiles hide a wait of %s, because a closed loop sends nothing while it waits", format.Value(wait, format.UnitTime))
	}
	if r.Latency.Max >= float64(stats.MaxLatency.Microseconds()) {
		r.warn("latencies above %v were recorded as %[1]v", stats.MaxLatency)
	}
}

// HiddenWaitMillis returns a closed loop's longest wait, which the percentiles hide because it counts as only one operation.
func (r *Run) HiddenWaitMillis() float64 {
	if !slices.ContainsFunc(r.Settings.Workload.All(), workloads.Workload.IsClosedLoop) {
		return 0
	}
	longest := max(r.Latency.Max/1e3, r.LongestGapMillis)
	for _, server := range r.PerServer {
		longest = max(longest, server.LongestStallMillis)
	}
	return longest
}

func (r *Run) warnOfGenerator() {
	busy := r.Generator.CPU > busyShare
	if busy {
		r.warn("the generator was the limit: it was %.0f%% busy; give it more --threads, or merge runs from several machines", 100*r.Generator.CPU)
	}
	late := float64(r.Generator.LateSends) / float64(max(r.Ops+r.Errors, 1))
	if late > lateShare {
		r.warn("the generator was the limit: it sent %.1f%% of the operations over 1 ms late, which adds to their latency; give it cores of its own", 100*late)
	}
	if busy || late > lateShare {
		r.Generator.Limited = true
	} else if r.Generator.Limited {
		r.warn("one of the generators was the limit; see its own result")
	}
}

// remarks returns every sign of trouble in a run, as sentences.
func (r *Run) remarks() (remarks []string) {
	for _, code := range slices.Sorted(maps.Keys(r.ErrorsByCode)) {
		remarks = append(remarks, fmt.Sprintf("Errors with %s: %s.", code, format.Count(r.ErrorsByCode[code])))
	}
	if r.Reconnects > 0 {
		remarks = append(remarks, fmt.Sprintf("Lost connections: %s. The longest gap in service was %s.",
			format.Count(r.Reconnects), format.Value(r.LongestGapMillis, format.UnitTime)))
	}
	if r.Conflicts > 0 {
		remarks = append(remarks, fmt.Sprintf("Versioned writes that conflicted: %s.", format.Count(r.Conflicts)))
	}
	for _, warning := range r.Warnings {
		remarks = append(remarks, "Warning: "+warning+".")
	}
	return remarks
}

// numbers matches the numbers in a remark, and not those in an address.
var numbers = regexp.MustCompile(` [\d,.]+(%|/s| |$)`)

// distinctRemarks returns the remarks of several runs, leaving out those that differ from an earlier one only in their figures.
func distinctRemarks(runs []*Run) (remarks []string) {
	seen := map[string]bool{}
	for _, run := range runs {
		for _, remark := range run.remarks() {
			if kind := numbers.ReplaceAllString(remark, " "); !seen[kind] {
				seen[kind] = true
				remarks = append(remarks, remark)
			}
		}
	}
	return remarks
}
