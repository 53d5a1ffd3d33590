package reactor

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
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
func (g *Group) Addr() net.Addr { return g.ports[0].current().Addr() }

// Move puts the listener that Addr names on another address, and keeps the open connections.
// If that fails, it goes back to the old address. It must not be called after Close.
func (g *Group) Move(address string, listen func(address string) (*net.TCPListener, error)) error {
	p := g.ports[0]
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

func (g *Group) accept(p *port) {
	const firstPause, longestPause = 5 * time.Millisecond, time.Second
	pause := firstPause
	for turn := 0; ; turn++ {
		err := g.acceptOne(p, g.loops[turn%len(g.loops)])
		if err == nil {
			pause = firstPause
			continue
		}
		if !errors.Is(err, net.ErrClosed) { // Else the group is moving or closing.
			g.warn("cannot accept connections; if descriptors ran out, raise ulimit -n", "error", err)
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, longestPause)
		case <-g.stopping.Done():
			return
		}
	}
}

// arrival is an admitted connection on its way to a loop.
type arrival struct {
	remote netip.AddrPort
	probe  bool
	tls    *tlsSession // Nil on a plain connection.
}

func (g *Group) acceptOne(p *port, loop *Loop) error {
	accepted, err := p.current().AcceptTCP()
	if err != nil {
		return err
	}
	remote := accepted.RemoteAddr().(*net.TCPAddr).AddrPort()
	a := &arrival{remote: netip.AddrPortFrom(remote.Addr().Unmap(), remote.Port())}
	if !g.admit(a.remote.Addr()) {
		return accepted.Close()
	}
	if !p.secure {
		return loop.take(accepted, a)
	}
	if err := withDescriptor(accepted, func(fd int) error { return g.allowDescriptor(a, fd) }); err != nil {
		accepted.Close()
		return g.turnAway(a, err)
	}
	g.arriving.Go(func() {
		timeout := g.options.HandshakeTimeout
		if a.probe {
			timeout = ProbeTime
		}
		var err error
		a.tls, err = g.negotiate(accepted, p.plain, timeout)
		if err != nil {
			accepted.Close()
			g.forget(a, err)
			g.handshakeFailed(a.remote, err)
		} else if err = loop.take(accepted, a); err != nil {
			g.warn("cannot accept connections; if descriptors ran out, raise ulimit -n", "error", err)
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

// take gives the loop a duplicate of an admitted connection's descriptor, since package net would keep polling its own.
func (l *Loop) take(accepted *net.TCPConn, a *arrival) error {
	defer accepted.Close()
	err := withDescriptor(accepted, func(original int) error {
		fd, err := unix.FcntlInt(uintptr(original), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		if err := l.group.allowDescriptor(a, fd); err != nil {
			return errors.Join(err, unix.Close(fd))
		}
		l.Post(func() { l.adopt(fd, *a) })
		return nil
	})
	if err != nil {
		return l.group.turnAway(a, err)
	}
	return nil
}

// turnAway returns reason, unless that is an orderly refusal, after which accepting goes on at once.
func (g *Group) turnAway(a *arrival, reason error) error {
	g.forget(a, reason)
	if errors.Is(reason, ErrNoDescriptor) {
		return nil
	}
	return reason
}

func (g *Group) admit(address netip.Addr) bool {
	g.mu.Lock()
	all, same := g.options.MaxConns, g.options.MaxConnsPerAddress
	admitted := (all <= 0 || g.conns < all) && (same <= 0 || g.byAddress[address] < same)
	if admitted {
		g.conns++
		g.byAddress[address]++
	}
	g.mu.Unlock()
	if !admitted {
		g.refused.Add(1)
		g.warn("too many connections; refused one", "from", address, "limit_per_address", same, "limit_in_all", all)
	}
	return admitted
}

// forget undoes admit and allowDescriptor.
func (g *Group) forget(a *arrival, reason error) {
	if errors.Is(reason, ErrNoDescriptor) {
		g.lackedDescriptor(a.remote)
	}
	address := a.remote.Addr()
	g.mu.Lock()
	defer g.mu.Unlock()
	if a.probe {
		g.probes--
	}
	g.conns--
	g.byAddress[address]--
	if g.byAddress[address] == 0 {
		delete(g.byAddress, address)
	}
}
