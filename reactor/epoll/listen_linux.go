package epoll

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"rookery/reactor"
)

// port is one listener. Its lock is held throughout a move.
type port struct {
	mu       sync.Mutex
	listener *net.TCPListener
	// secure and plain say what a client may speak.
	secure, plain bool
}

func (p *port) current() *net.TCPListener {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.listener
}

// Addr returns the address of Listener, or of SecureListener if that is the only one.
func (s *Server) Addr() net.Addr { return s.ports[0].current().Addr() }

// Ports returns the ports of Listener and SecureListener, or -1 for one that is nil.
func (s *Server) Ports() (plain, secure int) {
	plain, secure = -1, -1
	for _, p := range s.ports {
		if number := p.current().Addr().(*net.TCPAddr).Port; p.plain {
			plain = number
		} else {
			secure = number
		}
	}
	return plain, secure
}

// Move puts the listener that Addr names on another address, and keeps the open connections.
// If that fails, it goes back to the old address. It must not be called after Close.
func (s *Server) Move(address string, listen func(address string) (*net.TCPListener, error)) error {
	p := s.ports[0]
	p.mu.Lock()
	defer p.mu.Unlock()
	// The old one goes first, since the two may differ only in their host.
	p.listener.Close()
	listener, err := listen(address)
	if err != nil {
		var again error
		listener, again = listen(p.listener.Addr().String())
		if again != nil {
			return errors.Join(err, again)
		}
	}
	p.listener = listener
	return err
}

func (s *Server) accept(p *port) {
	const firstPause, longestPause = 5 * time.Millisecond, time.Second
	pause := firstPause
	for turn := 0; ; turn++ {
		to := s.loops[turn%len(s.loops)]
		if turn/len(s.loops)%reactor.ArrivalsPerBatch == reactor.ArrivalsPerBatch-1 {
			s.awaitBatch(to)
		}
		err := s.acceptOne(p, to)
		if err == nil {
			pause = firstPause
			continue
		}
		if !errors.Is(err, net.ErrClosed) { // Otherwise the server is moving or closing.
			s.acceptFailed(err)
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, longestPause)
		case <-s.stopping.Done():
			return
		}
	}
}

// awaitBatch returns once a loop has adopted the connections that it was given. The rest of a storm
// waits in the listener's backlog meanwhile, and not among the sockets of the clients that are connected.
func (s *Server) awaitBatch(l *loop) {
	reached := make(chan struct{})
	l.portable.Post(func() { close(reached) })
	select {
	case <-reached:
	case <-s.stopping.Done():
	}
}

func (s *Server) acceptOne(p *port, to *loop) error {
	accepted, err := p.current().AcceptTCP()
	if err != nil {
		return err
	}
	remote := accepted.RemoteAddr().(*net.TCPAddr).AddrPort()
	a := &reactor.Arrival{Remote: netip.AddrPortFrom(remote.Addr().Unmap(), remote.Port())}
	if s.isProxy(a.Remote.Addr()) {
		return s.acceptProxied(p, accepted, a, to)
	}
	if !s.group.Admit(a.Remote.Addr()) {
		return accepted.Close()
	}
	return s.serveAdmitted(p, accepted, a, to)
}

// greetingTime is how long a connection may take over its PROXY header, and again over its TLS handshake.
func (s *Server) greetingTime(a *reactor.Arrival) time.Duration {
	if a.Probe {
		return reactor.ProbeTime
	}
	return s.options.HandshakeTimeout
}

// serveAdmitted gives a connection to its loop, by way of a TLS handshake if the port has those. It does not block.
func (s *Server) serveAdmitted(p *port, accepted *net.TCPConn, a *reactor.Arrival, to *loop) error {
	if !p.secure {
		return s.handOver(accepted, a, to)
	}
	if err := withDescriptor(accepted, func(fd int) error { return s.allowDescriptor(a, fd) }); err != nil {
		accepted.Close()
		return s.turnAway(a, err)
	}
	s.arriving.Go(func() {
		var err error
		a.TLS, err = s.negotiate(accepted, a.Remote, p.plain, s.greetingTime(a))
		if err != nil {
			accepted.Close()
			s.forget(a, err)
			s.handshakeFailed(a.Remote, err)
			return
		}
		if err := s.handOver(accepted, a, to); err != nil {
			s.acceptFailed(err)
		}
	})
	return nil
}

func withDescriptor(socket *net.TCPConn, use func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = use(int(fd)) })
	return errors.Join(controlErr, err)
}

// handOver gives the loop a duplicate of an admitted connection's descriptor, since package net would keep polling its own.
func (s *Server) handOver(accepted *net.TCPConn, a *reactor.Arrival, to *loop) error {
	defer accepted.Close()
	err := withDescriptor(accepted, func(original int) error {
		fd, err := unix.FcntlInt(uintptr(original), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		if err := s.allowDescriptor(a, fd); err != nil {
			return errors.Join(err, unix.Close(fd))
		}
		to.portable.Post(func() { to.adopt(fd, *a) })
		return nil
	})
	if err != nil {
		return s.turnAway(a, err)
	}
	return nil
}

func (s *Server) turnAway(a *reactor.Arrival, reason error) error {
	s.forget(a, reason)
	return unlessOrderly(reason)
}

// unlessOrderly returns reason, unless that is an orderly refusal, after which accepting goes on at once.
func unlessOrderly(reason error) error {
	if errors.Is(reason, reactor.ErrNoDescriptor) {
		return nil
	}
	return reason
}

// forget undoes Admit and allowDescriptor for a connection that no loop has adopted.
func (s *Server) forget(a *reactor.Arrival, reason error) {
	s.returnDescriptor(a.Remote, a.Probe, reason)
	s.group.Forget(a.Remote.Addr())
}

func (s *Server) acceptFailed(reason error) {
	s.acceptWarnings.Do(func() {
		s.options.Logger.Warn("cannot accept connections; if descriptors ran out, raise ulimit -n", "error", reason)
	})
}
