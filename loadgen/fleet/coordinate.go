package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"rookery/loadgen"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/monitor"
	"rookery/loadgen/results"
	"rookery/loadgen/wire"
)

// MaxGenerators bounds a run's generators.
const MaxGenerators = 1000

// Run is loadgen.Run with the load shared among generators, unless there are none. If one of them fails, it stops the others.
// Of the options' hooks it calls Progress and AwaitStart, and it reads the servers' figures itself.
// Each generator has its own Sources and TLS keys.
func Run(ctx context.Context, generators []Generator, options loadgen.Options) (*results.Run, error) {
	if len(generators) == 0 {
		return loadgen.Run(ctx, options)
	}
	options.Workload = options.Workload.WithDefaults()
	if err := options.Workload.Validate(); err != nil {
		return nil, fmt.Errorf("workload %q: %w", options.Workload.Name, err)
	}
	if len(generators) > MaxGenerators {
		return nil, fmt.Errorf("a run takes at most %d generators, not %d", MaxGenerators, len(generators))
	}
	if len(options.Workload.Faults) > 0 || options.Verify {
		return nil, errors.New("faults and verification work with one generator only")
	}
	dialer, _, err := options.Dialer(options.Servers)
	if err != nil {
		return nil, err
	}
	options.Duration = cmp.Or(options.Workload.Length(), options.Duration)
	if options.Progress == nil {
		options.Progress = func(loadgen.Progress) {}
	}
	c := &coordinator{Options: options, ready: make(chan struct{}, len(generators)), started: make(chan struct{}), seconds: map[int][]results.Summary{}}
	for i, generator := range generators {
		part, warnings, err := share(options.Workload, i, len(generators))
		c.warnings = warnings // They are the same for each.
		if err != nil {
			return nil, fmt.Errorf("workload %q: %w", options.Workload.Name, err)
		}
		c.members = append(c.members, &member{Generator: generator, job: job{
			Servers: options.Servers, Workload: part, Warmup: options.Warmup, Duration: options.Duration, Threads: options.Threads,
			SessionTimeout: options.SessionTimeout, Digest: options.Digest, TLS: options.TLS != nil, Kerberos: options.Kerberos != nil,
		}})
	}
	c.figures = monitor.New(ctx, dialer, options.Monitor)
	return c.run(ctx)
}

type coordinator struct {
	loadgen.Options
	members  []*member
	warnings []string
	figures  *monitor.Monitor
	ready    chan struct{} // Takes one value from each member.
	started  chan struct{} // Closed when all may start.

	progress sync.Mutex
	seconds  map[int][]results.Summary // Those that some member has yet to report.
}

// member is a generator's part in one run.
type member struct {
	Generator
	job       job
	startedAt time.Time
	result    *results.Run
	err       error
}

func (c *coordinator) run(ctx context.Context) (*results.Run, error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var all sync.WaitGroup
	for _, m := range c.members {
		all.Go(func() {
			m.err = c.direct(running, m)
			if m.result == nil || m.result.Interrupted {
				stop()
			}
		})
	}
	startErr := c.startTogether(running)
	if startErr != nil {
		stop()
	}
	figures := c.readServers(running)
	all.Wait()
	failures := []error{context.Cause(ctx), startErr}
	var runs []*results.Run
	for _, m := range c.members {
		if m.err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", m.name, m.err))
		}
		if m.result != nil {
			m.result.Start = m.startedAt.Add(c.Warmup).Round(0).UTC() // By this machine's clock, and not its own.
			runs = append(runs, m.result)
		}
	}
	if len(runs) < len(c.members) {
		return nil, cmp.Or(errors.Join(failures...), errors.New("a generator ended without a result"))
	}
	merged, err := results.Merge(runs)
	if err == nil {
		merged.Settings.Workload, merged.ServerFigures = c.Workload, figures
		merged.Warnings = append(merged.Warnings, c.warnings...)
	}
	return merged, errors.Join(append(failures, err)...)
}

// readServers returns when the measurement is over.
func (c *coordinator) readServers(ctx context.Context) []results.ServerFigures {
	begin := time.Now().Add(c.Warmup)
	if c.Monitor == nil || ctx.Err() != nil || wire.Sleep(ctx, c.Warmup) != nil {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, begin.Add(c.Duration))
	defer cancel()
	return c.figures.Sample(ctx, begin)
}

// startTogether returns no error if ctx ends, since whoever ended it gives the reason.
func (c *coordinator) startTogether(ctx context.Context) (err error) {
	for range c.members {
		select {
		case <-c.ready:
		case <-ctx.Done():
			return nil
		}
	}
	switch late := time.Since(c.StartAt); {
	case c.AwaitStart != nil:
		err = c.AwaitStart(ctx)
	case c.StartAt.IsZero():
	case late > 0:
		err = fmt.Errorf("the sessions were ready %v after the start time; choose a later one", late.Round(time.Millisecond))
	default:
		err = wire.Sleep(ctx, -late)
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // See above.
	}
	if err == nil {
		close(c.started)
	}
	return err
}

// direct takes one member through its job. After ctx has ended it still waits for the outcome, so that the member has cleaned up.
func (c *coordinator) direct(ctx context.Context, m *member) error {
	stream, err := m.open(ctx)
	if err != nil && ctx.Err() != nil {
		return nil //nolint:nilerr // The run was stopped for another reason.
	}
	if err != nil {
		return err
	}
	var ordering sync.WaitGroup
	ctx, finish := context.WithCancel(ctx)
	defer func() {
		finish()
		stream.Close()
		ordering.Wait()
	}()
	ordering.Go(func() { c.giveOrders(ctx, m, stream) })
	markReady := sync.OnceFunc(func() { c.ready <- struct{}{} })
	for {
		got, err := receive[report](stream, maxReportBytes)
		switch {
		case err != nil:
			return fmt.Errorf("it ended without a result: %w", err)
		case got.Ready:
			markReady()
		case got.Progress != nil:
			c.showProgress(m, *got.Progress)
		case got.Outcome != nil && got.Outcome.Error != "":
			m.result = got.Outcome.Result
			return errors.New(got.Outcome.Error)
		case got.Outcome != nil:
			m.result = got.Outcome.Result
			return nil
		}
	}
}

// giveOrders leaves it to the reader of the stream to find that it is broken.
func (c *coordinator) giveOrders(ctx context.Context, m *member, stream io.Writer) {
	_ = send(stream, order{Job: &m.job})
	select {
	case <-c.started:
		m.startedAt = time.Now()
		_ = send(stream, order{Start: true})
	case <-ctx.Done():
	}
	<-ctx.Done()
	_ = send(stream, order{Stop: true})
}

// showProgress passes on the first member's phases, and each second once all have measured it.
func (c *coordinator) showProgress(m *member, p loadgen.Progress) {
	c.progress.Lock()
	defer c.progress.Unlock()
	if p.Second == 0 {
		if m == c.members[0] {
			p.Phase = format.Printable(p.Phase)
			c.Progress(p)
		}
		return
	}
	c.seconds[p.Second] = append(c.seconds[p.Second], p.Last)
	if parts := c.seconds[p.Second]; len(parts) == len(c.members) {
		delete(c.seconds, p.Second)
		p.Last, _ = results.AddSummaries(parts) // The merge reports a damaged histogram.
		p.Last.OpsPerSec = float64(p.Last.Ops)
		c.Progress(p)
	}
}
