package epoll

import (
	"container/list"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"rookery/internal/proxyheader"
	"rookery/reactor"
)

// maxAwaitedHeaders bounds the connections from proxies whose header has not arrived. No other limit on
// connections counts them yet. A proxy sends its header at once, so the one that has waited longest makes room.
const maxAwaitedHeaders = 4096

var errHeaderOvertaken = errors.New("the PROXY header is late, and too many others are awaited")

// awaitedHeaders holds the *net.TCPConn of each, oldest first.
type awaitedHeaders struct {
	mu      sync.Mutex
	sockets list.List
	limit   int
}

func (h *awaitedHeaders) add(socket *net.TCPConn) *list.Element {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sockets.Len() >= h.limit {
		h.sockets.Remove(h.sockets.Front()).(*net.TCPConn).Close()
	}
	return h.sockets.PushBack(socket)
}

// remove does nothing if add has already closed the socket.
func (h *awaitedHeaders) remove(entry *list.Element) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sockets.Remove(entry)
}

func (s *Server) isProxy(address netip.Addr) bool {
	return slices.ContainsFunc(s.options.Proxies, func(listed netip.Prefix) bool { return listed.Contains(address.WithZone("")) })
}

// acceptProxied reads the header on a goroutine of its own. From then on the connection is like one that its client made.
func (s *Server) acceptProxied(p *port, accepted *net.TCPConn, a *reactor.Arrival, to *loop) error {
	err := withDescriptor(accepted, func(fd int) error { return s.allowDescriptor(a, fd) })
	if err != nil {
		accepted.Close()
		s.returnDescriptor(a.Remote, a.Probe, err)
		return unlessOrderly(err)
	}
	awaited := s.headers.add(accepted)
	s.arriving.Go(func() {
		client, err := s.readHeader(accepted, s.greetingTime(a))
		s.headers.remove(awaited)
		if client.IsValid() {
			a.Remote = client
		}
		if err != nil {
			s.headerFailed(a.Remote, err)
		}
		if err != nil || !s.group.Admit(a.Remote.Addr()) {
			accepted.Close()
			s.returnDescriptor(a.Remote, a.Probe, nil)
			return
		}
		if err := s.serveAdmitted(p, accepted, a, to); err != nil {
			s.acceptFailed(err)
		}
	})
	return nil
}

// readHeader lets a connection that begins with a small letter do without a header. That can only be a four-letter
// command, as probes on a proxy's own host send. A session always needs one. Otherwise a balancer that sent none
// would go unnoticed, and its clients could send their own.
func (s *Server) readHeader(socket *net.TCPConn, timeout time.Duration) (client netip.AddrPort, err error) {
	defer context.AfterFunc(s.stopping, func() { socket.Close() })()
	raw, err := socket.SyscallConn()
	if err != nil {
		return client, err
	}
	if err := socket.SetDeadline(time.Now().Add(timeout)); err != nil {
		return client, err
	}
	first, err := peek(raw)
	if err != nil || ('a' <= first && first <= 'z') {
		return client, err
	}
	return proxyheader.Read(socket)
}

func (s *Server) headerFailed(proxy netip.AddrPort, reason error) {
	// A probe that connects and leaves is no failure.
	if errors.Is(reason, io.EOF) || s.stopping.Err() != nil {
		return
	}
	if errors.Is(reason, net.ErrClosed) {
		reason = errHeaderOvertaken
	}
	s.failedHeaders.Add(1)
	s.headerWarnings.Do(func() {
		s.options.Logger.Warn("closed a connection from a listed proxy, which must send a PROXY header first", "from", proxy.String(), "reason", reason)
	})
}
