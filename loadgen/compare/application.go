package compare

import (
	"context"
	"time"

	"rookery/loadgen"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

// isApplication says whether w describes an application at its own pace, as the shapes and learned workloads do.
func isApplication(w workloads.Workload) bool { return len(w.Populations) > 0 && w.Rate > 0 }

// jvmWarmupFactor raises an application's rates while they warm a JVM, whose compiler waits for a method to have been used often.
const jvmWarmupFactor = 3

// application runs the workload on an ensemble. Both sides do the same work, so its figure is how long clients wait:
// the p99 of operations and notifications together. In some applications nearly all waiting is for the latter.
func (t *trial) application(ctx context.Context) (sample, error) {
	faster := t.Workload
	faster.Rate = min(faster.Rate*jvmWarmupFactor, workloads.MaxRate)
	if err := t.warmJVM(ctx, faster); err != nil {
		return sample{}, err
	}
	got, err := t.measure(ctx)
	if err == nil && !onlyFellBehind(got.run) {
		err = troubleIn(got.run)
	}
	if err != nil {
		return sample{}, err
	}
	waits, events := []results.Summary{got.run.Summary}, results.Summary{}
	if got.run.Events != nil {
		events = *got.run.Events
		waits = append(waits, events)
	}
	all, err := results.AddSummaries(waits)
	got.value = all.Latency.P99 / 1e3
	got.details = []detail{
		{measure: "p50", unit: format.UnitTime, value: all.Latency.P50 / 1e3},
		{measure: "p99 of operations", unit: format.UnitTime, value: got.run.Latency.P99 / 1e3},
		{measure: "p99 of event delay", unit: format.UnitTime, value: events.Latency.P99 / 1e3},
		{measure: "rate served", unit: format.UnitRate, value: got.run.OpsPerSec},
		{measure: "servers' CPU", unit: "% of a core", value: got.cpuMicrosPerOp * got.run.OpsPerSec / 1e4},
	}
	return got, err
}

// onlyFellBehind says whether the servers were too slow for the rate, and did nothing else wrong. That is
// an answer and no failure: the latencies hold the wait of all that was not sent or not answered.
func onlyFellBehind(r *results.Run) bool {
	return r.Ops > 0 && (r.Unsent > 0 || r.Stranded > 0) && r.Errors == r.ErrorsByCode["Timeout"]
}

// warmJVM spends the long warm-up, if the trial has one, on a load that is heavier than the trial's own.
func (t *trial) warmJVM(ctx context.Context, heavier workloads.Workload) error {
	if t.Warmup == t.shortWarmup {
		return nil
	}
	warming := t.Options
	warming.Workload, warming.Warmup, warming.Duration = heavier, 0, t.Warmup-t.shortWarmup
	warming.FinalWait = time.Second // It may be more than the servers can take.
	t.Warmup = t.shortWarmup
	if _, err := loadgen.Run(ctx, warming); err != nil || t.cluster == nil {
		return err
	}
	return t.cluster.Settle(ctx)
}
