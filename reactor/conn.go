package reactor

import (
	"errors"
	"net/netip"
	"time"
)

// ErrSlowReader is the reason for closing a connection to keep a limit on unsent output.
var ErrSlowReader = errors.New("the peer does not read what is sent to it")

// ErrNoDescriptor is the reason for refusing a connection when the only free descriptors are those kept for the rest of the process.
var ErrNoDescriptor = errors.New("no descriptor is left for clients")

// ProbeTime is how long a probe has to say what it wants.
const ProbeTime = time.Second

// linger is how long a finished connection may take to read its last bytes.
const linger = 10 * time.Second

type connState uint8

const (
	open      connState = iota
	finishing           // Closes once its output is sent.
	closed              // Waits for the loop to release it.
)

// Conn is one connection. Its methods may be called only on its loop, and do nothing once it is closed.
type Conn struct {
	loop     *Loop
	receiver Receiver
	socket   Socket
	tls      *TLSSession // Nil on a plain connection.
	remote   netip.AddrPort
	// index is its place in its loop's conns.
	index int32
	// deadlinePlace is its place among its loop's deadlines, counted from one. Zero means that it has none.
	deadlinePlace int32
	reason        error

	input
	output

	state       connState
	watched     Interest
	probe       bool
	unsettled   bool
	held        bool
	outlivesEOF bool
	halfClosed  bool
	postponed   bool
	parting     parting
}

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }

// IsOpen reports whether neither Close nor Finish has happened.
func (c *Conn) IsOpen() bool { return c.state == open }

// IsProbe reports whether the connection was let in although descriptors have run out, in case it is a health
// check. Unless it asks within ProbeTime for something brief, its receiver must close it with ErrNoDescriptor.
func (c *Conn) IsProbe() bool { return c.probe }

// OutliveEOF keeps the connection open after the peer has finished sending. It must have a deadline.
func (c *Conn) OutliveEOF() { c.outlivesEOF = true }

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
	l.group.Forget(c.remote.Addr())
	if c.tls != nil {
		c.sayGoodbye()
	}
	c.socket.Close(c.reason)
	l.forget(c)
	l.deadlines.remove(c)
	c.dropInput()
	c.receiver.Closed(c.reason)
}

// stalled reports whether the receiver must not be given input now.
func (c *Conn) stalled() bool { return c.state != open || c.held || c.Room() <= 0 }

// wanted keeps a stalled connection readable for one buffer more. Most stalls
// are short, and pausing a socket costs several system calls.
func (c *Conn) wanted() Interest {
	var want Interest
	if c.state == closed || c.halfClosed {
		return want
	}
	if c.parting != notParting || !c.paused && (!c.stalled() && !c.inputDue || c.unconsumed.length() < c.loop.sizes.Read) {
		want |= Readable
	}
	if c.backlog != nil && !c.postponed {
		want |= Writable
	}
	return want
}

// review follows any change of state and schedules what that calls for.
func (c *Conn) review() {
	switch {
	case c.state == closed:
	case c.parting == sendingLast && c.waiting() == 0:
		c.endOutput()
	case c.state == finishing && c.waiting() == 0 && c.parting == notParting:
		c.Close(nil)
	case c.wanted() != c.watched, c.inputDue && !c.stalled():
		c.loop.settleLater(c)
	}
}

// updateWatch makes the socket agree with wanted. It must not run while the driver reports the socket's own event.
func (c *Conn) updateWatch() {
	old, want := c.watched, c.wanted()
	if want == old {
		return
	}
	c.watched = want
	if err := c.socket.Watch(old, want); err != nil {
		c.Close(err)
	}
}
