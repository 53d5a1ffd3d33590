package epoll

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

	"rookery/reactor"
)

// Options configure a Server.
type Options struct {
	// One of the listeners may be nil. They are closed with the server, or if it fails to start.
	Listener, SecureListener *net.TCPListener
	// TLS is required on SecureListener. With OfferTLS, a client of Listener may use it too.
	TLS      *tls.Config
	OfferTLS bool
	// MaxHandshakes compute at once, and others wait their turn. Each has HandshakeTimeout, the wait included.
	MaxHandshakes    int
	HandshakeTimeout time.Duration
	// Proxies are the addresses whose connections begin with a PROXY header. That too has HandshakeTimeout.
	Proxies []netip.Prefix
	// ExtraDescriptors are kept from connections, beside a share of the process's limit.
	ExtraDescriptors int
	Logger           *slog.Logger
}

// Server is the listeners of a group, and the goroutines that drive its loops.
type Server struct {
	group   *reactor.Group
	options Options
	ports   []*port
	loops   []*loop

	stopping context.Context
	stop     context.CancelFunc
	// arriving counts the goroutines that may yet give a loop a connection.
	arriving   sync.WaitGroup
	handshakes handshakes
	headers    awaitedHeaders

	acceptWarnings, handshakeWarnings, descriptorWarnings, headerWarnings rate.Sometimes
	refusedDescriptors, failedHandshakes, failedHeaders                   atomic.Int64

	probesLock sync.Mutex
	probes     int
}

// Start begins to accept and serve connections. Every loop of the group must have its handler.
func Start(group *reactor.Group, options Options) (*Server, error) {
	s := &Server{group: group, options: options}
	s.stopping, s.stop = context.WithCancel(context.Background())
	for _, limit := range []*rate.Sometimes{&s.acceptWarnings, &s.handshakeWarnings, &s.descriptorWarnings, &s.headerWarnings} {
		limit.First, limit.Interval = 5, 10*time.Second
	}
	if options.Listener != nil {
		s.ports = append(s.ports, &port{listener: options.Listener, plain: true, secure: options.OfferTLS})
	}
	if options.SecureListener != nil {
		s.ports = append(s.ports, &port{listener: options.SecureListener, secure: true})
	}
	s.headers.limit = maxAwaitedHeaders
	s.handshakes.workers.taken = make(chan struct{}, options.MaxHandshakes)
	s.handshakes.places.taken = make(chan struct{}, max(options.MaxHandshakes, leastPlaces))
	if err := s.startLoops(); err != nil {
		s.Close()
		return nil, fmt.Errorf("starting an epoll loop: %w", err)
	}
	for _, p := range s.ports {
		s.arriving.Go(func() { s.accept(p) })
	}
	return s, nil
}

func (s *Server) startLoops() error {
	if err := silenceNetpoll(); err != nil {
		return err
	}
	for _, portable := range s.group.Loops() {
		l, err := newLoop(s, portable)
		if err != nil {
			return err
		}
		s.loops = append(s.loops, l)
		go l.run()
	}
	return nil
}

// Drive runs work on the goroutine of one of the loops, which it picks by any number, at the end of a batch. With
// the Driver, work can serve connections of another transport beside the sockets.
func (s *Server) Drive(number int, work func(*reactor.Group, reactor.Driver)) {
	l := s.loops[number%len(s.loops)]
	l.portable.Post(func() { work(s.group, l.driver) })
}

// Close closes the listeners and every connection, and waits for the loops to end. Call it once.
func (s *Server) Close() {
	s.stop()
	for _, p := range s.ports {
		p.current().Close()
	}
	s.arriving.Wait()
	for _, l := range s.loops {
		l.stop()
	}
}

// Usage is what a server has turned away since its start, and what waits now.
type Usage struct {
	// RefusedDescriptors counts the connections that met reactor.ErrNoDescriptor.
	RefusedDescriptors                  int64
	FailedHandshakes, WaitingHandshakes int64
	// FailedHeaders counts the connections from proxies whose PROXY header was missing, wrong or late.
	FailedHeaders int64
}

// Usage may be called from any goroutine.
func (s *Server) Usage() Usage {
	return Usage{
		RefusedDescriptors: s.refusedDescriptors.Load(), FailedHandshakes: s.failedHandshakes.Load(), FailedHeaders: s.failedHeaders.Load(),
		WaitingHandshakes: s.handshakes.places.waiting.Load() + s.handshakes.workers.waiting.Load(),
	}
}
