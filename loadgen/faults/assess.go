package faults

import (
	"math"
	"time"

	"rookery/loadgen/engine"
	"rookery/loadgen/results"
)

// Assess fills in what each of a run's faults cost, from the time of that fault to the next.
// Faults that begin within one second share that time, and the last of them has its counts.
func Assess(run *results.Run, outages []engine.Outage) {
	for i := range run.Faults {
		fault, next := &run.Faults[i], math.Inf(1)
		if i+1 < len(run.Faults) {
			next = run.Faults[i+1].At
		}
		for second, summary := range run.PerSecond {
			if float64(second) >= min(math.Floor(fault.At), float64(len(run.PerSecond)-1)) && float64(second) < math.Floor(next) {
				fault.Errors += summary.Errors
				fault.Reconnects += summary.LostConnections
				fault.Expiries += summary.Expiries
			}
		}
		at, longest := time.Duration(fault.At*float64(time.Second)), 0.0
		for k, outage := range outages {
			// Only the part before the next fault counts in the choice, since that one's outage begins with the requests just before it.
			part := min(outage.To.Seconds(), next) - max(outage.From, at).Seconds()
			if part > longest && (outage.To.Seconds() <= next || part >= engine.ShortestStall.Seconds()) {
				longest = part
				fault.OutageMillis, fault.RecoveryMillis = results.Millis(outage.To-max(outage.From, at)), results.Millis(outage.To-at)
				fault.Unrecovered = run.Stranded > 0 && k == len(outages)-1
			}
		}
	}
}
