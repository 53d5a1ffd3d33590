package reactor

import (
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/cloudwego/netpoll"
	"golang.org/x/sys/unix"
)

// ErrSlowReader is the reason for closing a connection to keep a limit on unsent output.
var ErrSlowReader = errors.New("the peer does not read what is sent to it")

// linger is how long a finished connection may take to read its last bytes.
const linger = 10 * time.Second

type connState uint8

const (
	open      connState = iota
	finishing           // Closes once its output is sent.
	closed              // Waits for the loop to release it.
)

// interest is the set of events that a socket is registered for.
type interest uint8

const (
	wantsRead interest = 1 << iota
	wantsWrite
)

// Conn is one connection. Its methods may be called only on its loop, and do nothing once it is closed.
type Conn struct {
	loop     *Loop
	receiver Receiver
	operator *netpoll.FDOperator
	fd       int
	reason   error

	arrival
	input
	output

	state      connState
	registered interest
	unsettled  bool
	held       bool
	outlivesEOF,
	halfClosed bool
}

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }

// IsOpen reports whether neither Close nor Finish has happened.
func (c *Conn) IsOpen() bool { return c.state == open }

// Hold stops calls of Input until Resume.
func (c *Conn) Hold() { c.held = true }

// Resume ends a Hold. Input is called in a later turn.
func (c *Conn) Resume() {
	c.held = false
	c.review()
}

// OfferNow calls Input at once if a later turn would. It is for Woken, and must not be called from a Receiver.
func (c *Conn) OfferNow() {
	if c.inputDue && !c.stalled() {
		c.offer(nil)
		c.endTurn()
		c.review()
	}
}

// OutliveEOF keeps the connection open after the peer has finished sending. It must have a deadline.
func (c *Conn) OutliveEOF() { c.outlivesEOF = true }

// CloseAfter sets a deadline, in place of any other.
func (c *Conn) CloseAfter(wait time.Duration, reason error) {
	if c.state == open {
		c.loop.deadlines[c] = deadline{at: time.Now().Add(wait), reason: reason}
		c.loop.watchDeadlines()
	}
}

// ClearDeadline undoes CloseAfter.
func (c *Conn) ClearDeadline() {
	if c.state == open {
		delete(c.loop.deadlines, c)
	}
}

// Finish closes the connection once what has been written is sent.
func (c *Conn) Finish(reason error) {
	if c.state == open {
		c.CloseAfter(linger, reason)
		c.state, c.reason = finishing, reason
		c.review()
	}
}

// Close closes the connection and drops its unsent output.
func (c *Conn) Close(reason error) {
	if c.state == open {
		c.reason = reason
	}
	if c.state != closed {
		c.state = closed
		c.dropBacklog()
		c.loop.settleLater(c)
	}
}

func (c *Conn) release() {
	l := c.loop
	l.poll.Free(c.operator)
	l.leaving = true
	l.group.forget(&c.arrival, c.reason)
	if c.tls != nil {
		c.sayGoodbye()
	}
	_ = unix.Close(c.fd) // The descriptor is gone whatever close says.
	delete(l.conns, c)
	delete(l.deadlines, c)
	c.dropInput()
	c.receiver.Closed(c.reason)
}

func (c *Conn) stalled() bool { return c.state != open || c.held || c.Room() <= 0 }

// wanted keeps a stalled connection readable for one buffer more. Most stalls
// are short, and pausing a socket costs several system calls.
func (c *Conn) wanted() interest {
	var want interest
	if c.state == closed || c.halfClosed {
		return want
	}
	if !c.parked && (!c.stalled() && !c.inputDue || c.unconsumed == nil || c.unconsumed.Len() < readSize) {
		want |= wantsRead
	}
	if c.backlog != nil {
		want |= wantsWrite
	}
	return want
}

// review follows any change of state and schedules what that calls for.
func (c *Conn) review() {
	switch {
	case c.state == closed:
	case c.state == finishing && c.waiting() == 0:
		c.Close(nil)
	case c.wanted() != c.registered, c.inputDue && !c.stalled():
		c.loop.settleLater(c)
	}
}

// register makes epoll agree with wanted. It must not run in the connection's own callback.
func (c *Conn) register() {
	want, poll := c.wanted(), c.loop.poll
	if want == c.registered {
		return
	}
	var err error
	if want&c.registered&wantsRead == 0 {
		if c.registered != 0 {
			_ = poll.Control(c.operator, netpoll.PollDetach) // Fails if netpoll saw a hang-up first.
		}
		if want == wantsWrite {
			err = poll.Control(c.operator, netpoll.PollWritable)
		} else if want != 0 {
			err = poll.Control(c.operator, netpoll.PollReadable)
		}
	} else if want == wantsRead {
		err = poll.Control(c.operator, netpoll.PollRW2R)
	}
	if err == nil && want == wantsRead|wantsWrite {
		err = poll.Control(c.operator, netpoll.PollR2RW)
	}
	c.registered = want
	// ENOENT means that netpoll detached the socket, and its hang-up is in the mailbox.
	if err != nil && !errors.Is(err, unix.ENOENT) {
		c.Close(err)
	}
}

func (c *Conn) writable(netpoll.Poll) error {
	c.sendBacklog()
	return nil
}

// hungUp runs on a goroutine of netpoll's, after it has detached the socket.
func (c *Conn) hungUp(netpoll.Poll) error {
	c.loop.Post(func() {
		if !c.outlivesEOF {
			c.Close(io.EOF)
		}
		c.halfClosed = true
		c.review()
	})
	return nil
}
