package frontend

import (
	"time"

	"rookery/internal/fifo"
)

// A reactor is shared by the work that connections cause. A light connection is served as soon as its socket is ready.
// Heavy ones queue, and the reactor goes back to its sockets after each Limits.Slice of their work. So a light request
// waits for about one slice, however many heavy connections there are, and those share the rest in turn.

// work is about how long something takes. It is reckoned and not timed, so that a simulated run can be repeated.
type work = time.Duration

const (
	workOfTurn    work = 10 * time.Microsecond // The system calls that read and send.
	workOfRequest work = 200 * time.Nanosecond
	workOfByte    work = time.Nanosecond
	workOfZnode   work = 60 * time.Nanosecond
)

// weight is the work of a connection's recent turns, in microseconds. Each turn takes a quarter off it.
type weight uint16

const (
	// heavyWeight is reached by turns of about 16 small reads, 5 small writes or 6 KB, one after another.
	heavyWeight weight = 24
	// heavyInFlight catches a connection whose many requests arrive one by one.
	heavyInFlight = 16
)

func (c *connection) isHeavy() bool {
	return c.weight > heavyWeight || c.inFlight.Items > heavyInFlight
}

// turns is a frontend's queue of heavy connections. Each is in it at most once.
type turns struct {
	queue fifo.Queue[*connection]
	// spent is the heavy connections' work since the reactor last looked at its sockets.
	spent work
	// called is the connection whose place in this queue, or in that of the write window, has come up.
	called *connection
}

// isCalled reports whether c is being served from some queue. It then skips the others, or it could lose its place in each in turn.
func (c *connection) isCalled() bool {
	f := c.f
	return c == f.turns.called || c == f.forCredit.beingServed || c == f.forRoom.beingServed
}

// mayTakeTurn reports whether c may be served now, and else queues it.
func (c *connection) mayTakeTurn() bool {
	t := &c.f.turns
	if !c.isHeavy() || c.isCalled() || t.queue.Empty() && t.spent < c.f.state.Limits.Slice {
		return true
	}
	c.giveWay()
	c.touch()
	return false
}

func (c *connection) giveWay() {
	c.keepWaiting(forOthers)
	c.f.turns.queue.Push(c)
	c.f.askForStep()
}

// spend counts work that the sizes of a request and its reply do not show.
func (c *connection) spend(znodes int) { c.f.batch.work += work(znodes) * workOfZnode }

// weigh ends a turn. later is the work that its requests make for the later stages.
func (c *connection) weigh(later work) {
	const most = 1 << 12 // It is light again after some twenty small turns.
	own := c.f.batch.work
	c.weight = weight(min(int64(c.weight)*3/4+(own+later).Microseconds(), most))
	if c.isHeavy() {
		c.f.turns.spent += workOfTurn + own
	}
}

// serveTurns gives the queue one slice.
func (f *Frontend) serveTurns() {
	t := &f.turns
	t.spent = 0
	for waiting := t.queue.Len(); waiting > 0 && t.spent < f.state.Limits.Slice; waiting-- {
		if c := t.queue.Pop(); c.wait == forOthers {
			f.call(c)
		}
	}
	t.spent = 0
	if !t.queue.Empty() {
		f.askForStep()
	}
}

func (f *Frontend) call(c *connection) {
	f.turns.called = c
	c.stopWaiting()
	c.socket.OfferNow()
	f.turns.called = nil
}
