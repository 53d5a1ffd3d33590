// Package loadgen puts a workload on any server that speaks ZooKeeper's client
// protocol, as "rookery bench run" does.
//
// Every reply is checked. A run works under a root znode of its own, which it
// removes even when it is cancelled.
package loadgen

import (
	"context"
	"time"

	"rookery/internal/bench"
)

// Options describes a run.
type Options struct {
	// Servers is a connect string: "host:port,host:port", with "/chroot" at the end if wanted.
	Servers string
	// Workload is the name of a built-in workload, or the path of a workload file.
	Workload string
	// Warmup comes before Duration and is not counted.
	Warmup, Duration time.Duration
}

// Result is the outcome of a run.
type Result struct {
	// Ops counts the operations that succeeded, and Errors those that failed.
	Ops, Errors int64
	OpsPerSec   float64
	// Unanswered counts the operations that were lost with a connection, or still waiting at the end.
	Unanswered int64
	// These are the latencies of the operations that succeeded, and of the unanswered ones as far as they had waited.
	P50, P99, P999, Max time.Duration
	// Warnings say in words what limits the meaning of these figures, such as a server that stalled or took none of the load.
	Warnings []string
}

// Run measures the servers. A reply that no correct server gives is an error.
// If ctx ends during the measurement, or the clean-up fails, Run returns what
// was measured as well as the error. It fixes GOMAXPROCS, at 2 or more.
func Run(ctx context.Context, options Options) (Result, error) {
	workload, err := bench.LoadWorkload(options.Workload)
	if err != nil {
		return Result{}, err
	}
	r, err := bench.Run(ctx, bench.Options{Servers: options.Servers, Workload: workload, Warmup: options.Warmup, Duration: options.Duration})
	if r == nil {
		return Result{}, err
	}
	micros := func(us float64) time.Duration { return time.Duration(us * float64(time.Microsecond)) }
	return Result{
		Ops: r.Ops, Errors: r.Errors, OpsPerSec: r.OpsPerSec, Unanswered: r.Unanswered, Warnings: r.Warnings,
		P50: micros(r.Latency.P50), P99: micros(r.Latency.P99), P999: micros(r.Latency.P999), Max: micros(r.Latency.Max),
	}, err
}
