// Package engine drives many sessions from a few goroutines and times what
// they do. A Script decides what to send and whether each answer is right.
//
// A load is one or more populations. Each thread has a Worker for its share of each
// population, and owns those Workers' sessions, Scripts and Tallies. Other goroutines
// reach a thread only through its mailbox.
//
// Package clientproto says why this loop is not the client library's.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/ants/v2"

	"rookery/internal/clientproto"
	"rookery/jute"
	"rookery/loadgen/internal/poll"
	"rookery/loadgen/stats"
	"rookery/loadgen/wire"
)

// ErrWrongReply marks an answer that no correct server gives.
var ErrWrongReply = errors.New("wrong reply")

// Script is the behaviour of one Worker's sessions.
type Script interface {
	// Connected is called when s has a connection: at first, and after each loss.
	// Requests that were in flight before it are gone.
	Connected(s *Session)
	// Next starts at most one operation on s, timed from start.
	Next(s *Session, start time.Duration)
	// Reply checks the answer to r. s.LastZxid is still that of the reply before.
	Reply(s *Session, r *Request, header jute.ReplyHeader, body []byte) error
	Event(s *Session, event jute.EventType, path []byte) error
	// Unfinished returns the operation that s has begun and not ended, other than Whole requests.
	Unfinished(s *Session) (kind stats.Kind, start time.Duration, ok bool)
}

// PacedScript is a Script that an open loop can run: Next always begins one operation,
// which keeps a request in flight or the session Busy until it ends.
type PacedScript interface {
	Script
	// Skip chooses an operation as Next does, and does not send it.
	Skip() stats.Kind
}

// Config describes a load.
type Config struct {
	Dialer           *wire.Dialer
	Populations      []Population
	Threads, Dialers int
	// FinalWait bounds the wait for the last replies. It defaults to DefaultFinalWait.
	FinalWait time.Duration
	// MinZxid is a zxid that a server must have reached to be used.
	MinZxid jute.Zxid
	// NewPoller defaults to the best Poller that this system has.
	NewPoller func(slots int) (poll.Poller, error)
}

// Schedule is when a load runs.
type Schedule struct {
	Warmup, Duration time.Duration
	// Interval receives each measured second in order, on one goroutine. The last
	// includes the wait for the final replies. It is lent a Tally for each
	// server of the first population, then for each server of the second, and so on.
	Interval func(index int, tallies []stats.Tally)
}

// Engine is a set of open sessions.
type Engine struct {
	config  Config
	origin  time.Time
	threads []*thread
	dialers *ants.Pool
	opened  atomic.Int64

	// dialing ends when no more connections are wanted.
	dialing     context.Context
	stopDialing context.CancelFunc
	// failed ends, with the cause, when the run cannot go on.
	failed context.Context
	fail   context.CancelCauseFunc

	intervals chan finishedInterval
	spare     chan []stats.Tally

	ready, drained, collecting, exited sync.WaitGroup
}

type finishedInterval struct {
	index   int
	tallies []stats.Tally
}

// Open connects every session and waits until the Scripts' first requests are answered.
func Open(ctx context.Context, config Config) (*Engine, error) {
	// Unless one of Go's processors is idle, the runtime takes a worker's processor away at every
	// wait, and its monitor thread spins. Setting GOMAXPROCS, even to its present value, also stops
	// the runtime from lowering it during a run once the process is pinned to fewer cores.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), config.Threads+1))
	config.FinalWait = cmp.Or(config.FinalWait, DefaultFinalWait)
	if config.NewPoller == nil {
		config.NewPoller = poll.New
	}
	e := &Engine{
		config: config, origin: time.Now(),
		intervals: make(chan finishedInterval, 4*config.Threads), spare: make(chan []stats.Tally, 4*config.Threads),
	}
	var err error
	e.dialers, err = ants.NewPool(config.Dialers, ants.WithPanicHandler(func(cause any) { panic(cause) }))
	if err != nil {
		return nil, err
	}
	e.dialing, e.stopDialing = context.WithCancel(context.Background())
	e.failed, e.fail = context.WithCancelCause(context.Background())
	for index := range config.Threads {
		t, err := newThread(e, index)
		if err != nil {
			e.Close()
			return nil, err
		}
		e.threads = append(e.threads, t)
		e.ready.Add(1)
		e.exited.Go(t.run)
	}
	go e.openSessions()
	if err := e.await(ctx, &e.ready); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Engine) now() time.Duration { return time.Since(e.origin) }

func (e *Engine) newTallies() []stats.Tally {
	return make([]stats.Tally, len(e.config.Populations)*len(e.config.Dialer.Servers))
}

// sessions counts those of all populations.
func (c Config) sessions() (count int) {
	for _, population := range c.Populations {
		count += population.Sessions
	}
	return count
}

func (e *Engine) await(ctx context.Context, group *sync.WaitGroup) error {
	done := make(chan struct{})
	go func() { group.Wait(); close(done) }()
	select {
	case <-done:
	case <-e.failed.Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return context.Cause(e.failed)
}

// openingRetryFor lets the first connections outlast an election, and still reports a limit soon.
const openingRetryFor = 2 * time.Second

func (e *Engine) openSessions() {
	sessions := make([]*Session, e.config.sessions())
	for _, t := range e.threads {
		for socket := range t.sessions {
			s := &t.sessions[socket]
			sessions[s.worker.firstSession+s.Index] = s
		}
	}
	for i := 0; i < len(sessions) && e.failed.Err() == nil && e.dialing.Err() == nil; i++ {
		e.dial(sessions[i], i, clientproto.Session{LastZxid: e.config.MinZxid}, openingRetryFor)
	}
}

// dial waits for a free dialer, which then hands a connection for s to its thread.
func (e *Engine) dial(s *Session, server int, resume clientproto.Session, retryFor time.Duration) {
	// Submit fails only once the Engine is closed.
	_ = e.dialers.Submit(func() {
		began := e.now()
		conn, err := e.config.Dialer.Connect(e.dialing, server, resume, retryFor)
		if err != nil {
			if e.dialing.Err() == nil {
				e.fail(fmt.Errorf("with %d of %d sessions open: %w", e.opened.Load(), e.config.sessions(), err))
			}
			return
		}
		t := s.worker.thread
		if !t.post(func() { t.takeConnection(s, conn, began) }) {
			conn.Close()
		}
	})
}

// Start begins the load.
func (e *Engine) Start(schedule Schedule) {
	start := e.now()
	e.drained.Add(len(e.threads))
	e.collecting.Go(func() { e.collect(schedule) })
	for _, t := range e.threads {
		t.post(func() { t.start(start, schedule) })
	}
}

// Failed ends when the run cannot go on. Its cause says why.
func (e *Engine) Failed() context.Context { return e.failed }

// Wait returns when the schedule is over and the last replies are in.
func (e *Engine) Wait(ctx context.Context) error { return e.await(ctx, &e.drained) }

// collect joins the threads' tallies, so that they spend no time merging.
func (e *Engine) collect(schedule Schedule) {
	type incomplete struct {
		tallies []stats.Tally
		threads int
	}
	open := map[int]*incomplete{}
	next := 0
	for finished := range e.intervals {
		if open[finished.index] == nil {
			open[finished.index] = &incomplete{tallies: e.newTallies()}
		}
		for i := range finished.tallies {
			open[finished.index].tallies[i].Add(&finished.tallies[i])
			finished.tallies[i].Reset()
		}
		open[finished.index].threads++
		select {
		case e.spare <- finished.tallies:
		default:
		}
		for ; open[next] != nil && open[next].threads == len(e.threads); next++ {
			schedule.Interval(next, open[next].tallies)
			delete(open, next)
		}
	}
}

// Close stops the load, ends the sessions and delivers the last interval.
func (e *Engine) Close() Totals {
	e.stopDialing()
	for _, t := range e.threads {
		t.post(t.close)
	}
	e.exited.Wait()
	e.dialers.Release()
	close(e.intervals)
	e.collecting.Wait()
	sum := Totals{Servers: make([]ServerTotals, len(e.config.Dialer.Servers))}
	for _, t := range e.threads {
		sum.add(t.totals)
	}
	return sum
}
