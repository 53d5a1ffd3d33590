package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"rookery/internal/bench/cluster"
	"rookery/internal/bench/host"
	"rookery/internal/bench/script"
	"rookery/internal/bench/wire"
)

// More is better only of the first of these units.
const (
	unitRate   = "ops/s"
	unitTime   = "ms"
	unitMemory = "MiB"
)

// rule is how a workload is compared.
type rule struct {
	setup
	measure, unit string
	// fresh gives each trial new servers. needsProcess rules out servers that were already running.
	fresh, needsProcess bool
	// kills says that each trial leaves a server newly started, so that the next must warm it.
	kills bool
	take  func(*trial, context.Context) (sample, error)
}

func loadRule(servers int, measure, unit string, figure func(*Result) float64) rule {
	return rule{setup: setup{servers: servers}, measure: measure, unit: unit,
		take: func(t *trial, ctx context.Context) (sample, error) {
			got, err := t.load(ctx)
			if err == nil {
				got.value = figure(got.run)
			}
			return got, err
		}}
}

func throughputRule(servers int) rule {
	return loadRule(servers, "throughput", unitRate, func(r *Result) float64 { return r.OpsPerSec })
}

func tlsRule() rule {
	r := throughputRule(1)
	r.secure, r.extraJavaFlags, r.needsProcess = true, javaTLSFlags, true
	return r
}

func memoryRule(take func(*trial, context.Context) (sample, error)) rule {
	return rule{setup: setup{servers: 1, extraJavaFlags: javaMemoryFlags}, measure: "RSS", unit: unitMemory, fresh: true, needsProcess: true,
		take: func(t *trial, ctx context.Context) (sample, error) {
			got, err := take(t, ctx)
			got.value = float64(got.rssBytes) / (1 << 20)
			return got, err
		}}
}

var (
	medianRule = loadRule(1, "p50", unitTime, func(r *Result) float64 { return r.Latency.P50 / 1e3 })
	tailRule   = loadRule(1, "p99.9", unitTime, func(r *Result) float64 { return r.Latency.P999 / 1e3 })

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
		"tree-memory":    memoryRule((*trial).holdTree),
		"restart": {setup: setup{servers: 1}, measure: "exec to first read", unit: unitTime,
			fresh: true, needsProcess: true, take: (*trial).restart},
		"failover": {setup: setup{servers: 3, extraJavaFlags: javaFailoverFlags}, measure: "kill to next write", unit: unitTime,
			needsProcess: true, kills: true, take: (*trial).failover},
	}
)

func ruleFor(w Workload) rule {
	if standard, ok := standardRules[w.Name]; ok {
		return standard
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

// Measure names the figure by which Compare judges w.
func (w Workload) Measure() string { return ruleFor(w).measure }

// sample is what one trial found.
type sample struct {
	value          float64
	cpuMicrosPerOp float64
	rssBytes       int64
	run            *Result
}

func (s sample) describe(r rule) string {
	text := formatValue(s.value, r.unit)
	if s.cpuMicrosPerOp > 0 {
		text += fmt.Sprintf(", server CPU %s µs/op", formatNumber(s.cpuMicrosPerOp))
	}
	if s.run != nil {
		text += fmt.Sprintf(", generator %.0f%% busy", 100*s.run.Generator.CPU)
	}
	return text
}

// trial is one run of one workload on one target.
type trial struct {
	Options
	cluster *cluster.Cluster // Nil for servers that were already running.
}

func (c *comparer) trial(ctx context.Context, e *entrant, workload Workload, rule rule, first bool) (sample, error) {
	if err := c.provide(ctx, e, rule); err != nil {
		return sample{}, err
	}
	t := &trial{cluster: e.cluster, Options: Options{
		Servers: e.connectString(), Access: c.Access, Workload: workload, Warmup: c.Warmup, Duration: c.Duration, Threads: c.Threads,
	}}
	if e.started() {
		t.TLS = e.cluster.TLS
	}
	if (first || rule.kills) && e.mayBeJVM() && !rule.fresh {
		t.Warmup = max(c.JVMWarmup, c.Warmup)
	}
	if e.started() && e.Version == "" {
		e.askVersion(ctx)
	}
	if err := c.settle(ctx); err != nil {
		return sample{}, err
	}
	got, err := rule.take(t, ctx)
	if e.cluster != nil {
		err = errors.Join(err, e.cluster.Crashed())
	}
	return got, err
}

// load runs the workload, and reads the servers' usage at both ends of the measurement.
func (t *trial) load(ctx context.Context) (sample, error) {
	r, err := newRunner(t.Options)
	if err != nil {
		return sample{}, err
	}
	var before, after host.Usage
	var usageErr error
	if t.cluster != nil {
		r.atEdge = func() {
			usage, err := t.cluster.Usage()
			before, after, usageErr = after, usage, errors.Join(usageErr, err)
		}
	}
	result, err := r.run(ctx)
	err = errors.Join(err, usageErr)
	if err != nil {
		return sample{}, err
	}
	if result.Errors > 0 {
		err = fmt.Errorf("%d operations succeeded and %d failed %v", result.Ops, result.Errors, result.ErrorsByCode)
	}
	err = errors.Join(err, result.Failure())
	if err != nil {
		return sample{}, err
	}
	cpu := float64((after.CPU - before.CPU).Microseconds()) / (result.OpsPerSec * t.Duration.Seconds())
	return sample{run: result, cpuMicrosPerOp: cpu, rssBytes: after.RSSBytes}, nil
}

// plant builds the workload's tree through some of the started servers. It goes away with their data.
func (t *trial) plant(ctx context.Context, servers []string) (*script.Tree, *wire.Client, error) {
	dialer, chroot, err := t.dialer(strings.Join(servers, ","))
	if err != nil {
		return nil, nil, err
	}
	client, err := wire.NewClient(ctx, dialer)
	if err != nil {
		return nil, nil, err
	}
	tree := t.newTree(chroot, t.Workload)
	err = tree.CreateRoot(ctx, client)
	if err == nil {
		err = tree.Fill(ctx, client, 0)
	}
	if err != nil {
		client.Close()
		return nil, nil, err
	}
	return tree, client, nil
}

func (t *trial) holdTree(ctx context.Context) (sample, error) {
	_, client, err := t.plant(ctx, t.cluster.Addresses)
	if err != nil {
		return sample{}, err
	}
	client.Close()
	if err := errors.Join(t.cluster.Settle(ctx), wire.Sleep(ctx, t.Warmup)); err != nil {
		return sample{}, err
	}
	usage, err := t.cluster.Usage()
	return sample{rssBytes: usage.RSSBytes}, err
}

func (t *trial) restart(ctx context.Context) (sample, error) {
	tree, client, err := t.plant(ctx, t.cluster.Addresses)
	if err != nil {
		return sample{}, err
	}
	defer client.Close()
	client.Close()
	t.cluster.Kill(0)
	began := time.Now()
	if err := t.cluster.Launch(0); err != nil {
		return sample{}, err
	}
	// The first key read is the last one written, so the whole log has been replayed.
	client.Patience = cluster.StartPatience
	if err := tree.Verify(ctx, client, 1); err != nil {
		return sample{}, err
	}
	took := time.Since(began)
	if err := tree.Verify(ctx, client, min(tree.Znodes, 10_000)); err != nil {
		return sample{}, err
	}
	usage, err := t.cluster.Usage()
	return sample{value: millis(took), rssBytes: usage.RSSBytes}, err
}

// failover writes through a follower, kills the leader and times the next
// acknowledged write. Whether the follower drops the connection at once or holds
// it and drops it later, the client resumes its session and sends the write again.
func (t *trial) failover(ctx context.Context) (sample, error) {
	leader, err := t.cluster.Leader(ctx)
	if err != nil {
		return sample{}, err
	}
	tree, client, err := t.plant(ctx, slices.Delete(slices.Clone(t.cluster.Addresses), leader, leader+1))
	if err != nil {
		return sample{}, err
	}
	defer client.Close()
	for warm := time.Now().Add(t.Warmup); time.Now().Before(warm); {
		if err := tree.Touch(ctx, client); err != nil {
			return sample{}, err
		}
	}
	epoch, began := client.LastZxid().Epoch(), time.Now()
	t.cluster.Kill(leader)
	if err := tree.Touch(ctx, client); err != nil {
		return sample{}, err
	}
	took := time.Since(began)
	if client.LastZxid().Epoch() == epoch {
		return sample{}, fmt.Errorf("%w: a write was acknowledged in the dead leader's epoch, at %v", ErrWrongReply, client.LastZxid())
	}
	if err := errors.Join(tree.Verify(ctx, client, tree.Znodes), client.RemoveAll(ctx, tree.Root), t.cluster.Launch(leader)); err != nil {
		return sample{}, err
	}
	_, err = t.cluster.Leader(ctx)
	return sample{value: millis(took)}, err
}
