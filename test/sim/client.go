package sim

import (
	"fmt"
	"slices"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// client behaves as a ZooKeeper library does: it pings, gives up on a silent server, resumes its
// session on another and restores its watches there. It judges nothing, and keeps all that it sees for the checks.
type client struct {
	world   *world
	name    string
	machine *machine
	habits  habits

	// session is nil until a server has granted one, and connection is nil between two attempts.
	session    *session
	connection *connection
	// abandoned are old connections that it has left open.
	abandoned []*connection
	lastXid   jute.Xid

	// While isDeaf it reads nothing. While isSilent it does nothing at all.
	isDeaf, isSilent bool
	// floodLeft is how many more requests it sends as fast as its socket takes them, and floodWrites the share of writes in them.
	floodLeft   int
	floodWrites float64
	// versions and created are what it has learnt of the tree, so that its conditional writes often succeed.
	versions map[string]int32
	created  []string

	// ready follows the socket, alarm is for pings, timeouts and the next attempt, and urge starts the next requests.
	ready, alarm, urge timer
}

// session is all that a client has done under one session id.
type session struct {
	id       jute.SessionID
	password []byte
	timeout  time.Duration
	lastZxid jute.Zxid
	watches  watchSet
	// isClosing means that closeSession has been sent. The client never resumes the session after that.
	isClosing bool

	// connections includes the attempts that failed.
	connections []*connection
	// requests has those of each xid, oldest first.
	requests map[jute.Xid][]*request
	// toldExpiredAt is zero unless a handshake was refused.
	toldExpiredAt instant
}

func newClient(w *world, name string, h habits) *client {
	c := &client{world: w, name: name, machine: newMachine(w), habits: h, versions: map[string]int32{}}
	c.ready.fire, c.alarm.fire, c.urge.fire = c.pump, c.onAlarm, c.onUrge
	w.set(&c.alarm, w.now+w.upTo(tick))
	w.set(&c.urge, w.now+w.upTo(tick))
	return c
}

// isServed reports whether the client has a session on a connection, and may send requests.
func (c *client) isServed() bool {
	return c.connection != nil && c.connection.isEstablished() && !c.session.isClosing && !c.isSilent
}

func (c *client) connect(to *server) {
	w := c.world
	conn := newConnection(c, to)
	c.connection = conn
	hello := jute.ConnectRequest{
		TimeoutMillis: int32(c.habits.timeout.Milliseconds()), Password: make([]byte, 16),
		HasReadOnly: true, ReadOnly: c.habits.allowsReadOnly,
	}
	if s := c.session; s != nil {
		hello.Session, hello.Password, hello.LastZxidSeen = s.id, s.password, s.lastZxid
		s.connections, conn.isResumed = append(s.connections, conn), true
	}
	frame, start := jute.BeginFrame(nil)
	conn.unsent = jute.EndFrame(hello.Append(frame), start)
	w.logf("%s connects to %v for session %v", c.name, to, hello.Session)
	c.wake()
}

func (c *client) wake() { c.world.setNoLater(&c.ready, c.world.now+c.world.upTo(20*time.Microsecond)) }

// pump moves bytes both ways.
func (c *client) pump() {
	conn := c.connection
	if conn == nil || c.isSilent {
		return
	}
	if !c.isDeaf {
		err := conn.receive()
		if c.connection != conn {
			return
		}
		if err != nil {
			c.lose(err)
			return
		}
	}
	c.continueFlood()
	conn.flush()
	c.world.setNoLater(&c.alarm, c.nextAlarm())
}

func (c *client) nextAlarm() instant {
	switch conn := c.connection; {
	case !conn.isEstablished():
		return conn.heardAt + c.habits.timeout/4
	case c.isDeaf:
		return conn.sentAt + c.habits.timeout/3
	default:
		return min(conn.sentAt+c.habits.timeout/3, conn.heardAt+c.habits.timeout*2/3)
	}
}

func (c *client) onAlarm() {
	switch w, conn := c.world, c.connection; {
	case c.isSilent:
	case conn == nil:
		c.connect(oneOf(w.dice, w.servers...))
	case w.now < c.nextAlarm():
		w.set(&c.alarm, c.nextAlarm())
	case conn.isEstablished() && w.now >= conn.sentAt+c.habits.timeout/3:
		c.send(operation{kind: jute.OpPing})
	default:
		w.count("client gave up on a silent server")
		c.lose(fmt.Errorf("nothing was heard for %v", w.now-conn.heardAt))
	}
}

// lose handles the end of a connection that the client did not choose.
func (c *client) lose(cause error) {
	w := c.world
	w.logf("%s loses its connection to %v: %v", c.name, c.connection.server, cause)
	if w.promisesService() {
		w.failf("%w: %s lost its connection to %v: %w", errService, c.name, c.connection.server, cause)
	}
	w.judgeLoss(c.connection)
	c.leave(w.phase == storm && w.chance(0.2))
}

// leave gives up the connection, and soon tries another.
func (c *client) leave(keepOpen bool) {
	w, conn := c.world, c.connection
	conn.socket.onReady = func() {}
	if keepOpen {
		c.abandoned = append(c.abandoned, conn)
	} else {
		conn.socket.close()
	}
	// What a read-only server has shown may never be committed, so nothing can be built on it.
	if c.session != nil && (c.session.isClosing || conn.isReadOnly) {
		c.session = nil
	}
	if first := slices.IndexFunc(conn.requests[conn.answered:], (*request).isWrite); first >= 0 && c.habits.reusesXids {
		c.lastXid = conn.requests[conn.answered+first].xid - 1
	}
	c.connection, c.floodLeft = nil, 0
	w.set(&c.alarm, w.now+w.upTo(tick/2))
}

func (c *client) closeAbandoned() {
	for _, conn := range c.abandoned {
		conn.socket.close()
	}
	c.abandoned = nil
}

func (c *client) onHandshake(reply *jute.ConnectReply) {
	w, conn := c.world, c.connection
	w.logf("%s is granted session %v for %d ms by %v, read-only %t", c.name, reply.Session, reply.TimeoutMillis, conn.server, reply.ReadOnly)
	switch {
	case reply.TimeoutMillis == 0 && c.session != nil:
		w.count("client told that its session has expired")
		c.session.toldExpiredAt, c.session = w.now, nil
		c.leave(false)
		return
	case time.Duration(reply.TimeoutMillis)*time.Millisecond != c.habits.timeout, reply.ReadOnly && !c.habits.allowsReadOnly,
		c.session == nil && w.sessionByID[reply.Session] != nil, c.session != nil && reply.Session != c.session.id:
		w.failf("%w: %s got the handshake %+v", errWrongReply, c.name, reply)
		return
	case c.session == nil:
		c.session = &session{
			id: reply.Session, timeout: c.habits.timeout,
			watches: watchSet{}, connections: []*connection{conn}, requests: map[jute.Xid][]*request{},
		}
		w.sessions, w.sessionByID[reply.Session] = append(w.sessions, c.session), c.session
	}
	s := c.session
	s.password = append([]byte(nil), reply.Password...)
	conn.session, conn.isReadOnly, conn.handshake.repliedAt = s, reply.ReadOnly, w.now
	if conn.isReadOnly {
		w.count("read-only connection")
	}
	if c.habits.isOperator {
		c.send(operation{kind: jute.OpAuth})
	}
	if len(s.watches) > 0 {
		c.send(operation{kind: jute.OpSetWatches2, restored: s.watches.listed(), seen: s.lastZxid})
	}
	if w.phase == storm {
		w.setNoLater(&c.urge, w.now+w.spread(tick, 8))
	}
}

// send needs an established connection.
func (c *client) send(o operation) *request {
	encoded := o.encode()
	r := &request{operation: o, xid: encoded.Xid}
	if r.xid == 0 {
		c.lastXid++
		r.xid, encoded.Xid = c.lastXid, c.lastXid
		c.session.requests[r.xid] = append(c.session.requests[r.xid], r)
	}
	c.session.isClosing = c.session.isClosing || o.kind == jute.OpCloseSession
	c.connection.send(r, encoded)
	c.wake()
	return r
}

func (c *client) onReply(r *request) {
	w, s, reply := c.world, c.session, r.reply
	s.lastZxid = max(s.lastZxid, reply.Zxid)
	s.watches.update(&r.operation, reply.Code)
	if !r.connection.isReadOnly {
		w.highestSeen = max(w.highestSeen, reply.Zxid)
	}
	switch {
	case reply.Code != jute.OK:
	case r.isSequential():
		c.created = append(c.created, reply.Path)
	case reply.Stat.Czxid != 0:
		c.versions[r.path] = reply.Stat.Version
	}
}

func (c *client) onEvent(event *zktest.Reply) change {
	heard := change{kind: event.Event, path: event.Path, zxid: event.Zxid}
	c.session.watches.fire(heard)
	return heard
}
