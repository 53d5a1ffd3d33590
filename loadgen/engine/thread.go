package engine

import (
	"math"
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

// thread runs a Worker of each population on one goroutine, with one Poller.
type thread struct {
	// Now is the time of the batch being handled. The clock is read once for each.
	Now time.Duration

	engine   *Engine
	workers  []*Worker
	sessions []Session // Those of all its Workers, by socket.
	poller   poll.Poller
	mailbox  chan func() // Small, because a connection waiting here holds a descriptor.
	exited   chan struct{}

	phase         phase
	connected     int
	inFlight      int
	nextIdleCheck time.Duration
	giveUp        time.Duration // When draining or closing stops waiting.
	awaited       int           // The socket that draining last found unfinished, so that it need not search from the start.

	// out holds requests for the session writing, the newest starting at frame.
	out     []byte
	frame   int
	writing *Session

	begin, end  time.Duration // The measured period.
	interval    int           // Of tallies; -1 in the warm-up.
	intervalEnd time.Duration
	tallies     []stats.Tally // As in Schedule.Interval.
	totals      Totals
}

func newThread(e *Engine, index int) (*thread, error) {
	t := &thread{
		engine: e, mailbox: make(chan func(), 32), exited: make(chan struct{}),
		interval: -1, intervalEnd: never, tallies: e.newTallies(),
		totals: Totals{Servers: make([]ServerTotals, len(e.config.Dialer.Servers))},
	}
	t.addWorkers(index)
	var err error
	t.poller, err = e.config.NewPoller(len(t.sessions))
	if err != nil {
		return nil, err
	}
	if e.config.Dialer.TLS != nil {
		t.poller = poll.Secure(t.poller, len(t.sessions))
	}
	return t, nil
}

// post runs task on the thread's goroutine, unless that has ended.
func (t *thread) post(task func()) bool {
	select {
	case <-t.exited:
		return false
	default:
	}
	select {
	case t.mailbox <- task:
		t.poller.Wake()
		return true
	case <-t.exited:
		return false
	}
}

func (t *thread) run() {
	defer t.poller.Close()
	for {
		t.readClock()
		for range len(t.mailbox) {
			(<-t.mailbox)()
		}
		if t.Now >= t.nextIdleCheck {
			t.checkIdleSessions()
		}
		deadline := t.advance()
		t.flush()
		if t.phase == closing && (t.connected == 0 || t.Now >= t.giveUp) {
			break
		}
		t.poller.Wait(t.Now, min(deadline, t.nextIdleCheck, t.intervalEnd), t)
	}
	close(t.exited)
	for range len(t.mailbox) {
		(<-t.mailbox)()
	}
}

func (t *thread) readClock() {
	t.Now = t.engine.now()
	for t.Now >= t.intervalEnd {
		t.endInterval()
		t.interval++
		// A remainder under half a second joins the interval before it.
		t.intervalEnd += time.Second
		if t.intervalEnd+time.Second/2 > t.end {
			t.intervalEnd = never
		}
	}
	if t.phase == running && t.Now >= t.end {
		t.phase, t.giveUp = draining, t.Now+t.engine.config.FinalWait
	}
}

func (t *thread) endInterval() {
	if t.interval < 0 {
		for i := range t.tallies {
			t.tallies[i].Reset()
		}
		for socket := range t.sessions {
			t.totals.Servers[t.sessions[socket].server].Sessions++
		}
		return
	}
	t.engine.intervals <- finishedInterval{index: t.interval, tallies: t.tallies}
	select {
	case t.tallies = <-t.engine.spare:
	default:
		t.tallies = t.engine.newTallies()
	}
}

// advance does what the phase calls for now, and returns when it next needs to.
func (t *thread) advance() time.Duration {
	switch t.phase {
	case connecting:
		if t.settled() {
			t.phase = ready
			t.engine.ready.Done()
		}
	case running:
		return min(t.paceAll(), t.end)
	case draining:
		next := never
		if t.pacing() {
			next = t.paceAll()
		}
		if t.Now < t.giveUp && (next != never || !t.settled() || t.unfinished()) {
			return min(next, t.giveUp)
		}
		t.finish()
	}
	return never
}

func (t *thread) paceAll() time.Duration {
	next := never
	for _, w := range t.workers {
		if w.pacer != nil {
			next = min(next, w.pace())
		}
	}
	return next
}

// pacing says whether the open loops are sending.
func (t *thread) pacing() bool {
	return t.phase == running || (t.phase == draining && t.Now < t.giveUp-t.engine.config.FinalWait*4/5)
}

// unfinished says whether an operation waits for something other than a reply, such as a notification.
func (t *thread) unfinished() bool {
	for range t.sessions {
		s := &t.sessions[t.awaited]
		if _, _, ok := s.worker.script.Unfinished(s); ok {
			return true
		}
		t.awaited = (t.awaited + 1) % len(t.sessions)
	}
	return false
}

func (t *thread) start(at time.Duration, schedule Schedule) {
	t.phase, t.begin, t.end = running, at+schedule.Warmup, at+schedule.Warmup+schedule.Duration
	t.intervalEnd = t.begin
	for _, w := range t.workers {
		w.startPacing(at, schedule.Warmup)
	}
	for socket := range t.sessions {
		s := &t.sessions[socket]
		s.worker.refill(s)
		t.readClock()
	}
}

func (t *thread) settled() bool { return t.connected == len(t.sessions) && t.inFlight == 0 }

// finish ends the measurement, at its planned end or before.
func (t *thread) finish() {
	stop := min(t.Now, t.end)
	t.totals.Elapsed = max(t.totals.Elapsed, stop-t.begin)
	timedOut := t.phase == draining && t.Now >= t.giveUp
	for socket := range t.sessions {
		s := &t.sessions[socket]
		t.totals.Servers[s.server].SessionsAtEnd++
		t.abandon(s, timedOut)
		if s.worker.pacer != nil {
			s.worker.abandonBacklog(s, stop)
		}
	}
	t.endInterval()
	t.phase, t.interval, t.intervalEnd = drained, -1, never
	t.engine.drained.Done()
}

func (t *thread) close() {
	switch t.phase {
	case connecting:
		t.engine.ready.Done()
	case running, draining:
		t.finish()
	}
	t.phase, t.giveUp = closing, t.Now+closeWait
	for socket := range t.sessions {
		if s := &t.sessions[socket]; s.Up {
			t.CloseSession(s)
		}
	}
}
