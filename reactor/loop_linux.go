package reactor

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloudwego/netpoll"
	"golang.org/x/sys/unix"

	"rookery/internal/mpsc"
	"rookery/internal/yield"
)

const (
	// readSize bounds one connection's turn.
	readSize = 64 << 10
	// releasesPerTurn keeps a mass close from stalling the rest: closing a socket costs as much as serving one.
	releasesPerTurn = 32
	// releaseShare lets a long queue drain faster, so that it cannot outgrow a busy loop.
	releaseShare = 128
	// deadlineResolution is how often deadlines are checked while any is set.
	deadlineResolution = 100 * time.Millisecond
)

// Loop is one epoll instance and the goroutine that waits on it.
type Loop struct {
	group   *Group
	handler Handler
	poll    *poller
	ended   chan struct{}

	readBuffer []byte
	writer     writer
	conns      map[*Conn]struct{}
	backlogged map[*Conn]struct{}
	lastShed   time.Time
	// allowance is the unsent output at which a connection's input is no longer consumed.
	allowance int
	crowd     crowd
	// Scratch space for TLS: plain text coming in, and records going out.
	opened, sealed []byte

	// netpoll cannot register or free an operator inside that operator's own
	// callback, so such work waits in unsettled for the end of the batch.
	unsettled, settling, closing []*Conn
	deadlines                    map[*Conn]deadline
	timerSet                     bool
	// leaving sends the loop back to netpoll, which reuses freed operators and yields before it waits.
	leaving  bool
	breather yield.Breather

	// The mailbox. Each connection has at most a few tasks in it.
	tasks     mpsc.Queue[func()]
	spent     []func()
	signalled atomic.Bool
	// asleep is set whenever the loop might wait without looking at signalled again.
	asleep    atomic.Bool
	eventLock sync.RWMutex // Keeps a late Wake from writing to a reused descriptor.
	eventFD   int
}

type deadline struct {
	at     time.Time
	reason error
}

func newLoop(group *Group) (*Loop, error) {
	eventFD, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	poll, err := newPoller()
	if err != nil {
		return nil, errors.Join(err, unix.Close(eventFD))
	}
	l := &Loop{
		group: group, poll: poll, ended: make(chan struct{}), eventFD: eventFD, allowance: highWater,
		readBuffer: make([]byte, readSize), conns: map[*Conn]struct{}{}, deadlines: map[*Conn]deadline{},
		backlogged: map[*Conn]struct{}{}, crowd: crowd{favoured: map[*Conn]time.Time{}},
	}
	l.asleep.Store(true)
	mailbox := poll.Alloc()
	mailbox.FD, mailbox.OnRead = eventFD, func(netpoll.Poll) error {
		eventIO(unix.SYS_READ, eventFD)
		return nil
	}
	if err := mailbox.Control(netpoll.PollReadable); err != nil {
		// A poll frees its descriptors only inside Wait.
		return nil, errors.Join(err, poll.Close(), poll.Wait(), unix.Close(eventFD))
	}
	poll.intercept(l.serveBatches)
	return l, nil
}

func (l *Loop) stop() {
	l.Post(func() {
		for c := range l.conns {
			c.Close(net.ErrClosed)
		}
		l.settle()
		l.releaseSome(len(l.closing))
		_ = l.poll.Close() // Writes to netpoll's own eventfd, which cannot fail.
	})
	<-l.ended
	l.eventLock.Lock()
	defer l.eventLock.Unlock()
	_ = unix.Close(l.eventFD)
	l.eventFD = -1
}

// Spill sends what has been written so far, if that is a lot. A handler that
// writes to very many connections in one turn calls it now and then, to bound the write buffer.
func (l *Loop) Spill() {
	if len(l.writer.buffer) >= spillSize {
		l.writer.flush()
	}
}

func (l *Loop) adopt(fd int, a arrival) {
	c := &Conn{loop: l, arrival: a, operator: l.poll.Alloc(), fd: fd}
	op := c.operator
	op.FD, op.Inputs, op.InputAck, op.OnWrite, op.OnHup = fd, c.lendReadBuffer, c.received, c.writable, c.hungUp
	l.conns[c] = struct{}{}
	c.receiver = l.handler.Open(c)
	if c.tls != nil {
		c.tls.wire.out = &l.sealed
		c.receivedSealed(nil) // The handshake may have read past its end.
	}
	c.register()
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
		c.unsettled = c.state == closed
		if c.unsettled {
			c.register() // Stops its events.
			l.closing = append(l.closing, c)
		} else {
			c.register()
			c.review()
		}
	}
	clear(l.settling)
}

// releaseSome ends at most count closed connections, oldest first.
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

func (l *Loop) watchDeadlines() {
	if !l.timerSet && len(l.deadlines)+len(l.backlogged)+len(l.crowd.parked)+len(l.crowd.favoured) > 0 {
		l.timerSet = true
		time.AfterFunc(deadlineResolution, func() { l.Post(l.checkDeadlines) })
	}
}

func (l *Loop) checkDeadlines() {
	now := time.Now()
	for c, due := range l.deadlines {
		if now.After(due.at) {
			c.Close(due.reason)
		} else if c.halfClosed {
			c.sendBacklog() // netpoll gives no more events for a half-closed socket.
		}
	}
	l.checkFavours(now)
	l.closeStalled(now)
	l.timerSet = false
	l.watchDeadlines()
}
