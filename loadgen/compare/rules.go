package compare

import (
	"context"
	"strings"

	"rookery/loadgen/internal/format"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

// rule is how a workload is compared.
type rule struct {
	setup
	measure, unit string
	// fresh gives each trial new servers. needsProcess rules out servers that were already running.
	fresh, needsProcess bool
	// kills says that each trial leaves a server newly started, so the next trial needs a full warm-up.
	kills      bool
	takeSample func(*trial, context.Context) (sample, error)
	// check, if set, refuses a workload that has the rule's name and does not suit it.
	check func(workloads.Workload) error
}

func loadRule(servers int, measure, unit string, figure func(*results.Run) float64) rule {
	return rule{setup: setup{servers: servers}, measure: measure, unit: unit,
		takeSample: func(t *trial, ctx context.Context) (sample, error) {
			got, err := t.load(ctx)
			if err == nil {
				got.value = figure(got.run)
			}
			return got, err
		}}
}

func throughputRule(servers int) rule {
	return loadRule(servers, "throughput", format.UnitRate, func(r *results.Run) float64 { return r.OpsPerSec })
}

func tlsRule() rule {
	r := throughputRule(1)
	r.secure, r.extraJavaFlags, r.needsProcess = true, javaTLSFlags, true
	return r
}

func memoryRule(takeSample func(*trial, context.Context) (sample, error)) rule {
	return rule{setup: setup{servers: 1, extraJavaFlags: javaMemoryFlags}, measure: "RSS", unit: format.UnitMemory, fresh: true, needsProcess: true,
		takeSample: func(t *trial, ctx context.Context) (sample, error) {
			got, err := takeSample(t, ctx)
			got.value = float64(got.rssBytes) / (1 << 20)
			return got, err
		}}
}

var (
	medianRule = loadRule(1, "p50", format.UnitTime, func(r *results.Run) float64 { return r.Latency.P50 / 1e3 })
	tailRule   = loadRule(1, "p99.9", format.UnitTime, func(r *results.Run) float64 { return r.Latency.P999 / 1e3 })

	standardRules = map[string]rule{
		"read-pipelined": throughputRule(1),
		"tls-read":       tlsRule(),
		"read-sync":      throughputRule(1),
		"write":          throughputRule(1),
		"write-latency":  medianRule,
		"mixed":          throughputRule(1),
		"tail":           tailRule,
		"fanout":         medianRule,
		"quorum-write":   throughputRule(3),
		"quorum-mixed":   throughputRule(3),
		"conns":          memoryRule((*trial).load),
		"tree-memory":    memoryRule((*trial).measureTreeMemory),
		"restart": {setup: setup{servers: 1}, measure: "exec to first read", unit: format.UnitTime,
			fresh: true, needsProcess: true, takeSample: (*trial).restart},
		"failover": {setup: setup{servers: 3, extraJavaFlags: javaFailoverFlags}, measure: "kill to next write", unit: format.UnitTime,
			needsProcess: true, kills: true, takeSample: (*trial).failover},
		"disturbance": {setup: setup{servers: 3, extraJavaFlags: javaFailoverFlags}, measure: "longest wait", unit: format.UnitTime,
			needsProcess: true, kills: true, takeSample: (*trial).disturbance, check: checkCrowd},
		"neighbour": {setup: setup{servers: 1}, measure: "worst p99", unit: format.UnitTime,
			needsProcess: true, takeSample: (*trial).neighbours, check: checkLightClient},
		"shared-watches": {setup: setup{servers: 1, extraJavaFlags: javaMemoryFlags + " " + javaWatchFlags}, measure: "memory for each watch", unit: "B",
			fresh: true, needsProcess: true, takeSample: (*trial).sharedWatches, check: checkDescriptors},
	}
)

func ruleFor(w workloads.Workload) rule {
	if standard, ok := standardRules[w.Name]; ok {
		return standard
	}
	if isApplication(w) {
		return rule{setup: setup{servers: 3}, measure: "p99", unit: format.UnitTime, takeSample: (*trial).application}
	}
	chosen := throughputRule(1)
	if w.Rate > 0 {
		chosen = tailRule // An open loop's throughput is whatever was asked for.
	}
	if strings.HasPrefix(w.Name, "quorum-") {
		chosen.servers = 3
	}
	return chosen
}

// Measure names the figure by which Run compares targets on w.
func Measure(w workloads.Workload) string { return ruleFor(w).measure }
