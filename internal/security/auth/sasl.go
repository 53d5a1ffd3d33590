package auth

import (
	"errors"
	"fmt"
	"slices"

	"rookery/jute"
)

// saslSuper is the user who matches every sasl entry of an ACL.
const saslSuper = "super"

// MaxSASLToken has room for the largest ticket that Active Directory issues.
const MaxSASLToken = 128 << 10

// ErrSASL reports a token that breaks the rules of its mechanism.
var ErrSASL = errors.New("invalid SASL token")

var errSASLOver = fmt.Errorf("%w: the exchange is over", ErrSASL)

// Exchange is one side of one SASL login.
type Exchange interface {
	// Step answers the other side's next token, and keeps no part of it. The
	// exchange ends with an error or with done, which may come with a last reply.
	Step(token []byte) (reply []byte, done bool, err error)
}

// acceptor is a server's Exchange.
type acceptor interface {
	Exchange
	// User is who logged in, once Step is done.
	User() string
}

// SASL is the server's side of a client's login, with Kerberos or DIGEST-MD5. It
// belongs to one connection, which gets one attempt.
type SASL struct {
	authority *Authority
	mechanism acceptor // Nil once the exchange is over.
}

// NewSASL starts an exchange. It returns nil if no JAAS section is configured;
// a sasl request is then answered with jute.OK and a null token.
func (a *Authority) NewSASL() *SASL {
	switch {
	case a.options.Kerberos != nil:
		return &SASL{a, a.options.Kerberos.Accept()}
	case a.options.SASLUsers != nil:
		return &SASL{a, &digestAcceptor{service: clientService, passwords: a.options.SASLUsers}}
	}
	return nil
}

// KeepsFailedSASL reports whether a failed Step is answered with jute.OK and a
// null token, and leaves the connection open.
func (a *Authority) KeepsFailedSASL() bool {
	return a.options.AllowSASLFailed && !a.requiresSASL()
}

// SASLFailureCode is the answer to a failed Step that closes the connection.
func (a *Authority) SASLFailureCode() jute.Code {
	if a.requiresSASL() {
		return jute.AuthRequired
	}
	return jute.AuthFailed
}

func (a *Authority) requiresSASL() bool {
	return slices.Contains(a.options.RequiredSchemes, SchemeSASL)
}

// Step answers the client's next token. It returns the connection's
// identities, which are who itself unless this step completed a login.
func (s *SASL) Step(token []byte, who []Identity) (reply []byte, now []Identity, err error) {
	mechanism := s.mechanism
	s.mechanism = nil
	if mechanism == nil {
		return nil, who, errSASLOver
	}
	if len(token) > MaxSASLToken {
		return nil, who, fmt.Errorf("%w: %d bytes, limit is %d", ErrSASL, len(token), MaxSASLToken)
	}
	reply, done, err := mechanism.Step(token)
	if err != nil {
		return nil, who, err
	}
	if !done {
		s.mechanism = mechanism
		return reply, who, nil
	}
	user := s.authority.options.Names.Map(mechanism.User())
	added := []Identity{{SchemeSASL, user}}
	if user != "" && slices.Contains(s.authority.options.SuperUsers, user) {
		added = append(added, superIdentity)
	}
	now, err = s.authority.withIdentities(who, added...)
	if err != nil {
		return nil, who, err
	}
	return reply, now, nil
}
