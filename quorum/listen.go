package quorum

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxConnections bounds, on each port, the connections that have a goroutine and are
	// not yet a known server's election link. More wait in the kernel's backlog.
	maxConnections = 512
	rebindInterval = 500 * time.Millisecond
	acceptPause    = 50 * time.Millisecond
)

func (p *Peer) listen() error {
	if err := p.listenOn("election", p.self.ElectionAddr, p.greetContact); err != nil {
		return err
	}
	if p.self.Observer {
		return nil
	}
	return p.listenOn("quorum", p.self.QuorumAddr, p.serveLearner)
}

func (p *Peer) listenOn(name, addr string, handle func(net.Conn)) error {
	hostname, port, _ := net.SplitHostPort(addr)
	if p.options.ListenOnAllIPs {
		addr = ":" + port
	}
	config := net.ListenConfig{KeepAlive: p.keepAlive()}
	listener, err := config.Listen(p.ctx, "tcp", addr)
	if err != nil && !mayResolveLater(hostname, err) {
		return fmt.Errorf("cannot listen on the %s port %s: %w", name, addr, err)
	}
	p.routines.Go(func() {
		for reported := ""; err != nil; listener, err = config.Listen(p.ctx, "tcp", addr) {
			if err.Error() != reported {
				reported = err.Error()
				p.options.Logger.Warn("cannot listen yet, and will keep trying", "port", name, "address", addr, "reason", reported)
			}
			if !p.sleep(rebindInterval) {
				return
			}
		}
		p.accept(listener, handle)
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

func (p *Peer) accept(listener net.Listener, handle func(net.Conn)) {
	p.closeWith(p.ctx, listener.Close)
	slots := semaphore.NewWeighted(maxConnections)
	for slots.Acquire(p.ctx, 1) == nil {
		conn, err := listener.Accept()
		if err != nil {
			// Running out of descriptors passes, and must not take the server out of its ensemble.
			slots.Release(1)
			p.sleep(acceptPause)
			continue
		}
		p.routines.Go(func() {
			defer slots.Release(1)
			handle(conn)
		})
	}
}

// closeWith closes something when ctx ends, and makes Close wait for that.
func (p *Peer) closeWith(ctx context.Context, closeIt func() error) {
	p.routines.Go(func() {
		<-ctx.Done()
		_ = closeIt()
	})
}

// sleep reports whether the Peer is still running.
func (p *Peer) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-p.ctx.Done():
		return false
	}
}
