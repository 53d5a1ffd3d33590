package quorum

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"rookery/internal/membership"
	"rookery/quorum/internal/core"
)

const (
	// maxConnections bounds, on each port, the learners and the callers in the lobby
	// together. More wait in the kernel's backlog.
	maxConnections = 512 + maxUnintroduced
	rebindInterval = 500 * time.Millisecond
	acceptPause    = 50 * time.Millisecond
)

// listen binds the ports of this server's line, and frees those that it no longer has.
// If patient, it keeps trying whatever the error.
func (p *Peer) listen(patient bool) error {
	self := p.directory.Load().self
	masterAddr := p.masterAddr(self)
	if self.Observer {
		self.QuorumAddr, masterAddr = "", ""
	}
	// All go first, since a change may swap them.
	p.masterPort.freeUnless(masterAddr)
	p.electionPort.freeUnless(self.ElectionAddr)
	p.quorumPort.freeUnless(self.QuorumAddr)
	if err := p.listenOn(&p.electionPort, "election", self.ElectionAddr, p.greetContact, patient); err != nil {
		return err
	}
	if err := p.listenOn(&p.quorumPort, "quorum", self.QuorumAddr, p.greetLearner((*core.Node).Accepted), patient); err != nil {
		return err
	}
	return p.listenOn(&p.masterPort, "observer master", masterAddr, p.greetLearner((*core.Node).AcceptedObserver), patient)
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

func (p *Peer) listenOn(o *port, name, addr string, introduce introduction, patient bool) error {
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
	config := net.ListenConfig{KeepAlive: p.keepAlive()}
	listener, err := config.Listen(ctx, "tcp", addr)
	if err != nil && !patient && !mayResolveLater(hostname, err) {
		return fmt.Errorf("cannot listen on the %s port %s: %w", name, addr, err)
	}
	p.routines.Go(func() {
		defer close(closed)
		for reported := ""; err != nil; listener, err = config.Listen(ctx, "tcp", addr) {
			if err.Error() != reported {
				reported = err.Error()
				p.options.Logger.Warn("cannot listen yet, and will keep trying", "port", name, "address", addr, "reason", reported)
			}
			if !sleep(ctx, rebindInterval) {
				return
			}
		}
		p.routines.Go(func() { p.accept(ctx, listener, name, introduce) })
		<-ctx.Done()
		_ = listener.Close()
	})
	return nil
}

// mayResolveLater recognises a name that is not in the DNS yet, or still has its old address.
func mayResolveLater(hostname string, listenErr error) bool {
	if _, err := netip.ParseAddr(hostname); err == nil {
		return false
	}
	_, unresolved := errors.AsType[*net.DNSError](listenErr)
	return unresolved || errors.Is(listenErr, syscall.EADDRNOTAVAIL)
}

func (p *Peer) accept(ctx context.Context, listener net.Listener, name string, introduce introduction) {
	slots, callers := semaphore.NewWeighted(maxConnections), new(lobby)
	for slots.Acquire(ctx, 1) == nil {
		conn, err := listener.Accept()
		if err != nil {
			// Running out of descriptors passes, and must not take the server out of its ensemble.
			slots.Release(1)
			sleep(ctx, acceptPause)
			continue
		}
		c := newChannel(conn)
		callers.enter(c)
		p.routines.Go(func() {
			defer slots.Release(1)
			p.receive(c, name, callers, introduce)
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

// sleep reports whether ctx is still alive.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
