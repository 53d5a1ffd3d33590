package pipeline

import (
	"rookery/internal/config"
	"rookery/internal/model/session"
	"rookery/internal/mpsc"
	"rookery/internal/ratelimit"
	"rookery/internal/replication"
	"rookery/internal/security/audit"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

// These carry out `rookery admin`. Those that wait for the frontends must not be called once the reactors have stopped.

// Audit records an operator's action, if there is an audit log.
func (p *Pipeline) Audit(event audit.Event) {
	if p.audit != nil {
		p.audit.Record(event)
	}
}

// SetRateLimits replaces all rate limits. It does not wait, so it may come before the reactors run.
func (p *Pipeline) SetRateLimits(limits []*ratelimit.Limit) {
	for index := range p.frontends {
		p.tellFrontend(int32(index), message.SetRateLimits{Limits: limits})
	}
}

// SetLimits puts c's config.LiveLimits in force. It closes no connection that is beyond them already.
func (p *Pipeline) SetLimits(c *config.Config) {
	p.reactors.SetMaxConns(c.MaxCnxns, c.MaxClientCnxns)
	limits := message.SetLimits{
		MinSessionTimeout: c.MinSessionTimeout, MaxSessionTimeout: c.MaxSessionTimeout, HandshakeTimeout: c.Limits.HandshakeTimeout,
		MaxRequestsInFlight: c.Limits.MaxRequestsInFlight, MaxWatchBytes: c.Limits.MaxWatchBytes,
	}
	for index := range p.frontends {
		_ = p.await(func(call *message.Call) { // It has no way to fail.
			limits.Call = call
			p.tellFrontend(int32(index), limits)
		})
	}
}

// Disconnect closes the target's connections, and counts them. Their sessions live on.
func (p *Pipeline) Disconnect(target ratelimit.Target) (closed int) {
	for index := range p.frontends {
		page := &message.Disconnect{Target: target}
		for !page.Finished {
			_ = p.await(func(call *message.Call) { // A page has no way to fail.
				page.Call = call
				p.tellFrontend(int32(index), page)
			})
		}
		closed += page.Closed
	}
	return closed
}

// OwnerOf returns the session that owns the znode at path, which is zero unless that is ephemeral.
func (p *Pipeline) OwnerOf(path string) (_ jute.SessionID, exists bool) {
	contents := p.state.Tree.Read()
	defer p.state.Tree.EndRead()
	var stat jute.Stat
	id := contents.Find([]byte(path))
	if id != 0 {
		contents.Stat(id, &stat)
	}
	return stat.EphemeralOwner, id != 0
}

// HasSession reports whether a session is open, as far as this server knows.
func (p *Pipeline) HasSession(id jute.SessionID) bool {
	contents := p.state.Tree.Read()
	defer p.state.Tree.EndRead()
	return contents.HasSession(id) || p.state.Local.Has(id)
}

// CountEphemerals counts a session's.
func (p *Pipeline) CountEphemerals(id jute.SessionID) (count int) {
	contents := p.state.Tree.Read()
	defer p.state.Tree.EndRead()
	for range contents.Ephemerals(id) {
		count++
	}
	return count
}

// EndSession asks the leader to end a session, wherever its client is, with the txn that an expiry makes. No job waits for
// that txn, so HasSession is the way to learn the outcome. An election may lose the request.
func (p *Pipeline) EndSession(id jute.SessionID) error {
	if p.state.Local.Enabled() && p.state.Local.Remove(id) {
		if conn := p.state.Connections.Find(id); conn != nil {
			p.tellFrontend(conn.Frontend, message.LocalSessionExpired{Conn: conn})
		}
		return nil
	}
	packet := request.Forwarded{Stream: replication.Unmarked, Session: id, Who: request.AppendIdentities(nil, nil)}
	packet.Op = jute.OpCloseSession
	switch service := p.state.Service.Load(); {
	case service == nil || service.Writes == message.WritesRefused:
		return message.ErrNotServing
	case service.Writes == message.WritesForwarded:
		service.Uplink.Forward(packet.Append(nil))
	default:
		f := &message.Forwarded{Service: service, Link: session.Local, Packets: forwardedBuffers.Get(), Credits: mpsc.NewCredits(mpsc.Cost{})}
		f.Packets.B = packet.Append(f.Packets.B)
		p.sequence.stage.PutForwarded(f)
		p.sequence.wake()
	}
	return nil
}

// Secret returns what the members share, or nil while they have agreed on nothing.
func (p *Pipeline) Secret() []byte {
	if keyring := p.state.Passwords.Load().Keyring; keyring.HasSecret() {
		return keyring.Secret[:]
	}
	return nil
}
