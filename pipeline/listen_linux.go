package pipeline

import (
	"context"
	"fmt"
	"net"

	"github.com/panjf2000/ants/v2"

	"rookery/reactor"
	"rookery/reactor/epoll"
)

func (p *Pipeline) listen() (err error) {
	c := p.config
	p.reactors = reactor.NewGroup(reactor.Options{
		Loops: max(c.Reactors, 1), Now: monotonicNow, Logger: p.logger,
		MaxConns: c.MaxCnxns, MaxConnsPerAddress: c.MaxClientCnxns,
		MaxUnsent: max(c.Limits.MaxUnsentBytes, 4*c.MaxBuffer), MaxUnsentInAll: max(p.budget.queueLimit(c.Limits.MaxUnsentBytesInAll), 8*c.MaxBuffer),
		MaxUnfinishedInAll: max(p.budget.queueLimit(c.Limits.MaxUnfinishedBytesInAll), 2*c.MaxBuffer),
	})
	for _, loop := range p.reactors.Loops() {
		loop.SetHandler(p.newShard(loop))
	}
	options := epoll.Options{
		Logger: p.logger, OfferTLS: c.ClientPortUnification, MaxHandshakes: c.Limits.MaxTLSHandshakes, HandshakeTimeout: c.Limits.HandshakeTimeout,
	}
	if c.Ensemble != nil && c.Ensemble.Members != nil {
		options.ExtraDescriptors = descriptorsPerPeer * len(c.Ensemble.Members.Members)
	}
	if c.ClientTLS != nil {
		options.TLS = c.ClientTLS.Server(p.logger)
	}
	p.commands, err = ants.NewPool(commandWorkers, ants.WithNonblocking(true), ants.WithPanicHandler(func(cause any) { panic(cause) }))
	if err != nil {
		return err
	}
	err = p.bindPorts(&options)
	if err == nil {
		p.ports, err = epoll.Start(p.reactors, options)
	}
	if err != nil {
		p.commands.Release()
	}
	return err
}

func (p *Pipeline) bindPorts(options *epoll.Options) (err error) {
	if address := p.config.ClientAddress; address != "" {
		options.Listener, err = p.bindClientPort(address)
		if err != nil {
			return fmt.Errorf("client port: %w", err)
		}
	}
	if address := p.config.SecureClientAddress; address != "" {
		options.SecureListener, err = p.bindClientPort(address)
		if err != nil {
			if options.Listener != nil {
				options.Listener.Close()
			}
			return fmt.Errorf("secure client port: %w", err)
		}
	}
	return nil
}

func (p *Pipeline) bindClientPort(address string) (*net.TCPListener, error) {
	settings := net.ListenConfig{KeepAlive: -1}
	settings.SetMultipathTCP(false)
	if p.config.ClientTCPKeepAlive {
		settings.KeepAlive = 0
	}
	listener, err := settings.Listen(context.Background(), p.config.Network(), address)
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

// Addr returns the address of the client port, or of the secure one if there is no other.
func (p *Pipeline) Addr() net.Addr { return p.ports.Addr() }
