package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"rookery/internal/descriptors"
	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/faults"
	"rookery/loadgen/internal/host"
	"rookery/loadgen/internal/poll"
	"rookery/loadgen/monitor"
	"rookery/loadgen/results"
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
	// Warmup comes before Duration and is not counted. A workload's phases take the place of Duration.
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
	// OnLoadEnd, if set, is called when the last replies are in, before the sessions are closed.
	OnLoadEnd func()
	// Faults carries out the workload's faults, and is needed if it has any.
	Faults faults.Injector
	// Monitor, if set, reads the servers' own figures during the run.
	Monitor *monitor.Options
	// Verify checks afterwards that no acknowledged write was lost or doubled, and that a history of writes is linearizable.
	Verify bool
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
	plan   *plan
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
	options.Duration = cmp.Or(w.Length(), options.Duration)
	if options.Duration <= 0 || options.Warmup < 0 || options.Threads < 0 {
		return nil, errors.New("the duration must be above 0, and the warm-up and threads must not be negative")
	}
	options.Threads = min(cmp.Or(options.Threads, max(runtime.NumCPU()/2, 1)), usefulThreads(w))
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
	if options.OnLoadEnd == nil {
		options.OnLoadEnd = func() {}
	}
	dialer, chroot, err := options.Dialer(options.Servers)
	if err != nil {
		return nil, err
	}
	if err := faults.Check(w.Faults, options.Faults, len(dialer.Servers), options.Duration); err != nil {
		return nil, fmt.Errorf("workload %q: %w", w.Name, err)
	}
	return &runner{Options: options, dialer: dialer, plan: newPlan(options, newRoot(chroot))}, nil
}

func usefulThreads(w workloads.Workload) (threads int) {
	for _, population := range w.All() {
		threads++
		if population.Scenario == workloads.Mix {
			threads += population.Sessions - 1 // In the others, the sessions wait for each other.
		}
	}
	return threads
}

func (r *runner) run(ctx context.Context) (result *results.Run, err error) {
	r.Progress(Progress{Phase: "creating znodes under " + r.plan.root.Root})
	client, err := wire.NewClient(ctx, r.dialer)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := r.plan.root.CreateRoot(ctx, client); err != nil {
		return nil, err
	}
	defer func() {
		r.Progress(Progress{Phase: "removing " + r.plan.root.Root})
		if removeErr := client.RemoveAll(context.WithoutCancel(ctx), r.plan.root.Root); removeErr != nil {
			err = errors.Join(err, fmt.Errorf("%q is left behind; remove it with deleteall: %w", r.plan.root.Root, removeErr))
		}
	}()
	if err := r.plan.build(ctx, client); err != nil {
		return nil, err
	}
	client.Close() // Nothing would keep its session alive. It opens another for the clean-up.
	return r.measure(ctx, client.LastZxid())
}

// open opens the sessions. If the servers refuse some, their figures may say why.
func (r *runner) open(ctx context.Context, built jute.Zxid, figures *monitor.Monitor) (*engine.Engine, error) {
	r.Progress(Progress{Phase: fmt.Sprintf("opening %d sessions", r.Workload.Sessions)})
	load, err := engine.Open(ctx, engine.Config{
		Dialer: r.dialer, Populations: r.plan.populations, Threads: r.Threads, Dialers: r.Workload.Dialers,
		FinalWait: r.FinalWait, MinZxid: built, NewPoller: r.newPoller,
	})
	if err == nil {
		return load, nil
	}
	if limit := results.HardLimit(figures.SinceNew(ctx)); limit != nil {
		err = fmt.Errorf("%w\n%w", limit, err)
	}
	return nil, err
}

func (r *runner) measure(ctx context.Context, built jute.Zxid) (*results.Run, error) {
	history, err := r.openHistory(ctx, built)
	if err != nil {
		return nil, err
	}
	defer history.close()
	figures := monitor.New(ctx, r.dialer, r.Monitor)
	load, err := r.open(ctx, built, figures)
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
	result := r.newResult(begin)
	gathered := newGatherer(result, len(r.dialer.Servers))
	history.start(r.Warmup + r.Duration)
	load.Start(engine.Schedule{Warmup: r.Warmup, Duration: r.Duration, Interval: func(index int, tallies []stats.Tally) {
		gathered.addSecond(tallies)
		r.Progress(Progress{Phase: "measuring", Second: index + 1, Last: result.PerSecond[index]})
	}})
	if err := wire.Sleep(ctx, time.Until(begin)); err != nil {
		load.Close()
		return nil, err
	}
	err = r.attend(ctx, begin, result, figures)
	if err == nil {
		err = load.Wait(ctx)
	}
	r.OnLoadEnd()
	totals := load.Close()
	if failure := context.Cause(load.Failed()); failure != nil {
		return nil, failure
	}

	result.Seconds, result.Interrupted = totals.Elapsed.Seconds(), err != nil
	result.Reconnects, result.LongestGapMillis = totals.Reconnects, results.Millis(totals.LongestGap)
	result.Unsent, result.Generator.LateSends = totals.Unsent, totals.Late
	result.Stranded, result.WarmupErrors = totals.Stranded, totals.EarlyErrors
	for server, summary := range gathered.finish() {
		result.PerServer = append(result.PerServer, r.serverResult(server, summary, totals.Servers[server]))
	}
	faults.Assess(result, totals.Outages)
	if r.Verify && err == nil {
		result.Verification, err = r.verify(ctx, history)
	}
	result.SetWarnings()
	result.SetVerdicts()
	return result, err
}

func (r *runner) newResult(begin time.Time) *results.Run {
	return &results.Run{
		Start: begin.Round(0).UTC(), Machine: results.ThisMachine(), Generator: results.Generator{Count: 1},
		Settings: results.Settings{
			Servers: r.Servers, Workload: r.Workload, Threads: r.Threads, TLS: r.TLS != nil,
			WarmupSeconds: r.Warmup.Seconds(), DurationSeconds: r.Duration.Seconds(),
		},
	}
}

// attend does what goes on beside the load from begin to the end of the measurement. It leaves no fault in force.
func (r *runner) attend(ctx context.Context, begin time.Time, result *results.Run, figures *monitor.Monitor) error {
	r.OnBoundary()
	cpuBefore := host.OwnCPU()
	measuring, end := context.WithCancel(ctx)
	var beside sync.WaitGroup
	beside.Go(func() { result.ServerFigures = figures.Sample(measuring, begin) })
	beside.Go(func() { result.Faults = faults.Play(measuring, r.Workload.Faults, r.Faults, r.dialer, begin) })
	err := wire.Sleep(ctx, time.Until(begin.Add(r.Duration)))
	result.Generator.CPU = float64(host.OwnCPU()-cpuBefore) / float64(max(time.Since(begin), 1)) / float64(r.Threads)
	r.OnBoundary()
	end()
	beside.Wait()
	return err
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
