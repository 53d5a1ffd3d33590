package shared

import (
	"sync"

	"rookery/jute"
)

// SessionSet is safe for concurrent use. Whoever adds to it bounds it.
type SessionSet struct {
	mu       sync.Mutex
	sessions map[jute.SessionID]struct{}
}

// Add reports whether the session is new to the set.
func (s *SessionSet) Add(session jute.SessionID) (isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions == nil {
		s.sessions = map[jute.SessionID]struct{}{}
	}
	_, had := s.sessions[session]
	s.sessions[session] = struct{}{}
	return !had
}

// Clear empties the set and frees its memory.
func (s *SessionSet) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions = nil
}
