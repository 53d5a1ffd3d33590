package reactor

import (
	"io"
	"net"
	"net/netip"

	"rookery/internal/scheduler"
)

// Poller is what a loop asks of the driver that waits for it. Its methods must not call back into the loop.
type Poller interface {
	// Wake asks for a call of EndBatch. Any goroutine may call it, the loop's own included, and
	// even after CloseAll. It is not called again until EndBatch has served it.
	Wake()
	// SetAlarm asks for one call of CheckDeadlines once the instant has come. No other alarm is set until then.
	SetAlarm(at scheduler.Instant)
	// HandOff passes on the hint of Loop.HandOff.
	HandOff()
}

// Interest is the set of events that a driver should report for a socket.
type Interest uint8

const (
	// Readable is reported in every batch for as long as input waits in the socket.
	Readable Interest = 1 << iota
	// Writable need only be reported when the socket gains room, since the loop then sends until it is refused.
	Writable
)

// Socket is the transport of one connection. Its methods run on the loop, and must neither block nor call back into it.
type Socket interface {
	// Send copies as much as the socket will take at once, which may be nothing.
	Send([]byte) (int, error)
	// Watch changes the events to report, which at first are none. It is called only from Adopt, EndBatch and CloseAll.
	Watch(old, wanted Interest) error
	// CloseWrite lets the peer read to an end, after all that Send has taken.
	CloseWrite()
	// Close is called once, last, from EndBatch or CloseAll.
	Close(reason error)
}

// ArrivalsPerBatch is how many new connections a driver should give a loop between two batches. Each soon makes
// its socket ready a few times, and many more would crowd out the connections that the loop has.
const ArrivalsPerBatch = 32

// Arrival is what a driver knows of a new connection.
type Arrival struct {
	Remote netip.AddrPort
	// TLS is nil on a plain connection.
	TLS *TLSSession
	// Probe is what Conn.IsProbe reports.
	Probe bool
}

// Driver is the side of a loop that only its driver sees. The goroutine that calls it is the loop's goroutine.
type Driver struct{ loop *Loop }

// Attach gives the loop its poller. Call it once, after SetHandler. An earlier Wake is passed on at once.
func (l *Loop) Attach(poller Poller) Driver {
	l.poller = poller
	l.attached.Store(true)
	if l.woken.Load() {
		poller.Wake()
	}
	return Driver{l}
}

// Adopt starts to serve a connection that Group.Admit has allowed.
func (d Driver) Adopt(socket Socket, arrival Arrival) *Conn {
	l := d.loop
	c := &Conn{loop: l, socket: socket, index: int32(len(l.conns)), remote: arrival.Remote, tls: arrival.TLS, probe: arrival.Probe}
	l.conns = append(l.conns, c)
	l.readClock()
	c.receiver = l.handler.Open(c)
	if c.tls != nil {
		c.tls.wire.out = &l.sealed
		c.receivedSealed(nil) // The handshake may have read past its end.
	}
	c.updateWatch()
	return c
}

// ReadBuffer lends the buffer into which to read a readable socket, or returns nil if it must not be read now.
func (d Driver) ReadBuffer(c *Conn) []byte {
	l := d.loop
	if c.wanted()&Readable == 0 {
		c.review() // Otherwise the socket would be reported again at once, for as long as it is held.
		return nil
	}
	if !c.admitted && l.group.inputOverLimit() {
		return l.readBuffer[:l.sizes.SmallInput]
	}
	return l.readBuffer
}

// Received gives the connection its turn with the n bytes that were just read into ReadBuffer.
func (d Driver) Received(c *Conn, n int) {
	if n <= 0 || c.state != open {
		return
	}
	if fresh := d.loop.readBuffer[:n]; c.tls != nil {
		c.receivedSealed(fresh)
	} else {
		c.offer(fresh)
		c.endTurn()
	}
	c.review()
}

// Writable says that the socket may take more output.
func (Driver) Writable(c *Conn) { c.sendBacklog() }

// HungUp says that the peer has finished sending, or has gone. The driver reports nothing more for the socket.
func (Driver) HungUp(c *Conn) {
	if !c.outlivesEOF {
		c.Close(io.EOF)
	}
	c.halfClosed = true
	c.review()
}

// CheckDeadlines answers Poller.SetAlarm.
func (d Driver) CheckDeadlines() { d.loop.checkDeadlines() }

// EndBatch sends the output of the batch. If the loop was woken, it also runs the handler's
// Woken, gives a turn to connections that can go on, and releases some that are closed.
func (d Driver) EndBatch() { d.loop.endBatch(d.loop.sizes.Releases) }

// EndFullBatch is EndBatch for when more sockets are ready. They go before the closing of others, which is slow and can wait.
func (d Driver) EndFullBatch() { d.loop.endBatch(1) }

func (l *Loop) endBatch(releases int) {
	l.writer.flush()
	if !l.woken.Load() {
		return
	}
	l.woken.Store(false)
	l.runTasks()
	l.readClock()
	l.handler.Woken()
	l.writer.flush()
	l.sendPostponed(max(releases, l.postponed.Len()/releaseShare))
	l.settle()
	l.releaseSome(max(releases, len(l.closing)/releaseShare))
	l.writer.flush() // Closed may have queued output for other connections.
}

// IsWoken reports whether there has been a Wake that EndBatch has not served.
func (d Driver) IsWoken() bool { return d.loop.woken.Load() }

// CloseAll closes and releases every connection.
func (d Driver) CloseAll() {
	l := d.loop
	l.sendPostponed(l.postponed.Len())
	for _, c := range l.conns {
		c.Close(net.ErrClosed)
	}
	l.writer.flush() // Nothing may be sent once a socket is closed.
	l.settle()
	l.releaseSome(len(l.closing))
}
