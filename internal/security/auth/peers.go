package auth

import (
	"fmt"
	"strings"

	"rookery/internal/security/kerberos"
)

// Peers holds what the servers of an ensemble log in to each other with. It
// never changes and is safe for concurrent use.
type Peers struct {
	// LearnerRequires makes this server log in wherever it connects.
	// ServerRequires makes it refuse a peer that does not.
	LearnerRequires, ServerRequires bool

	// Service, if set, accepts Kerberos logins. Otherwise Passwords has the users.
	Service   *kerberos.Principal
	Passwords map[string]string

	// Client, if set, logs in to ServiceName, in which a host of _HOST stands for
	// the peer's. Otherwise this server logs in as User.
	Client         *kerberos.Client
	ServiceName    string
	User, Password string
}

// Initiate starts a login to the server on host. The first Step takes no token.
func (p *Peers) Initiate(host string) Exchange {
	if p.Client == nil {
		return &digestInitiator{service: peerService, user: p.User, password: p.Password}
	}
	service, _, _ := strings.Cut(p.ServiceName, "@")
	if name, ok := strings.CutSuffix(service, "/_HOST"); ok {
		service = name + "/" + strings.ToLower(host)
	}
	return p.Client.Initiate(service)
}

// Accept starts a peer's login. Every user of a realm can get a ticket, so a
// Kerberos principal must also be NAME/HOST with a member's host.
func (p *Peers) Accept(isMemberHost func(host string) bool) Exchange {
	if p.Service == nil {
		return &digestAcceptor{service: peerService, passwords: p.Passwords}
	}
	return memberAcceptor{p.Service.Accept(), isMemberHost}
}

type memberAcceptor struct {
	acceptor
	isMemberHost func(host string) bool
}

func (m memberAcceptor) Step(token []byte) (reply []byte, done bool, err error) {
	reply, done, err = m.acceptor.Step(token)
	if !done {
		return reply, false, err
	}
	if name, ok := parsePrincipal(m.User()); !ok || name.host == "" || !m.isMemberHost(name.host) {
		return nil, false, fmt.Errorf("%w: the principal %.200q does not name the host of a member", ErrBadCredentials, m.User())
	}
	return reply, true, nil
}
