package quorum

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"rookery/internal/model/membership"
	"rookery/quorum/wire"
)

// maxLoginRounds is twice what Kerberos needs.
const maxLoginRounds = 6

var (
	errNoLogin      = errors.New("it did not log in, and quorum.auth.serverRequireSasl is on")
	errLoginRefused = errors.New("it refused this server's SASL login")
	errLoginSteps   = errors.New("its SASL exchange does not end where it should")
)

func (c *channel) sendLogin(status wire.LoginStatus, token []byte) error {
	_, err := c.out.Write(wire.Login{Status: status, Token: token}.Encode())
	return err
}

// logIn runs a SASL login with the server that was dialled at addr. Each side proves its identity to the other.
func (p *Peer) logIn(c *channel, addr string) error {
	if p.options.SASL == nil || !p.options.SASL.LearnerRequires {
		return nil
	}
	hostname, _, _ := net.SplitHostPort(addr)
	exchange := p.options.SASL.Initiate(hostname)
	var said wire.Login
	for range maxLoginRounds {
		reply, done, err := exchange.Step(said.Token)
		switch {
		case err != nil:
			return fmt.Errorf("SASL login: %w", err)
		case said.Status == wire.LoginSucceeded && done:
			return nil
		case said.Status == wire.LoginSucceeded:
			return errLoginSteps
		}
		if err := c.sendLogin(wire.LoginContinues, reply); err != nil {
			return err
		}
		said, err = wire.ReadLogin(c.in)
		switch {
		case err != nil:
			return fmt.Errorf("SASL login: %w", err)
		case said.Status == wire.LoginFailed:
			return errLoginRefused
		case said.Status == wire.LoginSucceeded && done:
			return nil
		}
	}
	return errLoginSteps
}

// checkLogin answers a caller's login. One that fails is refused even if none is required.
func (p *Peer) checkLogin(c *channel) error {
	switch peers := p.options.SASL; {
	case peers == nil:
		return nil
	case wire.StartsLogin(c.in):
	case peers.ServerRequires:
		return errNoLogin
	default:
		return nil
	}
	exchange := p.options.SASL.Accept(p.isMemberHost)
	for range maxLoginRounds {
		said, err := wire.ReadLogin(c.in)
		if err != nil {
			return err
		}
		reply, done, err := exchange.Step(said.Token)
		if err != nil {
			_ = c.sendLogin(wire.LoginFailed, nil)
			return fmt.Errorf("SASL login: %w", err)
		}
		if done {
			return c.sendLogin(wire.LoginSucceeded, reply)
		}
		if err := c.sendLogin(wire.LoginContinues, reply); err != nil {
			return err
		}
	}
	return errLoginSteps
}

func (p *Peer) isMemberHost(name string) bool {
	known := p.addressBook.Load()
	return slices.ContainsFunc([]*membership.Config{known.members, known.next}, func(c *membership.Config) bool {
		return c != nil && slices.ContainsFunc(c.Members, func(m membership.Member) bool {
			hostname, _, _ := net.SplitHostPort(m.QuorumAddr)
			return strings.EqualFold(hostname, name)
		})
	})
}
