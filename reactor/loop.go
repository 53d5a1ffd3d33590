package reactor

import (
	"cmp"
	"slices"
	"sync/atomic"

	"rookery/internal/fifo"
	"rookery/internal/mpsc"
	"rookery/internal/scheduler"
)

// releaseShare lets a long queue of closed connections drain faster than Sizes.Releases
// allows, so that it cannot outgrow a busy loop: one in this many is released in each batch.
const releaseShare = 128

// Loop is a set of connections that one goroutine serves.
type Loop struct {
	group   *Group
	sizes   Sizes
	handler Handler
	now     scheduler.Instant

	conns []*Conn
	// backlogged has no order. Whatever acts on several of its members uses inFixedOrder.
	backlogged  map[*Conn]struct{}
	deadlines   deadlines
	alarmSet    bool
	wakeAtAlarm bool

	readBuffer []byte
	large      largeInput
	writer     writer
	// allowance is the unsent output at which a connection's input is no longer consumed.
	allowance int
	tight     bool
	nextShed  scheduler.Instant
	// Scratch space for TLS: plain text coming in, and records going out.
	opened, sealed []byte

	// A poller may be unable to change or close a socket while it reports that socket's
	// event, so such work waits in unsettled for the end of the batch.
	unsettled, settling, closing []*Conn
	// postponed has each connection whose last output waits for its turn, once.
	postponed fifo.Queue[*Conn]

	// Other goroutines use the rest. They read poller only after they have seen attached.
	poller          Poller
	attached, woken atomic.Bool
	// Each connection has at most a few tasks in the queue.
	tasks mpsc.Queue[func()]
	spent []func()
}

func newLoop(group *Group) *Loop {
	sizes := group.options.Sizes
	return &Loop{
		group: group, sizes: sizes, allowance: sizes.HighWater, readBuffer: make([]byte, sizes.Read),
		backlogged: map[*Conn]struct{}{},
	}
}

// SetHandler must be called before the loop is driven.
func (l *Loop) SetHandler(handler Handler) { l.handler = handler }

// Now returns the time that the loop read just before it called Open, Input, InputDone, InputWaits or Woken.
func (l *Loop) Now() scheduler.Instant { return l.now }

func (l *Loop) readClock() { l.now = l.group.Now() }

// Wake makes the loop call its handler's Woken soon: at the end of the batch, if it is serving one.
// Any goroutine may call it, also before the loop has a driver and after that has stopped.
func (l *Loop) Wake() {
	wasWoken := l.woken.Swap(true)
	if !wasWoken && l.attached.Load() {
		l.poller.Wake()
	}
}

// Post runs task on the loop, in the order of the calls. Any goroutine may call it. Once the driver has stopped, no task runs.
func (l *Loop) Post(task func()) {
	l.tasks.Push(task)
	l.Wake()
}

func (l *Loop) runTasks() {
	l.spent = l.tasks.Drain(l.spent)
	for _, task := range l.spent {
		task()
	}
}

// HandOff says that the handler has woken another goroutine. If the loop then runs
// out of work, its driver can give that one its thread, which is quicker than waking another.
func (l *Loop) HandOff() { l.poller.HandOff() }

// inFixedOrder returns the connections for which keep holds, in the order that they have in Loop.conns. keep must change nothing.
func inFixedOrder[V any](conns map[*Conn]V, keep func(*Conn) bool) []*Conn {
	var kept []*Conn
	for c := range conns {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	slices.SortFunc(kept, func(a, b *Conn) int { return cmp.Compare(a.index, b.index) })
	return kept
}

// forget moves the last connection into c's place.
func (l *Loop) forget(c *Conn) {
	last := l.conns[len(l.conns)-1]
	l.conns[c.index], last.index = last, c.index
	l.conns = slices.Delete(l.conns, len(l.conns)-1, len(l.conns))
}

func (l *Loop) settleLater(c *Conn) {
	if !c.unsettled {
		c.unsettled = true
		l.unsettled = append(l.unsettled, c)
		l.Wake()
	}
}

// settle gives each waiting connection one turn, so that none can starve the sockets.
func (l *Loop) settle() {
	l.settling, l.unsettled = l.unsettled, l.settling[:0]
	for _, c := range l.settling {
		if c.inputDue && !c.stalled() {
			c.offer(nil)
			l.writer.flush()
		}
		// A closed connection stays marked, so that it is never queued again.
		c.unsettled = c.state == closed
		if c.unsettled {
			c.updateWatch() // Stops its events.
			l.closing = append(l.closing, c)
		} else {
			c.updateWatch()
			c.review()
		}
	}
	clear(l.settling)
}

// releaseSome ends at most count closed connections, in the order in which they closed.
func (l *Loop) releaseSome(count int) {
	for ; count > 0 && len(l.closing) > 0; count-- {
		c := l.closing[0]
		l.closing[0], l.closing = nil, l.closing[1:]
		c.release()
	}
	if len(l.closing) > 0 {
		l.Wake()
	} else {
		l.closing = nil
	}
}
