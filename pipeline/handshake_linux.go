package pipeline

import (
	"errors"
	"fmt"
	"time"

	"rookery/internal/model/session"
	"rookery/internal/monitor/figures"
	"rookery/internal/security/auth"
	"rookery/jute"
)

var (
	errNoGreeting    = errors.New("neither a connect request nor a four-letter command")
	errLoginFailed   = errors.New("login failed")
	errWrongPassword = errors.New("wrong session password")
	errNotAdmitted   = errors.New("the client has not authenticated as this server requires")
)

// greet handles a connection's first message: a four-letter word or a connect request.
func (c *client) greet(received []byte) int {
	if size := c.shard.p.monitor.WordLength(received); size > len(received) {
		return 0
	} else if size > 0 {
		c.command(received[:size])
		return len(received)
	}
	frame, rest, err := jute.NextFrame(received, maxConnectFrame)
	if errors.Is(err, jute.ErrIncomplete) {
		return 0
	}
	var request jute.ConnectRequest
	d := jute.NewDecoder(frame)
	request.Decode(&d)
	if err != nil || d.Err() != nil {
		c.conn.Close(fmt.Errorf("the first bytes, %q, start %w", received[:4], errNoGreeting))
		return 0
	}
	if !c.connect(&request) {
		return 0
	}
	c.countReceived(1)
	c.counts.lastOp = int16(jute.OpCreateSession)
	if c.phase == serving && len(rest) > 0 {
		rest = rest[c.serve(rest):]
	}
	return len(received) - len(rest)
}

// connect starts a handshake. It returns false if the request must be offered again, or the connection is closed.
func (c *client) connect(request *jute.ConnectRequest) bool {
	p := c.shard.p
	t := c.shard.term
	if t == nil && c.shard.awaitTerm(c, request.TimeoutMillis) {
		return false
	}
	if t == nil || t.refusesClients || t.mode == figures.ReadOnly && !p.servesReadOnly(request) {
		c.conn.Close(errNotServing)
		return false
	}
	if seen, ours := request.LastZxidSeen, max(p.marks.applied.get(), t.epochStart); seen > ours {
		return c.turnAwayFromTheFuture(t, request, ours)
	}
	if request.Session == 0 {
		if err := t.admitSession(); err != nil {
			c.conn.Close(err)
			return false
		}
	}
	c.term, c.hasReadOnly = t, request.HasReadOnly
	if !c.awaitCredit() {
		return false
	}

	op := opResume
	if request.Session == 0 {
		op = jute.OpCreateSession
	}
	if refusal := c.choosePassword(request); errors.Is(refusal, errWrongPassword) {
		c.refuseFor(refusal)
		return true
	} else if refusal != nil {
		c.conn.Close(refusal)
		return false
	}
	timeout := min(max(millis(request.TimeoutMillis), p.config.MinSessionTimeout), p.config.MaxSessionTimeout)
	c.timeoutMillis = int32(timeout / time.Millisecond)
	c.phase, c.admitted = opening, p.authority.Satisfied(c.who)
	// From here the wait is the server's own, and the end of the term bounds it.
	c.conn.ClearDeadline()
	c.local.Store(p.locals.open(c.session, c.timeoutMillis, op == jute.OpCreateSession))
	t.attach(c)

	switch local := c.local.Load(); {
	case local && (op == jute.OpCreateSession || t.mode == figures.ReadOnly):
		c.accept()
		return true
	case t.mode == figures.ReadOnly:
		c.refuse()
		return true
	case local:
		op = opResumeLocal
	}
	c.submitSessionRequest(op)
	c.keepWaiting(forReplies)
	c.touch()
	return true
}

// turnAwayFromTheFuture is connect for a client that has seen more than this server has. In an ensemble another
// member may have that. A standalone server has lost it, with the session, and its client would try again for ever.
func (c *client) turnAwayFromTheFuture(t *term, request *jute.ConnectRequest, ours jute.Zxid) bool {
	reason := fmt.Errorf("the client has seen zxid %v and this server only %v", request.LastZxidSeen, ours)
	if t.mode != figures.Standalone || request.Session == 0 {
		c.conn.Close(fmt.Errorf("%w; it must try another", reason))
		return false
	}
	c.term, c.hasReadOnly, c.session = t, request.HasReadOnly, request.Session
	c.refuseFor(fmt.Errorf("%w; it was told that its session has expired", reason))
	return true
}

// choosePassword gives a new session its id, checks the password of an old one, and notes which kind the reply carries.
func (c *client) choosePassword(request *jute.ConnectRequest) error {
	p := c.shard.p
	passwords := p.passwords.Load()
	kind := passwords.ForNew()
	c.session = request.Session
	if c.session == 0 {
		c.session = p.ids.Next(passwords.Agreed())
	} else if kind = passwords.Check(c.session, request.Password); kind == session.Invalid {
		return errWrongPassword
	} else if !p.locals.enabled() || !p.locals.has(c.session) { // A local session never meets another server.
		kind = passwords.ForResumed(c.session, kind)
	}
	if kind == session.Invalid {
		return errNotServing
	}
	c.oldPassword = kind == session.Java
	if c.oldPassword {
		p.oldPasswords.Add(1)
	}
	return nil
}

func (c *client) accept() {
	if c.phase != opening { // The createSession was a local session's upgrade.
		return
	}
	if c.local.Load() && !c.shard.p.locals.has(c.session) { // Its former connection has just upgraded or closed it.
		c.conn.Close(errSessionEnded)
		return
	}
	kind := session.Keyed
	if c.oldPassword {
		kind = session.Java
	}
	password := c.shard.p.passwords.Load().Issue(c.session, kind)
	c.conn.Queue(c.appendConnectReply(jute.ConnectReply{TimeoutMillis: c.timeoutMillis, Session: c.session, Password: password[:]}))
	c.phase = serving
	c.touch()
}

// refuse tells the client that its session has expired.
func (c *client) refuse() { c.refuseFor(errSessionEnded) }

func (c *client) refuseFor(reason error) {
	c.conn.Queue(c.appendConnectReply(jute.ConnectReply{Password: make([]byte, session.PasswordSize)}))
	c.conn.Finish(reason)
}

func (c *client) appendConnectReply(reply jute.ConnectReply) []byte {
	c.countSent(1, 0)
	reply.HasReadOnly, reply.ReadOnly = c.hasReadOnly, c.term.mode == figures.ReadOnly
	b, start := jute.BeginFrame(c.conn.Buffer())
	return jute.EndFrame(reply.Append(b), start)
}

func (c *client) identify(who []auth.Identity) {
	const lengths = 8
	c.who, c.whoBytes = who, 0
	for _, id := range who {
		c.whoBytes += lengths + len(id.Scheme) + len(id.ID)
	}
}

// authenticate answers auth and sasl on arrival, ahead of pending replies, as
// Java does. It refuses any other request, which reaches it only before the client is admitted.
func (c *client) authenticate(out []byte, r request) ([]byte, error) {
	authority := c.shard.p.authority
	d := jute.NewDecoder(r.body)
	who, code := c.who, jute.OK
	var token []byte
	var err error
	switch r.Op {
	case jute.OpAuth:
		_, scheme, credentials := d.Int32(), d.Buffer(), d.Buffer()
		if d.Err() != nil {
			return out, fmt.Errorf("auth request: %w", d.Err())
		}
		who, err = authority.Login(string(scheme), credentials, who)
		if errors.Is(err, auth.ErrWrongEnsemble) {
			return out, err // With no reply the client tries its next server.
		} else if err != nil {
			code = jute.AuthFailed
		}
	case jute.OpSASL:
		received := d.Buffer()
		if d.Err() != nil {
			return out, fmt.Errorf("sasl request: %w", d.Err())
		}
		if c.sasl == nil {
			c.sasl = authority.NewSASL()
		}
		if c.sasl != nil {
			token, who, err = c.sasl.Step(received, who)
		}
		if err != nil && authority.KeepsFailedSASL() {
			err = nil
		} else if err != nil {
			code = authority.SASLFailureCode()
		}
	default:
		code, err = jute.AuthRequired, errNotAdmitted
	}
	if err != nil {
		err = fmt.Errorf("%w: %w", errLoginFailed, err)
	} else {
		c.submit(monotonicNow()) // The requests before this one keep the identities that they came with.
		c.identify(who)
		c.admitted = authority.Satisfied(who)
	}
	out, start := beginReply(out, r.Xid, 0, code)
	if r.Op == jute.OpSASL {
		out = jute.AppendBuffer(out, token)
	}
	return jute.EndFrame(out, start), err
}
