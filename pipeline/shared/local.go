package shared

import (
	"sync"
	"time"

	"rookery/internal/model/session"
	"rookery/internal/replication"
	"rookery/jute"
)

// LocalSessions are known to this server alone. They cost no txn, cannot move to another
// server, and own no ephemerals. The zero value has none, and starts none.
type LocalSessions struct {
	Heard Heard

	mu      sync.Mutex
	tracker *session.Tracker
}

// Enable is for localSessionsEnabled, before any stage runs.
func (l *LocalSessions) Enable(tick time.Duration) { l.tracker = NewTracker(tick) }

// Enabled reports whether new sessions are local.
func (l *LocalSessions) Enabled() bool { return l.tracker != nil }

// Open starts or resumes a session, and reports whether it is local.
func (l *LocalSessions) Open(id jute.SessionID, timeoutMillis int32, isNew bool) bool {
	if !l.Enabled() {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if isNew {
		l.tracker.Add(id, timeoutMillis, session.Local)
	}
	return l.tracker.Touch(id, timeoutMillis)
}

// Has reports whether id is a live local session.
func (l *LocalSessions) Has(id jute.SessionID) bool {
	if !l.Enabled() {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tracker.Has(id)
}

// Len counts the live ones.
func (l *LocalSessions) Len() int {
	if !l.Enabled() {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tracker.Len()
}

// Remove reports whether the session was still live.
func (l *LocalSessions) Remove(id jute.SessionID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.tracker.Remove(id)
	return l.tracker.Has(id)
}

// Interval is the time between two calls of Advance.
func (l *LocalSessions) Interval() time.Duration { return l.tracker.Slot() }

// Advance counts the touches, lets time pass, and returns the sessions that have expired.
func (l *LocalSessions) Advance(touches []replication.Touch, elapsed time.Duration) []jute.SessionID {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, touch := range touches {
		l.tracker.Touch(touch.Session, touch.TimeoutMillis)
	}
	return l.tracker.Advance(elapsed)
}
