package engine

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"rookery/internal/clientproto"
	"rookery/jute"
	"rookery/loadgen/stats"
	"rookery/loadgen/wire"
)

const replyHeaderSize = 16

// Request is what a session remembers of a request until its reply.
type Request struct {
	Start time.Duration
	Op    jute.Op
	// Key, Tag and Step are the Script's own.
	Key, Tag uint32
	Step     uint16
	// Kind is charged with an error if the reply never comes.
	Kind stats.Kind
	// Whole says that the request is an operation by itself, whose wait counts even if the reply never comes.
	Whole bool
}

// Session is one ZooKeeper session and its current connection.
type Session struct {
	clientproto.Session
	// Index numbers the session in its population, and Slot within its Worker.
	Index, Slot int
	// Up says that the session can take requests.
	Up bool
	// Busy is set by the Script while the session can begin no operation, whatever it has in flight.
	Busy bool
	// DialedAt is when the work on the current connection began.
	DialedAt time.Duration

	worker     *Worker
	socket     int  // Its slot in the Poller.
	hasConn    bool // It has a connection, though perhaps one that is closing.
	server     int
	firstTally int // Those of earlier populations come before its own.
	// Request n, counted from 1, has xid n and waits at ring[n%len(ring)].
	ring            []Request
	sent, answered  uint32
	partial         []byte // A frame that has not arrived in full.
	sentAt, heardAt time.Duration
	waitingSince    time.Duration // The latest answer, or the send that ended an idle time.
	unservedSince   time.Duration // Zero unless an outage is being timed.
	// lost counts the newest requests that were in flight when the connection broke.
	// Their latency runs until there is a new connection, as that of a retry would.
	lost int

	// In an open loop, issued counts the operations begun. blocked says that one
	// is due and has no room. Delay up to unblockedAt counts against the server, not the generator.
	issued      int64
	blocked     bool
	unblockedAt time.Duration
}

// InFlight returns the number of unanswered requests.
func (s *Session) InFlight() int { return int(s.sent - s.answered) }

func (s *Session) request(n uint32) *Request { return &s.ring[n&uint32(len(s.ring)-1)] }

// Begin starts a request on a session that is Up. The caller appends the body
// to the result and passes that to End.
func (t *thread) Begin(s *Session, r Request) []byte {
	if t.writing != s {
		t.flush()
		t.writing = s
		if s.InFlight() == 0 {
			s.waitingSince = t.Now
		}
	}
	if s.InFlight() == len(s.ring) {
		panic("engine: a script has overrun its session's window")
	}
	s.sent++
	// Copying r whole would read in wide words what was just written in narrow ones, which stalls the processor.
	kept := s.request(s.sent)
	kept.Start, kept.Op, kept.Key, kept.Tag, kept.Step, kept.Kind, kept.Whole = r.Start, r.Op, r.Key, r.Tag, r.Step, r.Kind, r.Whole
	t.inFlight++
	t.frame = len(t.out)
	// Xids stay positive, because negative ones have fixed meanings.
	b := binary.BigEndian.AppendUint64(t.out, uint64(s.sent&math.MaxInt32))
	return jute.AppendInt32(b, r.Op)
}

// End queues the request. It leaves with the others for its session, in one write.
func (t *thread) End(b []byte) { t.out = jute.EndFrame(b, t.frame) }

func (t *thread) flush() {
	if s := t.writing; s != nil {
		t.poller.Send(s.socket, t.out)
		s.sentAt = t.Now
		t.out, t.writing = t.out[:0], nil
	}
}

// Received implements poll.Handler.
func (t *thread) Received(socket int, data []byte) {
	s := &t.sessions[socket]
	t.readClock()
	s.heardAt = t.Now
	t.noteStall(s)
	answeredBefore := s.answered
	if err := t.consume(s, data); err != nil {
		t.engine.fail(fmt.Errorf("%w from %s: %w", ErrWrongReply, t.engine.config.Dialer.Servers[s.server], err))
		t.disconnect(s)
		return
	}
	if s.answered != answeredBefore && s.hasConn {
		s.waitingSince = t.Now
		t.served(s)
	}
	s.worker.refill(s)
	t.flush()
}

func (t *thread) consume(s *Session, data []byte) error {
	buffered := len(s.partial) > 0
	if buffered {
		s.partial = append(s.partial, data...)
		data = s.partial
	}
	arrived := len(data)
	for len(data) >= 4 {
		size := int(binary.BigEndian.Uint32(data))
		if size < replyHeaderSize || size > clientproto.MaxReply {
			return fmt.Errorf("a frame of %d bytes", uint32(size))
		}
		if len(data)-4 < size {
			break
		}
		if err := t.dispatch(s, data[4:4+size]); err != nil || !s.hasConn {
			return err
		}
		data = data[4+size:]
	}
	if !buffered || len(data) < arrived {
		s.partial = append(s.partial[:0], data...)
	}
	return nil
}

func (t *thread) dispatch(s *Session, frame []byte) error {
	header := jute.ReplyHeader{
		Xid:  jute.Xid(binary.BigEndian.Uint32(frame)),
		Zxid: jute.Zxid(binary.BigEndian.Uint64(frame[4:])),
		Code: jute.Code(binary.BigEndian.Uint32(frame[12:])),
	}
	body := frame[replyHeaderSize:]
	switch want := jute.Xid((s.answered + 1) & math.MaxInt32); {
	case header.Xid == want && s.InFlight() > 0:
	case header.Xid == jute.XidPing:
		return nil
	case header.Xid == jute.XidNotification:
		return t.notify(s, body)
	default:
		return fmt.Errorf("xid %d arrived where %d was due, with %d requests in flight", header.Xid, want, s.InFlight())
	}
	s.answered++
	t.inFlight--
	request := s.request(s.answered)
	switch {
	case request.Op == jute.OpCloseSession:
		t.disconnect(s)
		s.Session = clientproto.Session{LastZxid: max(s.LastZxid, header.Zxid)}
		t.redial(s, s.server)
		return nil
	case !s.Up:
		return nil
	case header.Code == jute.OK && header.Zxid < s.LastZxid:
		return fmt.Errorf("the zxid went back from %v to %v within one session", s.LastZxid, header.Zxid)
	}
	err := s.worker.script.Reply(s, request, header, body)
	s.LastZxid = max(s.LastZxid, header.Zxid)
	return err
}

func (t *thread) notify(s *Session, body []byte) error {
	d := jute.NewDecoder(body)
	event, path, err := clientproto.DecodeNotification(&d)
	if err != nil {
		return fmt.Errorf("notification: %w", err)
	}
	if !s.Up {
		return nil
	}
	return s.worker.script.Event(s, event, path)
}

// Closed implements poll.Handler.
func (t *thread) Closed(socket int) {
	t.readClock()
	s := &t.sessions[socket]
	t.noteStall(s)
	if s.Up {
		t.totals.Reconnects++
		t.tally(s).LostConnections++
		if s.unservedSince == 0 {
			s.unservedSince = t.Now
			if s.InFlight() > 0 {
				s.unservedSince = max(s.heardAt, s.request(s.answered+1).Start)
			}
		}
		t.failInFlight(s, "ConnectionLoss")
		s.lost = s.InFlight()
	} else {
		s.Session = clientproto.Session{LastZxid: s.LastZxid} // It was being closed.
	}
	t.disconnect(s)
	t.redial(s, s.server+1)
}

func (t *thread) disconnect(s *Session) {
	if !s.hasConn {
		return
	}
	t.flush()
	t.poller.Remove(s.socket)
	t.connected--
	t.engine.opened.Add(-1)
	t.inFlight -= s.InFlight()
	s.Up, s.hasConn, s.answered, s.partial = false, false, s.sent, nil
}

// redial starts one goroutine at most for each session, since a session is disconnected only once.
func (t *thread) redial(s *Session, server int) {
	retryFor := never
	switch t.phase {
	case closing:
		return
	case connecting:
		retryFor = openingRetryFor
	}
	go t.engine.dial(s, server, s.Session, retryFor)
}

func (t *thread) takeConnection(s *Session, conn *wire.Conn, dialedAt time.Duration) {
	select {
	case <-t.exited:
		conn.Close()
		return
	default:
	}
	if err := t.poller.Add(s.socket, conn.Conn); err != nil {
		t.engine.fail(fmt.Errorf("take over a connection: %w", err))
		return
	}
	t.readClock()
	t.abandonNewest(s, s.lost)
	s.lost = 0
	if conn.Refusal != nil {
		t.totals.Servers[conn.Refusal.Server].Refusal = conn.Refusal.Err
	}
	if s.ID != 0 && s.ID != conn.Session.ID {
		t.Failed(s, stats.Reconnect, jute.SessionExpired.String())
		t.tally(s).Expiries++
	}
	s.Session, s.server, s.DialedAt = conn.Session, conn.Server, dialedAt
	s.Up, s.hasConn, s.sentAt, s.heardAt = true, true, t.Now, t.Now
	t.connected++
	t.engine.opened.Add(1)
	if t.phase == closing {
		t.CloseSession(s)
		return
	}
	s.worker.script.Connected(s)
	s.worker.refill(s)
	if s.InFlight() == 0 {
		t.served(s)
	}
}

// CloseSession ends s. Unless the run is over, a new session then takes its place.
func (t *thread) CloseSession(s *Session) {
	t.End(t.Begin(s, Request{Op: jute.OpCloseSession, Kind: stats.Connect}))
	s.Up = false
}

// Drop breaks the connection of s, which then resumes on the next server.
func (t *thread) Drop(s *Session) {
	t.disconnect(s)
	s.server = (s.server + 1) % len(t.totals.Servers) // From now on its wait counts against that server.
	t.redial(s, s.server)
}

// checkIdleSessions pings on idle sessions and disconnects from silent servers, at the times that real clients do.
func (t *thread) checkIdleSessions() {
	t.nextIdleCheck = t.Now + idleCheckEvery
	t.flush()
	var ping [12]byte
	b := clientproto.AppendPing(ping[:0])
	for socket := range t.sessions {
		switch s := &t.sessions[socket]; {
		case !s.hasConn:
		case t.Now-s.heardAt > s.SilenceLimit():
			t.Closed(socket)
		case s.Up && t.Now-s.sentAt > s.PingInterval():
			t.poller.Send(socket, b)
			s.sentAt = t.Now
		}
	}
}
