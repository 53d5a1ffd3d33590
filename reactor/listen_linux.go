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
		if listener, again = listen(p.listener.Addr().String()); again != nil {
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

func (g *Group) acceptOne(p *port, loop *Loop) error {
	accepted, err := p.current().AcceptTCP()
	if err != nil {
		return err
	}
	remote := accepted.RemoteAddr().(*net.TCPAddr).AddrPort()
	remote = netip.AddrPortFrom(remote.Addr().Unmap(), remote.Port())
	if !g.admit(remote.Addr()) {
		return accepted.Close()
	}
	if !p.secure {
		return loop.take(accepted, remote, nil)
	}
	g.arriving.Go(func() {
		session, err := g.negotiate(accepted, p.plain)
		if err != nil {
			accepted.Close()
			g.forget(remote.Addr())
			g.handshakeFailed(remote, err)
		} else if err = loop.take(accepted, remote, session); err != nil {
			g.warn("cannot accept connections; if descriptors ran out, raise ulimit -n", "error", err)
		}
	})
	return nil
}

// take gives the loop a duplicate of an admitted connection's descriptor, since package net would keep polling its own.
func (l *Loop) take(accepted *net.TCPConn, remote netip.AddrPort, session *tlsSession) error {
	defer accepted.Close()
	var fd int
	raw, err := accepted.SyscallConn()
	if err == nil {
		controlErr := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
		err = errors.Join(controlErr, err)
	}
	if err != nil {
		l.group.forget(remote.Addr())
		return err
	}
	l.Post(func() { l.adopt(fd, remote, session) })
	return nil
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

func (g *Group) forget(address netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conns--
	if g.byAddress[address]--; g.byAddress[address] == 0 {
		delete(g.byAddress, address)
	}
}
