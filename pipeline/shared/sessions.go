package shared

import (
	"sync"
	"time"

	"rookery/internal/model/session"
	"rookery/internal/mpsc"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/pipeline/message"
)

// Directory finds the connection of a session.
type Directory struct {
	mu    sync.Mutex
	conns map[jute.SessionID]*message.Conn
}

// Attach makes c its session's connection, and returns the one before, which the caller must have closed.
// That one's requests are dropped unless they have been sequenced or forwarded. So none can take effect behind
// the back of a client that has resumed and looked.
func (d *Directory) Attach(c *message.Conn) (former *message.Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conns == nil {
		d.conns = map[jute.SessionID]*message.Conn{}
	}
	former, d.conns[c.Session] = d.conns[c.Session], c
	if former != nil {
		former.Superseded.Store(true)
	}
	return former
}

// Detach follows the close of c, once it has no job left for Attach to drop.
func (d *Directory) Detach(c *message.Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conns[c.Session] == c {
		delete(d.conns, c.Session)
	}
}

// Find returns nil if the session has no connection here.
func (d *Directory) Find(session jute.SessionID) *message.Conn {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.conns[session]
}

// Len counts the sessions that have a connection, also those whose handshake is in flight.
func (d *Directory) Len() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.conns)
}

// Heard gathers the connections that have shown life, each at most once, for whoever expires their sessions.
type Heard struct{ conns mpsc.Queue[*message.Conn] }

// Touch notes that c's session is alive. It takes no lock.
func (s *State) Touch(c *message.Conn) {
	if c.Heard.Load() || c.Heard.Swap(true) {
		return
	}
	if c.Local.Load() {
		s.Local.Heard.conns.Push(c)
	} else {
		s.Heard.conns.Push(c)
	}
}

// TakeTouches returns the sessions that have been heard from since the last call. A client
// that the server itself keeps waiting cannot be heard, so it stays touched for one timeout at most.
func (s *State) TakeTouches(from *Heard, now scheduler.Instant) []replication.Touch {
	conns := from.conns.Drain(nil)
	touches := make([]replication.Touch, len(conns))
	for i, c := range conns {
		c.Heard.Store(false)
		touches[i] = replication.Touch{Session: c.Session, TimeoutMillis: c.TimeoutMillis}
		if since := scheduler.Instant(c.KeptWaitingSince.Load()); since != 0 && now-since < c.Timeout() {
			s.Touch(c)
		}
	}
	return touches
}

// NewTracker returns a tracker whose sessions expire between their timeout and half a tick later.
func NewTracker(tick time.Duration) *session.Tracker {
	const slotsPerTick = 8
	return session.NewTracker(max(tick/slotsPerTick, time.Millisecond))
}
