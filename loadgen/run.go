package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"rookery/internal/descriptors"
	"rookery/loadgen/engine"
	"rookery/loadgen/internal/host"
	"rookery/loadgen/internal/poll"
	"rookery/loadgen/results"
	"rookery/loadgen/script"
	"rookery/loadgen/stats"
	"rookery/loadgen/wire"
	"rookery/loadgen/workloads"
)

// ErrWrongReply is in the error of a run that got an answer which no correct server gives.
var ErrWrongReply = engine.ErrWrongReply

// Options describes a run.
type Options struct {
	// Servers is a connect string: "host:port,host:port", with "/chroot" at the end if wanted.
	Servers string
	Access
	Workload workloads.Workload
	// Warmup comes before Duration and is not counted.
	Warmup, Duration time.Duration
	// Threads is how many cores a Mix may use. It defaults to half of them.
	Threads int
	// StartAt, if set, is when the warm-up begins. Sessions are opened before it.
	StartAt time.Time
	// AwaitStart, if set, takes the place of StartAt. It is called once the sessions are open, and the warm-up begins when it returns.
	AwaitStart func(context.Context) error
	// Progress, if set, hears of each phase and each measured second, one call at a time.
	Progress func(Progress)
	// OnBoundary, if set, is called as the measurement begins and again as it ends.
	OnBoundary func()
	// FinalWait bounds the wait for the last replies. It defaults to engine.DefaultFinalWait.
	FinalWait time.Duration
}

// Progress is a step of a run.
type Progress struct {
	// Phase says in words what is happening.
	Phase string
	// Second counts the measured seconds, and Last describes the latest. Outside the measurement it is 0.
	Second int
	Last   results.Summary
}

// Run puts a workload on the servers. If ctx ends during the measurement, or
// the clean-up fails, it returns what was measured as well as the error.
// A run that was measured can still have a Failure. Run fixes GOMAXPROCS above Options.Threads.
func Run(ctx context.Context, options Options) (*results.Run, error) {
	r, err := newRunner(options)
	if err != nil {
		return nil, err
	}
	return r.run(ctx)
}

type runner struct {
	Options
	dialer *wire.Dialer
	tree   *script.Tree
	// newPoller is nil except in tests of the portable Poller.
	newPoller func(slots int) (poll.Poller, error)
}

// SpareDescriptors is how many descriptors a run needs besides those of its sessions: for the standard streams and output files.
const SpareDescriptors = 64

func newRunner(options Options) (*runner, error) {
	options.Workload = options.Workload.WithDefaults()
	w := options.Workload
	if err := w.Validate(); err != nil {
		return nil, fmt.Errorf("workload %q: %w", w.Name, err)
	}
	if options.Duration <= 0 || options.Warmup < 0 || options.Threads < 0 {
		return nil, errors.New("the duration must be above 0, and the warm-up and threads must not be negative")
	}
	options.Threads = min(cmp.Or(options.Threads, max(runtime.NumCPU()/2, 1)), w.Sessions)
	if w.Scenario != workloads.Mix {
		options.Threads = 1 // Their sessions wait for each other.
	}
	if need, limit := w.Sessions+4*options.Threads+SpareDescriptors, descriptors.Limit(); need > limit {
		return nil, fmt.Errorf("%d sessions need %d descriptors and the limit is %d; raise it with ulimit -n, "+
			"or share the sessions among several generators", w.Sessions, need, limit)
	}
	if options.Progress == nil {
		options.Progress = func(Progress) {}
	}
	if options.OnBoundary == nil {
		options.OnBoundary = func() {}
	}
	dialer, chroot, err := options.Dialer(options.Servers)
	if err != nil {
		return nil, err
	}
	return &runner{Options: options, dialer: dialer, tree: options.NewTree(chroot, w)}, nil
}

func (r *runner) run(ctx context.Context) (result *results.Run, err error) {
	r.Progress(Progress{Phase: "creating znodes under " + r.tree.Root})
	client, err := wire.NewClient(ctx, r.dialer)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := r.tree.CreateRoot(ctx, client); err != nil {
		return nil, err
	}
	defer func() {
		r.Progress(Progress{Phase: "removing " + r.tree.Root})
		if removeErr := client.RemoveAll(context.WithoutCancel(ctx), r.tree.Root); removeErr != nil {
			err = errors.Join(err, fmt.Errorf("%q is left behind; remove it with deleteall: %w", r.tree.Root, removeErr))
		}
	}()
	config, scratchDirs := r.plan()
	if err := r.tree.Fill(ctx, client, scratchDirs); err != nil {
		return nil, err
	}
	client.Close() // Nothing would keep its session alive. It opens another for the clean-up.
	config.MinZxid = client.LastZxid()
	return r.measure(ctx, config)
}

// plan returns the engine's settings and how many scratch directories its script needs.
func (r *runner) plan() (config engine.Config, scratchDirs int) {
	w := r.Workload
	config = engine.Config{
		Dialer: r.dialer, Sessions: w.Sessions, Depth: w.Depth, Threads: r.Threads, Dialers: w.Dialers,
		Rate: w.Rate, FinalWait: r.FinalWait, NewPoller: r.newPoller,
	}
	switch w.Scenario {
	case workloads.Fanout:
		config.NewScript = script.Fanout(r.tree, w.Groups)
	case workloads.Discovery:
		config.NewScript = script.Discovery(r.tree, w.Groups)
	case workloads.Lock:
		config.NewScript, scratchDirs = script.Lock(r.tree, w.Groups), w.Groups
	case workloads.Ramp:
		config.NewScript = script.Ramp
	case workloads.Storm:
		config.NewScript = script.Storm(r.tree)
	case workloads.Mix:
		config.NewScript = script.Mix(r.tree, mixConfig(w))
		if w.Mix["create"] > 0 {
			scratchDirs = w.Sessions
		}
	}
	return config, scratchDirs
}

func mixConfig(w workloads.Workload) script.MixConfig {
	mix := script.MixConfig{Zipf: w.ZipfExponent, Seed: w.Seed, Watch: w.Watch, CreateLimit: max(w.CreateLimit/w.Sessions, 1)}
	for kind := range stats.Mixable {
		mix.Weights[kind] = w.Mix[kind.String()]
	}
	return mix
}

func (r *runner) measure(ctx context.Context, config engine.Config) (*results.Run, error) {
	r.Progress(Progress{Phase: fmt.Sprintf("opening %d sessions", config.Sessions)})
	load, err := engine.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(load.Failed(), func() { cancel(context.Cause(load.Failed())) })()
	if err := r.awaitStart(ctx); err != nil {
		load.Close()
		return nil, err
	}

	r.Progress(Progress{Phase: "warming up"})
	begin := time.Now().Add(r.Warmup)
	result := &results.Run{
		Start: begin.Round(0).UTC(), Machine: results.ThisMachine(), Generator: results.Generator{Count: 1},
		Settings: results.Settings{
			Servers: r.Servers, Workload: r.Workload, Threads: r.Threads, TLS: r.TLS != nil,
			WarmupSeconds: r.Warmup.Seconds(), DurationSeconds: r.Duration.Seconds(),
		},
	}
	perServer := make([]stats.Tally, len(r.dialer.Servers))
	load.Start(engine.Schedule{Warmup: r.Warmup, Duration: r.Duration, Interval: func(index int, tallies []stats.Tally) {
		for server := range tallies {
			perServer[server].Add(&tallies[server])
		}
		result.PerSecond = append(result.PerSecond, results.Summarize(stats.Total(tallies...), 1))
		r.Progress(Progress{Phase: "measuring", Second: index + 1, Last: result.PerSecond[index]})
	}})
	if err := wire.Sleep(ctx, time.Until(begin)); err != nil {
		load.Close()
		return nil, err
	}
	r.OnBoundary()
	cpuBefore := host.OwnCPU()
	err = wire.Sleep(ctx, time.Until(begin.Add(r.Duration)))
	result.Generator.CPU = float64(host.OwnCPU()-cpuBefore) / float64(max(time.Since(begin), 1)) / float64(r.Threads)
	r.OnBoundary()
	if err == nil {
		err = load.Wait(ctx)
	}
	totals := load.Close()
	if failure := context.Cause(load.Failed()); failure != nil {
		return nil, failure
	}

	result.Seconds, result.Interrupted = totals.Elapsed.Seconds(), err != nil
	result.Reconnects, result.LongestGapMillis = totals.Reconnects, results.Millis(totals.LongestGap)
	result.Unsent, result.Generator.LateSends = totals.Unsent, totals.Late
	result.Stranded, result.WarmupErrors = totals.Stranded, totals.EarlyErrors
	var total stats.Tally
	for server := range perServer {
		total.Add(&perServer[server])
		summary := results.Summarize(stats.Total(perServer[server]), result.Seconds)
		result.PerServer = append(result.PerServer, r.serverResult(server, summary, totals.Servers[server]))
	}
	result.SetTotals(&total)
	result.SetWarnings()
	return result, err
}

func (r *runner) serverResult(index int, summary results.Summary, totals engine.ServerTotals) results.Server {
	servers := r.dialer.Servers
	result := results.Server{
		Address: servers[index], Summary: summary, LongestStallMillis: results.Millis(totals.LongestStall),
		SessionsPlanned: (r.Workload.Sessions - index + len(servers) - 1) / len(servers),
		Sessions:        totals.Sessions, SessionsAtEnd: totals.SessionsAtEnd,
	}
	if totals.Refusal != nil {
		result.Refusal = strings.TrimPrefix(totals.Refusal.Error(), result.Address+": ")
	}
	return result
}

func (r *runner) awaitStart(ctx context.Context) error {
	if r.AwaitStart != nil {
		return r.AwaitStart(ctx)
	}
	if r.StartAt.IsZero() {
		return nil
	}
	if late := time.Since(r.StartAt); late > 0 {
		return fmt.Errorf("the sessions were ready %v after the start time; choose a later one", late.Round(time.Millisecond))
	}
	r.Progress(Progress{Phase: "waiting for the start time"})
	return wire.Sleep(ctx, time.Until(r.StartAt))
}
