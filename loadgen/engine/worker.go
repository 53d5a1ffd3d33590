package engine

import (
	"math"
	"math/bits"
	"time"

	"rookery/loadgen/internal/poll"
	"rookery/loadgen/stats"
)

// DefaultFinalWait is how long after the end a load waits for its last replies.
// For the first fifth of the wait, an open loop still sends what was due before the end.
const DefaultFinalWait = 10 * time.Second

const (
	idleCheckEvery = 500 * time.Millisecond
	// lateAfter is how far the generator may miss a send time before that counts against it.
	lateAfter = time.Millisecond
	// closeWait bounds the wait for sessions to close.
	closeWait = 10 * time.Second
	// spareRequests is the room beyond Depth for requests that a Script sends unasked.
	spareRequests = 4
	never         = time.Duration(math.MaxInt64)
)

type phase uint8

const (
	connecting phase = iota
	ready
	running
	draining
	drained
	closing
)

// Worker runs some of the sessions on one goroutine.
type Worker struct {
	Index    int
	Sessions []Session
	// Now is the time of the batch being handled. The clock is read once for each.
	Now time.Duration

	engine  *Engine
	script  Script
	poller  poll.Poller
	mailbox chan func() // Small, because a connection waiting here holds a descriptor.
	exited  chan struct{}

	phase         phase
	depth         uint32
	connected     int
	inFlight      int
	nextIdleCheck time.Duration
	giveUp        time.Duration // When draining or closing stops waiting.
	awaited       int           // The slot that draining last found unfinished, so that it need not search from the start.

	// out holds requests for the session writing, the newest starting at frame.
	out     []byte
	frame   int
	writing *Session

	begin, end  time.Duration // The measured period.
	interval    int           // Of tallies; -1 in the warm-up.
	intervalEnd time.Duration
	tallies     []stats.Tally // One for each server.
	totals      Totals
	pacer       *pacer // Nil in a closed loop.
}

func newWorker(e *Engine, index int) (*Worker, error) {
	config := e.config
	count := (config.Sessions - index + config.Threads - 1) / config.Threads
	poller, err := config.NewPoller(count)
	if err != nil {
		return nil, err
	}
	if config.Dialer.TLS != nil {
		poller = poll.Secure(poller, count)
	}
	w := &Worker{
		Index: index, Sessions: make([]Session, count), engine: e, poller: poller,
		mailbox: make(chan func(), 32), exited: make(chan struct{}),
		depth: uint32(config.Depth), interval: -1, intervalEnd: never, tallies: e.newTallies(),
		totals: Totals{Servers: make([]ServerTotals, len(config.Dialer.Servers))},
	}
	ringSize := 1 << bits.Len(uint(config.Depth+spareRequests-1))
	rings := make([]Request, count*ringSize)
	for slot := range w.Sessions {
		w.Sessions[slot] = Session{Index: slot*config.Threads + index, Slot: slot, ring: rings[slot*ringSize:][:ringSize]}
	}
	w.script = config.NewScript(w)
	return w, nil
}

// post runs task on the worker's goroutine, unless that has ended.
func (w *Worker) post(task func()) bool {
	select {
	case <-w.exited:
		return false
	default:
	}
	select {
	case w.mailbox <- task:
		w.poller.Wake()
		return true
	case <-w.exited:
		return false
	}
}

func (w *Worker) run() {
	defer w.poller.Close()
	for {
		w.readClock()
		for range len(w.mailbox) {
			(<-w.mailbox)()
		}
		if w.Now >= w.nextIdleCheck {
			w.checkIdleSessions()
		}
		deadline := w.advance()
		w.flush()
		if w.phase == closing && (w.connected == 0 || w.Now >= w.giveUp) {
			break
		}
		w.poller.Wait(w.Now, min(deadline, w.nextIdleCheck, w.intervalEnd), w)
	}
	close(w.exited)
	for range len(w.mailbox) {
		(<-w.mailbox)()
	}
}

func (w *Worker) readClock() {
	w.Now = w.engine.now()
	for w.Now >= w.intervalEnd {
		w.endInterval()
		w.interval++
		// A remainder under half a second joins the interval before it.
		w.intervalEnd += time.Second
		if w.intervalEnd+time.Second/2 > w.end {
			w.intervalEnd = never
		}
	}
	if w.phase == running && w.Now >= w.end {
		w.phase, w.giveUp = draining, w.Now+w.engine.config.FinalWait
	}
}

func (w *Worker) endInterval() {
	if w.interval < 0 {
		for server := range w.tallies {
			w.tallies[server].Reset()
		}
		for slot := range w.Sessions {
			w.totals.Servers[w.Sessions[slot].server].Sessions++
		}
		return
	}
	w.engine.intervals <- finishedInterval{index: w.interval, tallies: w.tallies}
	select {
	case w.tallies = <-w.engine.spare:
	default:
		w.tallies = w.engine.newTallies()
	}
}

// advance does what the phase calls for now, and returns when it next needs to.
func (w *Worker) advance() time.Duration {
	switch w.phase {
	case connecting:
		if w.settled() {
			w.phase = ready
			w.engine.ready.Done()
		}
	case running:
		if w.pacer != nil {
			return min(w.pace(), w.end)
		}
		return w.end
	case draining:
		next := never
		if w.pacing() {
			next = w.pace()
		}
		if w.Now < w.giveUp && (next != never || !w.settled() || w.unfinished()) {
			return min(next, w.giveUp)
		}
		w.finish()
	}
	return never
}

// pacing says whether an open loop is sending.
func (w *Worker) pacing() bool {
	if w.pacer == nil {
		return false
	}
	return w.phase == running || (w.phase == draining && w.Now < w.giveUp-w.engine.config.FinalWait*4/5)
}

// unfinished says whether an operation waits for something other than a reply, such as a notification.
func (w *Worker) unfinished() bool {
	for range w.Sessions {
		if _, _, ok := w.script.Unfinished(&w.Sessions[w.awaited]); ok {
			return true
		}
		w.awaited = (w.awaited + 1) % len(w.Sessions)
	}
	return false
}

func (w *Worker) start(at time.Duration, schedule Schedule) {
	w.phase, w.begin, w.end = running, at+schedule.Warmup, at+schedule.Warmup+schedule.Duration
	w.intervalEnd = w.begin
	if config := w.engine.config; config.Rate > 0 {
		w.pacer = &pacer{script: w.script.(PacedScript), first: at, spacing: float64(time.Second) / config.Rate, sessions: int64(config.Sessions)}
	}
	for slot := range w.Sessions {
		w.refill(&w.Sessions[slot])
		w.readClock()
	}
}

func (w *Worker) settled() bool { return w.connected == len(w.Sessions) && w.inFlight == 0 }

// refill uses the room on s: for its backlog in an open loop, and all of it in a closed one.
func (w *Worker) refill(s *Session) {
	if s.blocked && w.pacing() {
		w.sendDue(s)
	}
	if w.phase != running || w.pacer != nil {
		return
	}
	for room := w.room(s); room > 0; room-- {
		w.script.Next(s, w.Now)
	}
}

func (w *Worker) room(s *Session) int {
	if !s.Up {
		return 0
	}
	return int(w.depth) - s.InFlight()
}

// finish ends the measurement, at its planned end or before.
func (w *Worker) finish() {
	stop := min(w.Now, w.end)
	w.totals.Elapsed = max(w.totals.Elapsed, stop-w.begin)
	timedOut := w.phase == draining && w.Now >= w.giveUp
	for slot := range w.Sessions {
		s := &w.Sessions[slot]
		w.totals.Servers[s.server].SessionsAtEnd++
		w.abandon(s, timedOut)
		if w.pacer != nil {
			w.abandonBacklog(s, stop)
		}
	}
	w.endInterval()
	w.phase, w.interval, w.intervalEnd = drained, -1, never
	w.engine.drained.Done()
}

func (w *Worker) close() {
	switch w.phase {
	case connecting:
		w.engine.ready.Done()
	case running, draining:
		w.finish()
	}
	w.phase, w.giveUp = closing, w.Now+closeWait
	for slot := range w.Sessions {
		if s := &w.Sessions[slot]; s.Up {
			w.CloseSession(s)
		}
	}
}
