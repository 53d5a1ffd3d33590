// Package engine drives many sessions from a few goroutines and times what
// they do. A Script decides what to send and whether each answer is right.
//
// A Worker owns its sessions, its Script and its Tally. Other goroutines reach
// it only through its mailbox.
package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/ants/v2"

	"rookery/internal/bench/poll"
	"rookery/internal/bench/stats"
	"rookery/internal/bench/wire"
	"rookery/jute"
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
}

// Config describes a load.
type Config struct {
	Dialer                            *wire.Dialer
	Sessions, Depth, Threads, Dialers int
	// Rate is operations a second over all sessions. Zero is a closed loop.
	Rate float64
	// Floor is a zxid that a server must have reached to be used.
	Floor     jute.Zxid
	NewScript func(w *Worker) Script
	NewPoller func(slots int) (poll.Poller, error)
}

// Schedule is when a load runs.
type Schedule struct {
	Warmup, Duration time.Duration
	// Interval receives each measured second in order, on one goroutine. The last
	// includes the wait for the final replies. The Tally is lent for the call.
	Interval func(index int, tally *stats.Tally)
}

// Totals are the counts that do not belong to an interval.
type Totals struct {
	// Late counts open-loop sends that the generator itself delayed.
	// Unsent ones found no free session before the end.
	Late, Unsent int64
	Reconnects   int64
	// LongestGap is the longest that a session went unserved around a lost connection.
	LongestGap time.Duration
	// Elapsed runs from the end of the warm-up to the end of the run or the last counted reply.
	Elapsed time.Duration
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

	tallies chan finishedTally
	spare   chan *stats.Tally

	ready, drained, collecting, exited sync.WaitGroup
}

type finishedTally struct {
	index int
	tally *stats.Tally
}

// Open connects every session and waits until the Scripts' first requests are answered.
func Open(ctx context.Context, config Config) (*Engine, error) {
	// Without an idle P the runtime takes a worker's away at every wait, and its monitor spins.
	// Setting even the present number stops the runtime from lowering it in mid-run, once the process is pinned.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), config.Threads+1))
	e := &Engine{
		config: config, origin: time.Now(),
		tallies: make(chan finishedTally, 4*config.Threads), spare: make(chan *stats.Tally, 4*config.Threads),
	}
	var err error
	if e.dialers, err = ants.NewPool(config.Dialers, ants.WithPanicHandler(func(cause any) { panic(cause) })); err != nil {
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
	go e.ramp()
	if err := e.await(ctx, &e.ready); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Engine) now() time.Duration { return time.Since(e.origin) }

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

// rampPatience lets the first connections outlast an election, and still reports a limit soon.
const rampPatience = 2 * time.Second

func (e *Engine) ramp() {
	for index := 0; index < e.config.Sessions && e.failed.Err() == nil && e.dialing.Err() == nil; index++ {
		w := e.workers[index%len(e.workers)]
		e.dial(w, &w.Sessions[index/len(e.workers)], index, wire.Session{LastZxid: e.config.Floor}, rampPatience)
	}
}

// dial waits for a free dialer, which then hands a connection for s to w.
func (e *Engine) dial(w *Worker, s *Session, server int, resume wire.Session, patience time.Duration) {
	// Submit fails only once the Engine is closed.
	_ = e.dialers.Submit(func() {
		began := e.now()
		conn, err := e.config.Dialer.Connect(e.dialing, server, resume, patience)
		if errors.Is(err, wire.ErrExpired) {
			conn, err = e.config.Dialer.Connect(e.dialing, server, wire.Session{LastZxid: resume.LastZxid}, patience)
		}
		if err != nil {
			if e.dialing.Err() == nil {
				e.fail(fmt.Errorf("with %d of %d sessions open: %w", e.opened.Load(), e.config.Sessions, err))
			}
			return
		}
		if !w.post(func() { w.adopt(s, conn, began) }) {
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
	type partial struct {
		tally   stats.Tally
		workers int
	}
	open := map[int]*partial{}
	next := 0
	for finished := range e.tallies {
		if open[finished.index] == nil {
			open[finished.index] = &partial{}
		}
		open[finished.index].tally.Add(finished.tally)
		open[finished.index].workers++
		finished.tally.Reset()
		select {
		case e.spare <- finished.tally:
		default:
		}
		for ; open[next] != nil && open[next].workers == len(e.workers); next++ {
			schedule.Interval(next, &open[next].tally)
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
	close(e.tallies)
	e.collecting.Wait()
	var sum Totals
	for _, w := range e.workers {
		sum.Late += w.totals.Late
		sum.Unsent += w.totals.Unsent
		sum.Reconnects += w.totals.Reconnects
		sum.LongestGap = max(sum.LongestGap, w.totals.LongestGap)
		sum.Elapsed = max(sum.Elapsed, w.totals.Elapsed)
	}
	return sum
}
