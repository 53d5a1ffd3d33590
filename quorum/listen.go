package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"rookery/internal/model/membership"
	"rookery/quorum/zab"
)

const (
	// maxConnections bounds, on each port, the learners and the pending callers together. Further connections wait in
	// the kernel's backlog.
	maxConnections = 512 + maxPendingCallers
	rebindInterval = 500 * time.Millisecond
	// slowestLookUp is how often a listener looks its own name up again, unless a tick is shorter.
	slowestLookUp = 2 * time.Second
	acceptPause   = 50 * time.Millisecond
)

// listen binds the ports of this server's line, and frees those that the line no longer has. With keepTrying, a port
// that cannot be bound is retried in the background and is not an error.
func (p *Peer) listen(keepTrying bool) error {
	self := p.addressBook.Load().self
	masterAddr := p.masterAddr(self)
	if self.Observer {
		self.QuorumAddr, masterAddr = "", ""
	}
	// Every old port is freed before any is bound, since a change may swap two of them.
	p.masterPort.freeUnless(masterAddr)
	p.electionPort.freeUnless(self.ElectionAddr)
	p.quorumPort.freeUnless(self.QuorumAddr)
	if err := p.listenOn(&p.electionPort, "election", self.ElectionAddr, p.greetElectionCaller, keepTrying); err != nil {
		return err
	}
	if err := p.listenOn(&p.quorumPort, "quorum", self.QuorumAddr, p.greetLearner((*zab.Node).Accepted), keepTrying); err != nil {
		return err
	}
	return p.listenOn(&p.masterPort, "observer master", masterAddr, p.greetLearner((*zab.Node).AcceptedObserver), keepTrying)
}

// masterAddr returns where a voter serves observers, or "".
func (p *Peer) masterAddr(voter membership.Member) string {
	if p.options.ObserverMasterPort == 0 {
		return ""
	}
	hostname, _, _ := net.SplitHostPort(voter.QuorumAddr)
	return net.JoinHostPort(hostname, strconv.Itoa(p.options.ObserverMasterPort))
}

func (o *port) freeUnless(addr string) {
	if o.addr != "" && o.addr != addr {
		o.cancel()
		<-o.closed
		o.addr = ""
	}
}

func (p *Peer) listenOn(o *port, name, addr string, greet handshake, keepTrying bool) error {
	if o.addr == addr {
		return nil
	}
	ctx, cancel := context.WithCancel(p.ctx)
	closed := make(chan struct{})
	*o = port{addr: addr, cancel: cancel, closed: closed}
	hostname, number, _ := net.SplitHostPort(addr)
	if p.options.ListenOnAllIPs {
		addr = ":" + number
	}
	listener, err := p.bind(ctx, addr)
	if err != nil && !keepTrying && !mayResolveLater(hostname, err) {
		return fmt.Errorf("cannot listen on the %s port %s: %w", name, addr, err)
	}
	p.routines.Go(func() {
		defer close(closed)
		slots, callers := semaphore.NewWeighted(maxConnections), new(pendingCallers)
		for reported := ""; ; listener, err = p.bind(ctx, addr) {
			if err == nil {
				bound := listener
				p.routines.Go(func() { p.accept(ctx, bound, name, greet, slots, callers) })
				p.awaitNewAddress(ctx, addr, bound)
				_ = bound.Close()
				reported = ""
			} else if err.Error() != reported {
				reported = err.Error()
				p.options.Logger.Warn("cannot listen yet, and will keep trying", "port", name, "address", addr, "reason", reported)
			}
			if ctx.Err() != nil || (err != nil && !sleep(ctx, rebindInterval)) {
				return
			}
		}
	})
	return nil
}

func (p *Peer) bind(ctx context.Context, addr string) (net.Listener, error) {
	addresses, err := p.resolve(ctx, addr)
	if err != nil {
		return nil, err
	}
	if len(addresses) > 0 {
		_, number, _ := net.SplitHostPort(addr)
		addr = net.JoinHostPort(addresses[0].String(), number)
	}
	config := net.ListenConfig{KeepAlive: p.keepAlive()}
	return config.Listen(ctx, p.options.Network, addr)
}

// resolve returns the addresses of addr's host, those of IPv4 first, or none if that is not a name.
func (p *Peer) resolve(ctx context.Context, addr string) ([]netip.Addr, error) {
	hostname, _, _ := net.SplitHostPort(addr)
	if _, err := netip.ParseAddr(hostname); err == nil || hostname == "" {
		return nil, nil
	}
	addresses, err := p.options.lookUp(ctx, strings.Replace(p.options.Network, "tcp", "ip", 1), hostname)
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
	}
	slices.SortStableFunc(addresses, func(a, b netip.Addr) int { return cmp.Compare(a.BitLen(), b.BitLen()) })
	return addresses, err
}

// awaitNewAddress returns when ctx ends, or when the name in addr has come to mean another address of this machine.
// A name that fails to resolve, or that points elsewhere for a while, changes nothing.
func (p *Peer) awaitNewAddress(ctx context.Context, addr string, listener net.Listener) {
	bound := listener.Addr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	for sleep(ctx, min(p.options.Tick, slowestLookUp)) {
		addresses, _ := p.resolve(ctx, addr)
		// A name for 0.0.0.0 is bound as ::, and either covers every address.
		if len(addresses) > 0 && !bound.IsUnspecified() && !slices.Contains(addresses, bound) && isOwnAddress(addresses[0]) {
			p.options.Logger.Info("this server's name has a new address; moving there", "name", addr, "from", bound.String(), "to", addresses[0].String())
			return
		}
	}
}

// isOwnAddress asks the kernel, which also knows of whole ranges such as 127.0.0.0/8. Nothing can connect to a UDP socket.
func isOwnAddress(address netip.Addr) bool {
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, 0)))
	return err == nil && socket.Close() == nil
}

// mayResolveLater recognises a name that is not in the DNS yet, or still has its old address.
func mayResolveLater(hostname string, listenErr error) bool {
	if _, err := netip.ParseAddr(hostname); err == nil {
		return false
	}
	_, unresolved := errors.AsType[*net.DNSError](listenErr)
	return unresolved || errors.Is(listenErr, syscall.EADDRNOTAVAIL)
}

func (p *Peer) accept(ctx context.Context, listener net.Listener, name string, greet handshake, slots *semaphore.Weighted, callers *pendingCallers) {
	for slots.Acquire(ctx, 1) == nil {
		conn, err := listener.Accept()
		if err != nil {
			slots.Release(1)
			if errors.Is(err, net.ErrClosed) {
				return
			}
			// A shortage of file descriptors is temporary, and must not take the server out of its ensemble.
			sleep(ctx, acceptPause)
			continue
		}
		c := newChannel(conn)
		callers.add(c)
		p.routines.Go(func() {
			defer slots.Release(1)
			p.serveCaller(c, name, callers, greet)
		})
	}
}

// keepUntil closes a channel when ctx ends, and makes Close wait for that.
func (p *Peer) keepUntil(ctx context.Context, c *channel) {
	p.routines.Go(func() {
		<-ctx.Done()
		c.close()
	})
}

// sleep waits for d or for the end of ctx, and reports whether ctx is still alive.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
