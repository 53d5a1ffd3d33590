// Package engine drives many sessions from a few goroutines and times what
// they do. A Script decides what to send and whether each answer is right.
//
// A Worker owns its sessions, its Script and its Tallies. Other goroutines reach
// it only through its mailbox.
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

// PacedScript is a Script that an open loop can run: Next always sends one Whole request.
type PacedScript interface {
	Script
	// Skip chooses an operation as Next does, and does not send it.
	Skip() stats.Kind
}

// Config describes a load.
type Config struct {
	Dialer                            *wire.Dialer
	Sessions, Depth, Threads, Dialers int
	// Rate is operations a second over all sessions, and needs a PacedScript. Zero is a closed loop.
	Rate float64
	// FinalWait bounds the wait for the last replies. It defaults to DefaultFinalWait.
	FinalWait time.Duration
	// MinZxid is a zxid that a server must have reached to be used.
	MinZxid   jute.Zxid
	NewScript func(w *Worker) Script
	// NewPoller defaults to the best Poller that this system has.
	NewPoller func(slots int) (poll.Poller, error)
}

// Schedule is when a load runs.
type Schedule struct {
	Warmup, Duration time.Duration
	// Interval receives each measured second in order, on one goroutine. The last
	// includes the wait for the final replies. It is lent a Tally for each server.
	Interval func(index int, tallies []stats.Tally)
}

// Engine is a set of open sessions.
type Engine struct {
	config  Config
	origin  time.Time
	workers []*Worker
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
		w, err := newWorker(e, index)
		if err != nil {
			e.Close()
			return nil, err
		}
		e.workers = append(e.workers, w)
		e.ready.Add(1)
		e.exited.Go(w.run)
	}
	go e.openSessions()
	if err := e.await(ctx, &e.ready); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Engine) now() time.Duration { return time.Since(e.origin) }

func (e *Engine) newTallies() []stats.Tally { return make([]stats.Tally, len(e.config.Dialer.Servers)) }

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
	for index := 0; index < e.config.Sessions && e.failed.Err() == nil && e.dialing.Err() == nil; index++ {
		w := e.workers[index%len(e.workers)]
		e.dial(w, &w.Sessions[index/len(e.workers)], index, clientproto.Session{LastZxid: e.config.MinZxid}, openingRetryFor)
	}
}

// dial waits for a free dialer, which then hands a connection for s to w.
func (e *Engine) dial(w *Worker, s *Session, server int, resume clientproto.Session, retryFor time.Duration) {
	// Submit fails only once the Engine is closed.
	_ = e.dialers.Submit(func() {
		began := e.now()
		conn, err := e.config.Dialer.Connect(e.dialing, server, resume, retryFor)
		if err != nil {
			if e.dialing.Err() == nil {
				e.fail(fmt.Errorf("with %d of %d sessions open: %w", e.opened.Load(), e.config.Sessions, err))
			}
			return
		}
		if !w.post(func() { w.takeConnection(s, conn, began) }) {
			conn.Close()
		}
	})
}

// Start begins the load.
func (e *Engine) Start(schedule Schedule) {
	start := e.now()
	e.drained.Add(len(e.workers))
	e.collecting.Go(func() { e.collect(schedule) })
	for _, w := range e.workers {
		w.post(func() { w.start(start, schedule) })
	}
}

// Failed ends when the run cannot go on. Its cause says why.
func (e *Engine) Failed() context.Context { return e.failed }

// Wait returns when the schedule is over and the last replies are in.
func (e *Engine) Wait(ctx context.Context) error { return e.await(ctx, &e.drained) }

// collect joins the workers' tallies, so that they spend no time merging.
func (e *Engine) collect(schedule Schedule) {
	type incomplete struct {
		tallies []stats.Tally
		workers int
	}
	open := map[int]*incomplete{}
	next := 0
	for finished := range e.intervals {
		if open[finished.index] == nil {
			open[finished.index] = &incomplete{tallies: e.newTallies()}
		}
		for server := range finished.tallies {
			open[finished.index].tallies[server].Add(&finished.tallies[server])
			finished.tallies[server].Reset()
		}
		open[finished.index].workers++
		select {
		case e.spare <- finished.tallies:
		default:
		}
		for ; open[next] != nil && open[next].workers == len(e.workers); next++ {
			schedule.Interval(next, open[next].tallies)
			delete(open, next)
		}
	}
}

// Close stops the load, ends the sessions and delivers the last interval.
func (e *Engine) Close() Totals {
	e.stopDialing()
	for _, w := range e.workers {
		w.post(w.close)
	}
	e.exited.Wait()
	e.dialers.Release()
	close(e.intervals)
	e.collecting.Wait()
	sum := Totals{Servers: make([]ServerTotals, len(e.config.Dialer.Servers))}
	for _, w := range e.workers {
		sum.add(w.totals)
	}
	return sum
}
