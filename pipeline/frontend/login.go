package frontend

import (
	"errors"
	"fmt"
	"net/netip"

	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/pipeline/request"
)

// recentHosts lets the connections from one host share the identity that they all begin with.
type recentHosts [256]struct {
	address netip.Addr
	who     []auth.Identity
}

func (h *recentHosts) identityOf(address netip.Addr) []auth.Identity {
	host := &h[address.As16()[15]]
	if host.who == nil || host.address != address {
		host.address, host.who = address, []auth.Identity{auth.IPIdentity(address)}
	}
	return host.who
}

func (c *connection) identify(who []auth.Identity) {
	const lengths = 8
	c.who, c.whoBytes = who, 0
	for _, id := range who {
		c.whoBytes += int32(lengths + len(id.Scheme) + len(id.ID))
	}
}

// authenticate answers auth and sasl on arrival, ahead of pending replies, as Java
// does. It refuses any other request, which reaches it only before the client is admitted.
func (c *connection) authenticate(out []byte, r request.Request) ([]byte, error) {
	authority := c.f.state.Authority
	d := jute.NewDecoder(r.Body)
	var who []auth.Identity
	var token []byte
	var code jute.Code
	var err error

	switch r.Op {
	case jute.OpAuth:
		_, scheme, credentials := d.Int32(), d.Buffer(), d.Buffer()
		if d.Err() != nil {
			return out, fmt.Errorf("auth request: %w", d.Err())
		}
		code = jute.AuthFailed
		who, err = authority.Login(string(scheme), credentials, c.who)
		if errors.Is(err, auth.ErrWrongEnsemble) {
			return out, err // With no reply the client tries its next server.
		}
	case jute.OpSASL:
		received := d.Buffer()
		if d.Err() != nil {
			return out, fmt.Errorf("sasl request: %w", d.Err())
		}
		code = authority.SASLFailureCode()
		token, who, err = c.stepSASL(received)
	default:
		code, err = jute.AuthRequired, errNotAdmitted
	}

	if err != nil {
		err = fmt.Errorf("%w: %w", errLoginFailed, err)
	} else {
		c.sendJob() // The requests before this one keep the identities that they came with.
		c.identify(who)
		code, c.admitted = jute.OK, authority.Satisfied(who)
	}
	out, start := request.BeginReply(out, r.Xid, 0, code)
	if r.Op == jute.OpSASL {
		out = jute.AppendBuffer(out, token)
	}
	return jute.EndFrame(out, start), err
}

func (c *connection) stepSASL(received []byte) (token []byte, who []auth.Identity, err error) {
	authority := c.f.state.Authority
	if c.sasl == nil {
		c.sasl = authority.NewSASL()
	}
	if c.sasl == nil { // The server has no SASL logins.
		return nil, c.who, nil
	}
	token, who, err = c.sasl.Step(received, c.who)
	if err != nil && authority.KeepsFailedSASL() {
		err = nil
	}
	return token, who, err
}
