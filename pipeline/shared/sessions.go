package shared

import (
	"slices"
	"sync"
	"time"

	"rookery/internal/flatmap"
	"rookery/internal/model/session"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/pipeline/message"
)

// Directory finds the connection of a session.
type Directory struct {
	mu    sync.Mutex
	conns flatmap.Map[jute.SessionID, *message.Conn]
}

// Attach makes c its session's connection, and returns the one before, which the caller must have closed.
// That one's requests are dropped unless they have been sequenced or forwarded. So none can take effect behind
// the back of a client that has resumed and looked.
func (d *Directory) Attach(c *message.Conn) (former *message.Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	former = d.conns.Get(c.Session)
	d.conns.Set(c.Session, c)
	if former != nil {
		former.Superseded.Store(true)
	}
	return former
}

// Detach follows the close of c, once it has no job left for Attach to drop.
func (d *Directory) Detach(c *message.Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conns.Get(c.Session) == c {
		d.conns.Delete(c.Session)
	}
}

// Find returns nil if the session has no connection here.
func (d *Directory) Find(session jute.SessionID) *message.Conn {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.conns.Get(session)
}

// Len counts the sessions that have a connection, also those whose handshake is in flight.
func (d *Directory) Len() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.conns.Len()
}

// Heard gathers the connections that have shown life, each at most once, for whoever expires their sessions.
// Its two lists take turns, so that the pings of idle clients make no garbage.
type Heard struct {
	mu    sync.Mutex
	conns []*message.Conn
	// spare is nil while AppendTouches works through it.
	spare []*message.Conn
}

// Touch notes that c's session is alive. It takes a lock only the first time after the touches were taken.
func (s *State) Touch(c *message.Conn) {
	if c.Heard.Load() || c.Heard.Swap(true) {
		return
	}
	heard := &s.Heard
	if c.Local.Load() {
		heard = &s.Local.Heard
	}
	heard.mu.Lock()
	defer heard.mu.Unlock()
	heard.conns = append(heard.conns, c)
}

// AppendTouches takes the sessions that have been heard from since the last call. A client
// that the server itself keeps waiting cannot be heard, so it stays touched for one timeout at most.
func (s *State) AppendTouches(touches []replication.Touch, from *Heard, now scheduler.Instant) []replication.Touch {
	from.mu.Lock()
	conns := from.conns
	from.conns, from.spare = from.spare, nil
	from.mu.Unlock()

	touches = slices.Grow(touches, len(conns))
	for some := range slices.Chunk(conns, 64) {
		// This loop has no atomic write, so its cache misses overlap.
		for _, c := range some {
			touches = append(touches, replication.Touch{Session: c.Session, TimeoutMillis: c.TimeoutMillis})
		}
		for _, c := range some {
			c.Heard.Store(false)
			if since := scheduler.Instant(c.KeptWaitingSince.Load()); since != 0 && now-since < c.Timeout() {
				s.Touch(c)
			}
		}
	}
	clear(conns)
	from.mu.Lock()
	defer from.mu.Unlock()
	from.spare = conns[:0]
	return touches
}

// TakeTouches is AppendTouches for a caller that passes them on.
func (s *State) TakeTouches(from *Heard, now scheduler.Instant) []replication.Touch {
	return s.AppendTouches(nil, from, now)
}

// NewTracker returns a tracker whose sessions expire between their timeout and half a tick later.
func NewTracker(tick time.Duration) *session.Tracker {
	const slotsPerTick = 8
	return session.NewTracker(max(tick/slotsPerTick, time.Millisecond))
}
