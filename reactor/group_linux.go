package reactor

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

// Handler is the protocol's side of one loop.
type Handler interface {
	// Open is told of a new connection and returns the receiver of its input.
	Open(*Conn) Receiver
	// Woken runs after one or more calls of Loop.Wake.
	Woken()
}

// Receiver is the protocol's side of one connection.
type Receiver interface {
	// Input borrows everything received and not yet consumed, and returns how much
	// it consumed. The rest is offered again when more arrives, after Resume, or,
	// if the connection had no Room, when it has. The receiver bounds what it leaves
	// as an unfinished message.
	Input(received []byte) (consumed int)
	// Closed is called once, last, and never from inside another call.
	Closed(reason error)
}

// Options configure a Group.
type Options struct {
	// Listener is closed with the group.
	Listener *net.TCPListener
	// Loops is the number of loops, at least one. NewHandler is called once for each, before any runs.
	Loops      int
	NewHandler func(*Loop) Handler
	// MaxConns and MaxConnsPerAddress refuse further connections. Zero is no limit.
	MaxConns, MaxConnsPerAddress int
	// MaxUnsent closes a connection that is given more to send while this many bytes still wait.
	MaxUnsent int
	// MaxUnsentInAll closes the connections furthest behind once they together pass it.
	MaxUnsentInAll int
	Logger         *slog.Logger
}

// Group is a listener and the loops that serve it.
type Group struct {
	options  Options
	loops    []*Loop
	stopping chan struct{}
	accepted chan struct{} // Closed when the accept goroutine has ended.
	warnings rate.Sometimes
	unsent   atomic.Int64

	// listening guards options.Listener, and is held throughout a move.
	listening sync.Mutex

	mu        sync.Mutex
	conns     int
	byAddress map[netip.Addr]int
}

// Start begins to accept and serve connections.
func Start(options Options) (*Group, error) {
	g := &Group{
		options: options, stopping: make(chan struct{}), accepted: make(chan struct{}),
		warnings: rate.Sometimes{First: 5, Interval: 10 * time.Second}, byAddress: map[netip.Addr]int{},
	}
	err := silenceNetpoll()
	for err == nil && len(g.loops) < options.Loops {
		var loop *Loop
		if loop, err = newLoop(g); err == nil {
			loop.handler = options.NewHandler(loop)
			g.loops = append(g.loops, loop)
		}
	}
	for _, loop := range g.loops {
		go loop.run()
	}
	if err != nil {
		close(g.accepted)
		g.Close()
		return nil, fmt.Errorf("starting an epoll loop: %w", err)
	}
	go g.accept()
	return g, nil
}

// Close closes the listener and every connection, and waits for the loops to end. Call it once.
func (g *Group) Close() {
	close(g.stopping)
	g.listener().Close()
	<-g.accepted
	for _, loop := range g.loops {
		loop.stop()
	}
}

// Addr returns the address that the group listens on.
func (g *Group) Addr() net.Addr { return g.listener().Addr() }

func (g *Group) listener() *net.TCPListener {
	g.listening.Lock()
	defer g.listening.Unlock()
	return g.options.Listener
}

// Move listens on another address and keeps the open connections. If that
// fails, it goes back to the old address. It must not be called after Close.
func (g *Group) Move(address string, listen func(address string) (*net.TCPListener, error)) error {
	g.listening.Lock()
	defer g.listening.Unlock()
	// The old one goes first, since the two may differ only in their host.
	old := g.options.Listener
	old.Close()
	listener, err := listen(address)
	if err != nil {
		var again error
		if listener, again = listen(old.Addr().String()); again != nil {
			return errors.Join(err, again)
		}
	}
	g.options.Listener = listener
	return err
}

// Conns returns the number of open connections.
func (g *Group) Conns() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.conns
}

func (g *Group) accept() {
	defer close(g.accepted)
	const firstPause, longestPause = 5 * time.Millisecond, time.Second
	pause := firstPause
	for turn := 0; ; turn++ {
		err := g.acceptOne(g.loops[turn%len(g.loops)])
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
		case <-g.stopping:
			return
		}
	}
}

// acceptOne hands loop a duplicate of the descriptor, since package net would keep polling its own.
func (g *Group) acceptOne(loop *Loop) error {
	accepted, err := g.listener().AcceptTCP()
	if err != nil {
		return err
	}
	defer accepted.Close()
	raw, err := accepted.SyscallConn()
	if err != nil {
		return err
	}
	remote := accepted.RemoteAddr().(*net.TCPAddr).AddrPort()
	remote = netip.AddrPortFrom(remote.Addr().Unmap(), remote.Port())
	if !g.admit(remote.Addr()) {
		return nil
	}
	var fd int
	controlErr := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(controlErr, err); err != nil {
		g.forget(remote.Addr())
		return err
	}
	loop.Post(func() { loop.adopt(fd, remote) })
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

func (g *Group) warn(message string, attributes ...any) {
	g.warnings.Do(func() { g.options.Logger.Warn(message, attributes...) })
}
