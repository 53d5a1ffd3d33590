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
	// Key and Tag are the Script's own.
	Key, Tag uint32
	// Kind is charged with an error if the reply never comes.
	Kind stats.Kind
	// Whole says that the request is an operation by itself, whose wait counts even if the reply never comes.
	Whole bool
}

// Session is one ZooKeeper session and its current connection.
type Session struct {
	clientproto.Session
	// Index numbers the session in the whole load, and Slot within its Worker.
	Index, Slot int
	// Up says that the session can take requests.
	Up bool
	// DialedAt is when the work on the current connection began.
	DialedAt time.Duration

	hasConn bool // It has a connection, though perhaps one that is closing.
	server  int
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
func (w *Worker) Begin(s *Session, r Request) []byte {
	if w.writing != s {
		w.flush()
		w.writing = s
		if s.InFlight() == 0 {
			s.waitingSince = w.Now
		}
	}
	if s.InFlight() == len(s.ring) {
		panic("engine: a script has overrun its session's window")
	}
	s.sent++
	*s.request(s.sent) = r
	w.inFlight++
	w.frame = len(w.out)
	// Xids stay positive, because negative ones have fixed meanings.
	b := binary.BigEndian.AppendUint64(w.out, uint64(s.sent&math.MaxInt32))
	return jute.AppendInt32(b, r.Op)
}

// End queues the request. It leaves with the others for its session, in one write.
func (w *Worker) End(b []byte) { w.out = jute.EndFrame(b, w.frame) }

func (w *Worker) flush() {
	if s := w.writing; s != nil {
		w.poller.Send(s.Slot, w.out)
		s.sentAt = w.Now
		w.out, w.writing = w.out[:0], nil
	}
}

// Received implements poll.Handler.
func (w *Worker) Received(slot int, data []byte) {
	s := &w.Sessions[slot]
	w.readClock()
	s.heardAt = w.Now
	w.noteStall(s)
	answeredBefore := s.answered
	if err := w.consume(s, data); err != nil {
		w.engine.fail(fmt.Errorf("%w from %s: %w", ErrWrongReply, w.engine.config.Dialer.Servers[s.server], err))
		w.disconnect(s)
		return
	}
	if s.answered != answeredBefore && s.hasConn {
		s.waitingSince = w.Now
		w.served(s)
	}
	w.refill(s)
	w.flush()
}

func (w *Worker) consume(s *Session, data []byte) error {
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
		if err := w.dispatch(s, data[4:4+size]); err != nil || !s.hasConn {
			return err
		}
		data = data[4+size:]
	}
	if !buffered || len(data) < arrived {
		s.partial = append(s.partial[:0], data...)
	}
	return nil
}

func (w *Worker) dispatch(s *Session, frame []byte) error {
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
		return w.notify(s, body)
	default:
		return fmt.Errorf("xid %d arrived where %d was due, with %d requests in flight", header.Xid, want, s.InFlight())
	}
	s.answered++
	w.inFlight--
	request := s.request(s.answered)
	switch {
	case request.Op == jute.OpCloseSession:
		w.disconnect(s)
		s.Session = clientproto.Session{LastZxid: s.LastZxid}
		w.redial(s, s.server)
		return nil
	case !s.Up:
		return nil
	case header.Code == jute.OK && header.Zxid < s.LastZxid:
		return fmt.Errorf("the zxid went back from %v to %v within one session", s.LastZxid, header.Zxid)
	}
	err := w.script.Reply(s, request, header, body)
	s.LastZxid = max(s.LastZxid, header.Zxid)
	return err
}

func (w *Worker) notify(s *Session, body []byte) error {
	d := jute.NewDecoder(body)
	event, path, err := clientproto.DecodeNotification(&d)
	if err != nil {
		return fmt.Errorf("notification: %w", err)
	}
	if !s.Up {
		return nil
	}
	return w.script.Event(s, event, path)
}

// Closed implements poll.Handler.
func (w *Worker) Closed(slot int) {
	w.readClock()
	s := &w.Sessions[slot]
	w.noteStall(s)
	if s.Up {
		w.totals.Reconnects++
		if s.unservedSince == 0 {
			s.unservedSince = w.Now
			if s.InFlight() > 0 {
				s.unservedSince = max(s.heardAt, s.request(s.answered+1).Start)
			}
		}
		w.failInFlight(s, "ConnectionLoss")
		s.lost = s.InFlight()
	} else {
		s.Session = clientproto.Session{LastZxid: s.LastZxid} // It was being closed.
	}
	w.disconnect(s)
	w.redial(s, s.server+1)
}

func (w *Worker) disconnect(s *Session) {
	if !s.hasConn {
		return
	}
	w.flush()
	w.poller.Remove(s.Slot)
	w.connected--
	w.engine.opened.Add(-1)
	w.inFlight -= s.InFlight()
	s.Up, s.hasConn, s.answered, s.partial = false, false, s.sent, nil
}

// redial starts one goroutine at most for each session, since a session is disconnected only once.
func (w *Worker) redial(s *Session, server int) {
	retryFor := never
	switch w.phase {
	case closing:
		return
	case connecting:
		retryFor = openingRetryFor
	}
	go w.engine.dial(w, s, server, s.Session, retryFor)
}

func (w *Worker) takeConnection(s *Session, conn *wire.Conn, dialedAt time.Duration) {
	select {
	case <-w.exited:
		conn.Close()
		return
	default:
	}
	if err := w.poller.Add(s.Slot, conn.Conn); err != nil {
		w.engine.fail(fmt.Errorf("take over a connection: %w", err))
		return
	}
	w.readClock()
	w.abandonNewest(s, s.lost)
	s.lost = 0
	if conn.Refusal != nil {
		w.totals.Servers[conn.Refusal.Server].Refusal = conn.Refusal.Err
	}
	if s.ID != 0 && s.ID != conn.Session.ID {
		w.Failed(s, stats.Reconnect, jute.SessionExpired.String())
	}
	s.Session, s.server, s.DialedAt = conn.Session, conn.Server, dialedAt
	s.Up, s.hasConn, s.sentAt, s.heardAt = true, true, w.Now, w.Now
	w.connected++
	w.engine.opened.Add(1)
	if w.phase == closing {
		w.CloseSession(s)
		return
	}
	w.script.Connected(s)
	w.refill(s)
	if s.InFlight() == 0 {
		w.served(s)
	}
}

// CloseSession ends s. Unless the run is over, a new session then takes its place.
func (w *Worker) CloseSession(s *Session) {
	w.End(w.Begin(s, Request{Op: jute.OpCloseSession, Kind: stats.Connect}))
	s.Up = false
}

// Drop breaks the connection of s, which then resumes on the next server.
func (w *Worker) Drop(s *Session) {
	w.disconnect(s)
	s.server = (s.server + 1) % len(w.tallies) // From now on its wait counts against that server.
	w.redial(s, s.server)
}

// checkIdleSessions pings on idle sessions and disconnects from silent servers, at the times that real clients do.
func (w *Worker) checkIdleSessions() {
	w.nextIdleCheck = w.Now + idleCheckEvery
	w.flush()
	var ping [12]byte
	b := clientproto.AppendPing(ping[:0])
	for slot := range w.Sessions {
		switch s := &w.Sessions[slot]; {
		case !s.hasConn:
		case w.Now-s.heardAt > s.SilenceLimit():
			w.Closed(slot)
		case s.Up && w.Now-s.sentAt > s.PingInterval():
			w.poller.Send(slot, b)
			s.sentAt = w.Now
		}
	}
}
