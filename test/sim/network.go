package sim

import (
	"errors"
	"io"
	"slices"
	"syscall"
	"time"
)

// retransmission is how often TCP tries a machine that does not answer.
const retransmission = 200 * time.Millisecond

// errWouldBlock is a read that finds nothing.
var errWouldBlock = errors.New("nothing has arrived")

// machine is a place on the network.
type machine struct {
	world *world
	// off means that it has no power, and so does not even refuse a connection.
	off bool
	// cutUntil is when what this machine sends next reaches each of the others. As in TCP, it is late and not lost.
	cutUntil map[*machine]instant
	// sockets are those that are open.
	sockets []*socket
}

func newMachine(w *world) *machine { return &machine{world: w, cutUntil: map[*machine]instant{}} }

// dial starts a connection. What is written waits for it. When the first packet
// arrives, accept is given the other end, and returns false to refuse it.
func (m *machine) dial(to *machine, window int, accept func(*socket) bool) *socket {
	near, far := newSocket(m, window), newSocket(to, window)
	near.far, far.far, near.accept = far, near, accept
	m.sockets = append(m.sockets, near)
	near.transmit()
	return near
}

// closeSockets is what the kernel does for a process that has ended.
func (m *machine) closeSockets() {
	for _, s := range slices.Clone(m.sockets) {
		s.close()
	}
}

// losePower tells nobody. A peer finds out when it sends something after the power is back.
func (m *machine) losePower() {
	for _, s := range m.sockets {
		s.closed, s.far.incoming = true, s.far.incoming[:s.far.arrived]
		m.world.cancel(&s.delivery)
	}
	m.off, m.sockets = true, nil
}

// socket is one end of a TCP connection.
type socket struct {
	machine *machine
	far     *socket
	// onReady is called when there may be more to read, or more room to write.
	onReady func()
	// accept is set on the dialling end until the connection is made.
	accept func(*socket) bool

	// incoming is what the far end has written and this one has not read. Only the first arrived bytes can be read.
	incoming []byte
	arrived  int
	// window is the most that incoming holds.
	window int
	// delivery carries what this end has written to the far end, but not before heldUntil.
	delivery  timer
	heldUntil instant

	// ending means that this end writes no more, and ended that the far end's last byte has arrived.
	ending, ended bool
	// aborting means that a reset is on its way to the far end.
	aborting bool
	closed   bool
	failure  error
}

func newSocket(m *machine, window int) *socket {
	s := &socket{machine: m, window: window, onReady: func() {}}
	s.delivery.fire = s.deliver
	return s
}

func (s *socket) isConnected() bool { return s.accept == nil && s.failure == nil }

func (s *socket) isReadable() bool { return s.arrived > 0 || s.ended || s.failure != nil }

func (s *socket) isWritable() bool { return len(s.far.incoming) < s.far.window || s.failure != nil }

func (s *socket) read(b []byte) (int, error) {
	switch {
	case s.closed:
		return 0, syscall.EBADF
	case s.failure != nil:
		return 0, s.failure
	case s.arrived == 0 && s.ended:
		return 0, io.EOF
	case s.arrived == 0:
		return 0, errWouldBlock
	}
	wasFull := !s.far.isWritable()
	n := copy(b, s.incoming[:s.arrived])
	s.incoming, s.arrived = s.incoming[:copy(s.incoming, s.incoming[n:])], s.arrived-n
	if wasFull {
		s.far.notify()
	}
	return n, nil
}

// write takes as much as there is room for.
func (s *socket) write(b []byte) (int, error) {
	switch {
	case s.closed, s.ending:
		return 0, syscall.EPIPE
	case s.failure != nil:
		return 0, s.failure
	}
	b = b[:min(len(b), s.far.window-len(s.far.incoming))]
	if len(b) > 0 {
		s.machine.world.trace.addBytes(b)
		s.far.incoming = append(s.far.incoming, b...)
		s.transmit()
	}
	return len(b), nil
}

func (s *socket) closeWrite() {
	if !s.closed {
		s.ending = true
		s.transmit()
	}
}

// close resets the connection if input is unread, as Linux does. That destroys what is still on its way.
func (s *socket) close() {
	if !s.closed {
		s.closeWrite()
		s.closed, s.aborting = true, s.arrived > 0
		s.machine.sockets = slices.DeleteFunc(s.machine.sockets, func(other *socket) bool { return other == s })
	}
}

// reset breaks the connection from the middle. This end hears of it first.
func (s *socket) reset() {
	s.aborting = true
	s.fail(syscall.ECONNRESET)
	s.transmit()
}

func (s *socket) fail(cause error) {
	if s.failure == nil {
		s.failure = cause
		s.notify()
	}
}

func (s *socket) notify() {
	if !s.closed {
		s.onReady()
	}
}

func (s *socket) transmit() {
	if w := s.machine.world; !s.delivery.isSet() {
		w.set(&s.delivery, w.now+w.networkDelay())
	}
}

func (s *socket) deliver() {
	w, far := s.machine.world, s.far
	switch until := max(s.heldUntil, s.machine.cutUntil[far.machine]); {
	case s.closed && s.accept != nil, s.closed && far.closed:
	case w.now < until:
		w.set(&s.delivery, until+w.networkDelay())
	case far.machine.off:
		w.set(&s.delivery, w.now+retransmission)
	case s.aborting:
		far.fail(syscall.ECONNRESET)
	case s.accept != nil:
		s.connect()
	case far.closed:
		s.fail(syscall.ECONNRESET)
	default:
		s.deliverBytes()
	}
}

func (s *socket) connect() {
	if !s.accept(s.far) {
		s.far.closed = true
		s.fail(syscall.ECONNREFUSED)
		return
	}
	s.accept = nil
	s.far.machine.sockets = append(s.far.machine.sockets, s.far)
	s.transmit()
	s.notify()
}

// deliverBytes may stop at any byte, so that reads are cut anywhere.
func (s *socket) deliverBytes() {
	w, far := s.machine.world, s.far
	if inFlight := len(far.incoming) - far.arrived; inFlight > 1 && w.chance(w.scenario.fragmentation) {
		far.arrived += 1 + w.IntN(inFlight-1)
		s.transmit()
	} else {
		far.arrived, far.ended = len(far.incoming), s.ending
	}
	far.notify()
}

func (w *world) networkDelay() time.Duration {
	if w.phase == storm && w.chance(0.01) {
		return w.spread(30*time.Millisecond, 3)
	}
	return 20*time.Microsecond + w.upTo(w.scenario.latency)
}
