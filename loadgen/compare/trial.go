package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"rookery/loadgen"
	"rookery/loadgen/cluster"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/results"
	"rookery/loadgen/script"
	"rookery/loadgen/wire"
	"rookery/loadgen/workloads"
)

// sample is what one trial found.
type sample struct {
	value          float64
	cpuMicrosPerOp float64
	rssBytes       int64
	run            *results.Run
	// details has the same measures, in the same order, in every trial of a workload.
	details []detail
}

// detail is a further figure of a trial. A count has no unit.
type detail struct {
	measure, unit string
	value         float64
	run           *results.Run
}

func (s sample) describe(r rule) string {
	text := format.Value(s.value, r.unit)
	if s.cpuMicrosPerOp > 0 {
		text += fmt.Sprintf(", server CPU %s µs/op", format.Number(s.cpuMicrosPerOp))
	}
	if s.run != nil {
		text += fmt.Sprintf(", generator %.0f%% busy", 100*s.run.Generator.CPU)
	}
	return text
}

// trial is one run of one workload on one target.
type trial struct {
	loadgen.Options
	cluster      *cluster.Cluster // Nil for servers that were already running.
	java, pinned bool
	// shortWarmup is what Warmup would be without a JVM to warm.
	shortWarmup      time.Duration
	generatorCommand []string
	// tell shows a stage of a trial that takes minutes.
	tell func(stage string)
}

func (c *comparer) trial(ctx context.Context, e *runningTarget, workload workloads.Workload, rule rule, first bool) (sample, error) {
	if err := c.ensureServers(ctx, e, rule); err != nil {
		return sample{}, err
	}
	t := &trial{cluster: e.cluster, Options: loadgen.Options{
		Servers: e.connectString(), Access: c.Access, Workload: workload, Warmup: c.Warmup, Duration: c.Duration, Threads: c.Threads,
	}}
	t.java, t.pinned, t.shortWarmup, t.generatorCommand = e.JavaClasspath != "", c.pinned, c.Warmup, c.GeneratorCommand
	t.tell = func(stage string) {
		c.Progress(fmt.Sprintf("%s on %s: %s", workload.Name, format.Printable(e.Name), stage))
	}
	if e.started() {
		t.TLS, t.Kerberos = e.cluster.TLS, nil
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
	got, err := rule.takeSample(t, ctx)
	if e.cluster != nil {
		err = errors.Join(err, e.cluster.Crashed())
	}
	return got, err
}

// load runs the workload, and fails it on any sign of trouble.
func (t *trial) load(ctx context.Context) (sample, error) {
	got, err := t.measure(ctx)
	if err != nil {
		return sample{}, err
	}
	return got, troubleIn(got.run)
}

func troubleIn(r *results.Run) (err error) {
	if r.Errors > 0 {
		err = fmt.Errorf("%d operations succeeded and %d failed %v", r.Ops, r.Errors, r.ErrorsByCode)
	}
	return errors.Join(err, r.Failure())
}

// measure runs the workload, and reads the servers' usage at both ends of the measurement.
func (t *trial) measure(ctx context.Context) (sample, error) {
	options := t.Options
	var before, after cluster.Usage
	var usageErr error
	if t.cluster != nil {
		options.OnBoundary = func() {
			usage, err := t.cluster.Usage()
			before, after, usageErr = after, usage, errors.Join(usageErr, err)
		}
	}
	result, err := loadgen.Run(ctx, options)
	err = errors.Join(err, usageErr)
	if err != nil {
		return sample{}, err
	}
	cpu := float64((after.CPU - before.CPU).Microseconds()) / (result.OpsPerSec * result.Settings.DurationSeconds)
	return sample{run: result, cpuMicrosPerOp: cpu, rssBytes: after.RSSBytes}, nil
}

// buildTree builds the workload's tree through some of the started servers. It goes away with their data.
func (t *trial) buildTree(ctx context.Context, servers []string) (*script.Tree, *wire.Client, error) {
	dialer, chroot, err := t.Dialer(strings.Join(servers, ","))
	if err != nil {
		return nil, nil, err
	}
	client, err := wire.NewClient(ctx, dialer)
	if err != nil {
		return nil, nil, err
	}
	tree := t.NewTree(chroot, t.Workload)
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

func (t *trial) measureTreeMemory(ctx context.Context) (sample, error) {
	_, client, err := t.buildTree(ctx, t.cluster.Addresses)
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
	tree, client, err := t.buildTree(ctx, t.cluster.Addresses)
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
	client.RetryFor = cluster.StartTimeout
	if err := tree.Verify(ctx, client, 1); err != nil {
		return sample{}, err
	}
	took := time.Since(began)
	if err := tree.Verify(ctx, client, min(tree.Znodes, 10_000)); err != nil {
		return sample{}, err
	}
	usage, err := t.cluster.Usage()
	return sample{value: results.Millis(took), rssBytes: usage.RSSBytes}, err
}

// failover writes through a follower, kills the leader and times the next
// acknowledged write. Whether the follower drops the connection at once or holds
// it and drops it later, the client resumes its session and sends the write again.
func (t *trial) failover(ctx context.Context) (sample, error) {
	leader, err := t.cluster.Leader(ctx)
	if err != nil {
		return sample{}, err
	}
	tree, client, err := t.buildTree(ctx, slices.Delete(slices.Clone(t.cluster.Addresses), leader, leader+1))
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
		return sample{}, fmt.Errorf("%w: a write was acknowledged in the dead leader's epoch, at %v", loadgen.ErrWrongReply, client.LastZxid())
	}
	if err := errors.Join(tree.Verify(ctx, client, tree.Znodes), client.RemoveAll(ctx, tree.Root), t.cluster.Launch(leader)); err != nil {
		return sample{}, err
	}
	_, err = t.cluster.Leader(ctx)
	return sample{value: results.Millis(took)}, err
}
