package frontend

import (
	"errors"
	"fmt"
	"time"

	"rookery/internal/model/session"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
	"rookery/reactor"
)

// maxConnectFrame is many times the size of a connect request.
const maxConnectFrame = 4 << 10

// greet takes a connection's first message: a four-letter command or a connect request.
func (c *connection) greet(received []byte) (consumed int) {
	switch size := c.f.options.CommandLength(received); {
	case size > len(received):
		return 0
	case size > 0:
		c.beginCommand(received[:size])
		return len(received)
	case c.socket.IsProbe() && len(received) >= request.LengthSize:
		c.socket.Close(reactor.ErrNoDescriptor)
		return 0
	}
	frame, rest, err := jute.NextFrame(received, maxConnectFrame)
	if errors.Is(err, jute.ErrIncomplete) {
		return 0
	}
	var connect jute.ConnectRequest
	d := jute.NewDecoder(frame)
	connect.Decode(&d)
	if err != nil || d.Err() != nil {
		c.socket.Close(fmt.Errorf("the first bytes, %q, start %w", received[:request.LengthSize], errNoGreeting))
		return 0
	}

	c.sentReadOnlyFlag = connect.HasReadOnly
	c.connect(&connect)
	if c.wait != notWaiting && c.phase == greeting { // The request is offered again when the wait ends.
		return 0
	}
	c.countReceived(1)
	c.counts.lastOp = int16(jute.OpCreateSession)
	if c.phase == serving && len(rest) > 0 && c.leaseHolds() {
		rest = rest[c.serve(rest):]
	}
	return len(received) - len(rest)
}

// connect starts the handshake, makes it wait, or turns it away.
func (c *connection) connect(connect *jute.ConnectRequest) {
	f, service := c.f, c.f.service
	if f.state.IsDraining() && (service == nil || connect.Session == 0) {
		c.socket.Close(errDismissed)
		return
	}
	if service == nil {
		c.awaitElection(connect.TimeoutMillis)
		return
	}
	if service.RefusesClients || service.Writes == message.WritesRefused && !f.servesReadOnly(connect) {
		c.socket.Close(message.ErrNotServing)
		return
	}
	if ours := max(f.state.Watermarks.Applied.Get(), service.EpochStart); connect.LastZxidSeen > ours {
		c.turnAwayFromTheFuture(connect, ours)
		return
	}
	if connect.Session == 0 && !f.hasRoomForSession() {
		// With no reply the client tries again. A reply could only say that its session has expired.
		c.socket.Close(errNoRoomForSession)
		return
	}
	err := c.choosePassword(connect)
	switch {
	case !c.passesThrottle(connect, err == nil):
		if err == nil && connect.Session != 0 {
			c.showLife(connect)
		}
		c.socket.Close(errThrottled)
	case errors.Is(err, errWrongPassword):
		c.refuseHandshake(err)
	case err != nil:
		c.socket.Close(err)
	case !f.isWelcome(connect.Session):
		c.turnAway(connect)
	default:
		c.openSession(connect)
	}
}

// servesReadOnly turns away a global session, since with no leader nothing would keep it alive.
func (f *Frontend) servesReadOnly(connect *jute.ConnectRequest) bool {
	contents := f.state.Tree.Read()
	defer f.state.Tree.EndRead()
	return connect.ReadOnly && f.state.Local.Enabled() && !contents.HasSession(connect.Session)
}

// turnAwayFromTheFuture is for a client that has seen more than this server has. In an ensemble another
// member may have that. A standalone server has lost it, with the session, and its client would try again for ever.
func (c *connection) turnAwayFromTheFuture(connect *jute.ConnectRequest, ours jute.Zxid) {
	reason := fmt.Errorf("the client has seen zxid %v and this server only %v", connect.LastZxidSeen, ours)
	if !c.f.service.Alone || connect.Session == 0 {
		c.socket.Close(fmt.Errorf("%w; it must try another", reason))
		return
	}
	c.Session = connect.Session
	c.refuseHandshake(fmt.Errorf("%w; it was told that its session has expired", reason))
}

func (f *Frontend) hasRoomForSession() bool {
	state := f.state
	memory, sessions := state.TreeUse()
	sessions = max(sessions, state.Connections.Len()) // Those in flight have a connection, and are not yet in the tree.
	if state.Budget.HoldsSessions(memory, sessions+1) {
		return true
	}
	if state.Warnings.Sessions.Allow(f.loop.Now()) {
		state.Logger.Error("refusing new sessions: the memory budget is used up; close sessions, delete znodes, or give every member more memory or a higher rookery.maxMemoryBytes",
			"sessions", sessions, "znode_bytes", memory.Needed, "budget", state.Budget.Total)
	}
	return false
}

// choosePassword gives a new session its id, checks the password of an old one, and notes which kind the reply carries.
func (c *connection) choosePassword(connect *jute.ConnectRequest) error {
	state := c.f.state
	passwords := state.Passwords.Load()
	var kind session.Kind
	if connect.Session == 0 {
		c.Session, kind = state.SessionIDs.Next(passwords.Agreed()), passwords.ForNew()
	} else {
		c.Session, kind = connect.Session, passwords.Check(connect.Session, connect.Password)
		if kind == session.Invalid {
			return errWrongPassword
		}
		if !state.Local.Has(c.Session) { // A local session never meets another server.
			kind = passwords.ForResumed(c.Session, kind)
		}
	}
	if kind == session.Invalid {
		return message.ErrNotServing
	}
	c.javaPassword = kind == session.Java
	if c.javaPassword {
		c.f.counters.javaPasswords++
	}
	return nil
}

// openSession answers for a local session, and asks the leader about any other.
func (c *connection) openSession(connect *jute.ConnectRequest) {
	f, isNew := c.f, connect.Session == 0
	c.grantTimeout(connect.TimeoutMillis)
	c.phase, c.admitted = opening, f.state.Authority.Satisfied(c.who)
	c.socket.ClearDeadline() // From here the wait is the server's own, and the end of the Service bounds it.
	isLocal, readOnly := f.state.Local.Open(c.Session, c.TimeoutMillis, isNew), f.isReadOnly()
	c.Local.Store(isLocal)
	if former := f.state.Connections.Attach(&c.Conn); former != nil {
		f.Out.Superseded = append(f.Out.Superseded, former)
		f.askForStep()
	}

	op := request.OpResume
	switch {
	case isLocal && (isNew || readOnly):
		c.acceptHandshake()
		return
	case readOnly:
		c.refuseHandshake(errSessionEnded)
		return
	case isLocal:
		op = request.OpResumeLocal
	case isNew:
		op = jute.OpCreateSession
	}
	c.askLeader(op)
	c.touch()
}

// showLife keeps a session from expiring while this server turns its client away. The password must be right.
func (c *connection) showLife(connect *jute.ConnectRequest) {
	c.grantTimeout(connect.TimeoutMillis)
	c.Local.Store(c.f.state.Local.Has(c.Session))
	c.touch()
}

func (c *connection) grantTimeout(askedMillis int32) {
	asked, options := time.Duration(askedMillis)*time.Millisecond, &c.f.options
	c.TimeoutMillis = int32(min(max(asked, options.MinSessionTimeout), options.MaxSessionTimeout) / time.Millisecond)
}

func (f *Frontend) isReadOnly() bool {
	return f.service != nil && f.service.Writes == message.WritesRefused
}

func (c *connection) acceptHandshake() {
	if c.phase != opening { // The createSession was the upgrade of a local session.
		return
	}
	if c.Local.Load() && !c.f.state.Local.Has(c.Session) { // Its former connection has just upgraded or closed it.
		c.socket.Close(errSessionEnded)
		return
	}
	kind := session.Keyed
	if c.javaPassword {
		kind = session.Java
	}
	password := c.f.state.Passwords.Load().Issue(c.Session, kind)
	c.sendConnectReply(jute.ConnectReply{TimeoutMillis: c.TimeoutMillis, Session: c.Session, Password: password[:]})
	c.phase = serving
	c.touch()
}

// refuseHandshake tells the client that its session has expired.
func (c *connection) refuseHandshake(reason error) {
	c.sendConnectReply(jute.ConnectReply{Password: make([]byte, session.PasswordSize)})
	c.socket.Finish(reason)
}

func (c *connection) sendConnectReply(reply jute.ConnectReply) {
	reply.HasReadOnly, reply.ReadOnly = c.sentReadOnlyFlag, c.f.isReadOnly()
	out, start := jute.BeginFrame(c.socket.Buffer())
	c.socket.Queue(jute.EndFrame(reply.Append(out), start))
	c.countSent(1, 0)
}
