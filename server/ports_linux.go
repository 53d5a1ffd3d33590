package server

import (
	"context"
	"fmt"
	"net"

	"rookery/reactor"
	"rookery/reactor/epoll"
)

// descriptorsPerPeer are kept from clients: an election link and a quorum link, and one to replace each.
const descriptorsPerPeer = 4

// listen opens the client ports, and starts the reactors that serve them.
func (s *Server) listen() (err error) {
	c := s.settings
	options := epoll.Options{
		Logger: s.logger, OfferTLS: c.ClientPortUnification, MaxHandshakes: c.Limits.MaxTLSHandshakes, HandshakeTimeout: c.Limits.HandshakeTimeout,
		Proxies: c.Proxies,
	}
	if c.Ensemble != nil {
		options.ExtraDescriptors = descriptorsPerPeer * len(c.Ensemble.Members.Members)
	}
	if c.ClientTLS != nil {
		options.TLS = c.ClientTLS.Server(s.logger)
	}
	if c.ClientAddress != "" {
		options.Listener, err = s.bindClientPort(c.ClientAddress)
		if err != nil {
			return fmt.Errorf("client port: %w", err)
		}
	}
	if c.SecureClientAddress != "" {
		options.SecureListener, err = s.bindClientPort(c.SecureClientAddress)
		if err != nil {
			if options.Listener != nil {
				options.Listener.Close()
			}
			return fmt.Errorf("secure client port: %w", err)
		}
	}
	s.ports, err = epoll.Start(s.pipeline.Reactors(), options)
	return err
}

func (s *Server) bindClientPort(address string) (*net.TCPListener, error) {
	listen := net.ListenConfig{KeepAlive: -1}
	listen.SetMultipathTCP(false)
	if s.settings.ClientTCPKeepAlive {
		listen.KeepAlive = 0
	}
	listener, err := listen.Listen(context.Background(), s.settings.Network(), address)
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

// moveClientPort follows a reconfiguration. Open connections stay.
func (s *Server) moveClientPort(address string) {
	if s.settings.ClientAddress == "" {
		s.logger.Warn("the configuration gives this server a plain client port; restart it to open that", "address", address)
		return
	}
	if wanted, err := net.ResolveTCPAddr("tcp", address); err == nil && sameEndpoint(wanted, s.ports.Addr().(*net.TCPAddr)) {
		return
	}
	if err := s.ports.Move(address, s.bindClientPort); err != nil {
		s.logger.Error("cannot move the client port; free the new one and restart this server", "address", address, "reason", err.Error())
		return
	}
	s.logger.Info("moved the client port", "address", address)
}

func sameEndpoint(a, b *net.TCPAddr) bool {
	return a.Port == b.Port && (a.IP.Equal(b.IP) || (a.IP.IsUnspecified() && b.IP.IsUnspecified()))
}

// Drive lends work one of the reactors, as epoll.Server.Drive does. It is how the scale tests bring
// more connections than a process has descriptors, and may change in any release.
func (s *Server) Drive(number int, work func(*reactor.Group, reactor.Driver)) {
	s.ports.Drive(number, work)
}
