package reactor

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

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
	// InputWaits is told of input that has arrived while the connection is held or has no Room.
	InputWaits()
	// Closed is called once, last, and never from inside another call.
	Closed(reason error)
}

// Options configure a Group.
type Options struct {
	// One of the listeners may be nil. They are closed with the group.
	Listener, SecureListener *net.TCPListener
	// TLS is required on SecureListener. With OfferTLS, a client of Listener may use it too.
	TLS      *tls.Config
	OfferTLS bool
	// MaxHandshakes compute at once, and others wait their turn. Each has HandshakeTimeout, the wait included.
	MaxHandshakes    int
	HandshakeTimeout time.Duration
	// Loops is the number of loops, at least one. NewHandler is called once for each, before any runs.
	Loops      int
	NewHandler func(*Loop) Handler
	// MaxConns and MaxConnsPerAddress refuse further connections. Zero is no limit.
	MaxConns, MaxConnsPerAddress int
	// ExtraDescriptors are kept from connections, beside a share of the process's limit.
	ExtraDescriptors int
	// MaxUnsent closes a connection that is given more to send while this many bytes still wait, beside its largest message.
	MaxUnsent int
	// MaxUnsentInAll closes connections that have stalled or are far behind. HasRoom turns false at half of it.
	MaxUnsentInAll int
	// MaxUnfinishedInAll bounds the input that receivers have left. Past it, connections take turns to send large messages.
	MaxUnfinishedInAll int
	Logger             *slog.Logger
}

// Group is the listeners and the loops that serve them.
type Group struct {
	options Options
	ports   []*port
	loops   []*Loop

	stopping context.Context
	stop     context.CancelFunc
	// arriving counts the goroutines that may yet give a loop a connection.
	arriving   sync.WaitGroup
	handshakes handshakes

	warnings, handshakeWarnings, descriptorWarnings rate.Sometimes
	unsent, unfinished                              atomic.Int64
	refused, refusedDescriptors, failedHandshakes   atomic.Int64
	// roomWantedSince is nil unless HasRoom has said no, and no room has come free since.
	roomWantedSince atomic.Pointer[time.Time]

	mu            sync.Mutex
	conns, probes int
	byAddress     map[netip.Addr]int
}

// Start begins to accept and serve connections.
func Start(options Options) (*Group, error) {
	g := &Group{options: options, byAddress: map[netip.Addr]int{}}
	g.stopping, g.stop = context.WithCancel(context.Background())
	for _, limit := range []*rate.Sometimes{&g.warnings, &g.handshakeWarnings, &g.descriptorWarnings} {
		limit.First, limit.Interval = 5, 10*time.Second
	}
	if options.Listener != nil {
		g.ports = append(g.ports, &port{listener: options.Listener, plain: true, secure: options.OfferTLS})
	}
	if options.SecureListener != nil {
		g.ports = append(g.ports, &port{listener: options.SecureListener, secure: true})
	}
	g.handshakes.workers.taken = make(chan struct{}, options.MaxHandshakes)
	g.handshakes.places.taken = make(chan struct{}, max(options.MaxHandshakes, leastPlaces))
	err := silenceNetpoll()
	for err == nil && len(g.loops) < options.Loops {
		var loop *Loop
		loop, err = newLoop(g)
		if err == nil {
			loop.handler = options.NewHandler(loop)
			g.loops = append(g.loops, loop)
		}
	}
	for _, loop := range g.loops {
		go loop.run()
	}
	if err != nil {
		g.Close()
		return nil, fmt.Errorf("starting an epoll loop: %w", err)
	}
	for _, p := range g.ports {
		g.arriving.Go(func() { g.accept(p) })
	}
	return g, nil
}

// Close closes the listeners and every connection, and waits for the loops to end. Call it once.
func (g *Group) Close() {
	g.stop()
	for _, p := range g.ports {
		p.current().Close()
	}
	g.arriving.Wait()
	for _, loop := range g.loops {
		loop.stop()
	}
}

// Conns returns the number of open connections.
func (g *Group) Conns() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.conns
}

// Usage is what a group holds, and what it has turned away since its start.
type Usage struct {
	UnsentBytes, UnfinishedBytes int64
	// Refused counts connections past MaxConns or MaxConnsPerAddress, and RefusedDescriptors those that met ErrNoDescriptor.
	Refused, RefusedDescriptors         int64
	FailedHandshakes, WaitingHandshakes int64
}

// Usage may be called from any goroutine.
func (g *Group) Usage() Usage {
	return Usage{
		UnsentBytes: g.unsent.Load(), UnfinishedBytes: g.unfinished.Load(),
		Refused: g.refused.Load(), RefusedDescriptors: g.refusedDescriptors.Load(), FailedHandshakes: g.failedHandshakes.Load(),
		WaitingHandshakes: g.handshakes.places.waiting.Load() + g.handshakes.workers.waiting.Load(),
	}
}

func (g *Group) warn(message string, attributes ...any) {
	g.warnings.Do(func() { g.options.Logger.Warn(message, attributes...) })
}
