package epoll

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"rookery/internal/security/tlsconf"
	"rookery/reactor"
)

const (
	// leastPlaces and maxHandshakeInput bound the memory of the handshakes under way.
	leastPlaces       = 2048
	maxHandshakeInput = 64 << 10
	// handshakePatience is how long, in all, a peer may keep a handshake waiting while others wait for its place.
	handshakePatience = time.Second
	// patienceChecks is how often in that time a waiting handshake looks whether they do.
	patienceChecks = 4
)

var (
	errSlowHandshake  = errors.New("the client is slow, and other handshakes are waiting")
	errLargeHandshake = fmt.Errorf("the client sent more than %d KiB; give it a shorter certificate chain", maxHandshakeInput>>10)
)

// handshakes bounds the TLS handshakes, each of which runs on its own goroutine. A handshake holds a place
// from start to end, which bounds memory. It holds a worker only while it computes, which bounds the use
// of processors, and never while it waits for its peer.
type handshakes struct{ places, workers semaphore }

// semaphore serves those that wait in the order in which they came.
type semaphore struct {
	taken   chan struct{}
	waiting atomic.Int64
}

func (s *semaphore) acquire(ctx context.Context) error {
	select {
	case s.taken <- struct{}{}:
		return nil
	default:
	}
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	select {
	case s.taken <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *semaphore) release() { <-s.taken }

// negotiate runs the handshake. It returns nil for a plain connection, if those are allowed.
// A connection that has said nothing takes no place.
func (s *Server) negotiate(socket *net.TCPConn, remote netip.AddrPort, allowPlain bool, timeout time.Duration) (*reactor.TLSSession, error) {
	defer context.AfterFunc(s.stopping, func() { socket.Close() })()
	ctx, cancel := context.WithTimeout(s.stopping, timeout)
	defer cancel()
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	if err := socket.SetDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}
	first, err := peek(raw)
	if err != nil {
		return nil, err
	}
	if secure, err := tlsconf.StartsTLS(first, allowPlain); !secure {
		return nil, err
	}
	if err := s.handshakes.places.acquire(ctx); err != nil {
		return nil, err
	}
	defer s.handshakes.places.release()
	limited := &handshakeSocket{Conn: socket, remote: remote, raw: raw, ctx: ctx, all: &s.handshakes}
	defer limited.releaseWorker()
	return reactor.AcceptTLS(limited, s.options.TLS)
}

// peek waits for the first byte and leaves it in the kernel. tlsconf.Accept would take it out,
// and a plain connection reaches its loop as a bare descriptor, with no buffer to carry it.
func peek(raw syscall.RawConn) (byte, error) {
	var first [1]byte
	var n int
	var err error
	waitErr := raw.Read(func(fd uintptr) bool {
		n, _, err = unix.Recvfrom(int(fd), first[:], unix.MSG_PEEK)
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case (err == nil && n == 0) || errors.Is(err, unix.ECONNRESET): // A balancer ends its health check with a reset.
		return 0, io.EOF
	}
	return first[0], err
}

func (s *Server) handshakeFailed(remote netip.AddrPort, reason error) {
	// A probe that connects and leaves is no failure.
	if errors.Is(reason, io.EOF) || s.stopping.Err() != nil {
		return
	}
	s.failedHandshakes.Add(1)
	s.handshakeWarnings.Do(func() { s.options.Logger.Warn("a TLS handshake failed", "from", remote.String(), "reason", reason) })
}

// handshakeSocket gives up its worker whenever it must wait for the peer.
type handshakeSocket struct {
	net.Conn
	remote netip.AddrPort
	raw    syscall.RawConn
	// ctx ends when the handshake's time is up.
	ctx     context.Context
	all     *handshakes
	working bool
	// waited adds up the time spent on the peer.
	waited   time.Duration
	received int
}

// RemoteAddr is the host that a client's certificate may have to name. Behind a proxy it is not the socket's.
func (s *handshakeSocket) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(s.remote) }

func (s *handshakeSocket) Read(p []byte) (int, error) {
	if s.received > maxHandshakeInput {
		return 0, errLargeHandshake
	}
	n, err := s.transfer(s.raw.Read, unix.Read, p)
	if err == nil && n == 0 {
		return 0, io.EOF
	}
	s.received += n
	return n, err
}

func (s *handshakeSocket) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = s.transfer(s.raw.Write, unix.Write, p[written:])
		written += n
	}
	return written, err
}

// transfer repeats call until the socket is ready for it, and returns with a worker. A goroutine
// that lacked a processor also seems to have waited, so it gives up only on a socket that is still not ready.
func (s *handshakeSocket) transfer(await func(func(uintptr) bool) error, call func(int, []byte) (int, error), p []byte) (int, error) {
	for s.ctx.Err() == nil {
		began := time.Now()
		if err := s.SetDeadline(began.Add(handshakePatience / patienceChecks)); err != nil {
			return 0, err
		}
		var n int
		var err error
		awaitErr := await(func(fd uintptr) (done bool) {
			n, err = call(int(fd), p)
			if !errors.Is(err, unix.EAGAIN) {
				return true
			}
			s.releaseWorker()
			err = errSlowHandshake
			return s.waited >= handshakePatience && s.all.places.waiting.Load() > 0
		})
		s.waited += time.Since(began)
		switch {
		case errors.Is(awaitErr, os.ErrDeadlineExceeded):
		case awaitErr != nil:
			return 0, awaitErr
		case err != nil:
			return 0, err
		default:
			return n, s.acquireWorker()
		}
	}
	return 0, os.ErrDeadlineExceeded
}

func (s *handshakeSocket) acquireWorker() error {
	if s.working {
		return nil
	}
	err := s.all.workers.acquire(s.ctx)
	s.working = err == nil
	return err
}

func (s *handshakeSocket) releaseWorker() {
	if s.working {
		s.working = false
		s.all.workers.release()
	}
}
