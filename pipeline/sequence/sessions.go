package sequence

import (
	"time"

	"rookery/internal/model/session"
	"rookery/internal/model/tree"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/pipeline/request"
	"rookery/pipeline/shared"
)

// sessionExpiry is the leader's view of the global sessions.
type sessionExpiry struct {
	sessions *session.Tracker
	// expired have left sessions, so they can do no more, and wait for their closeSession.
	expired []jute.SessionID
	ended   endedSessions
	// touches is scratch space.
	touches []replication.Touch

	lastAdvance, nextAdvance, nextExpiry scheduler.Instant
}

// startSessions gives every session a full timeout, in which its client may resume it anywhere.
func (s *Stage) startSessions(t *tree.Tree) {
	tracker := shared.NewTracker(s.options.Tick)
	tracker.Reserve(t.NumSessions())
	for id, timeoutMillis := range t.Sessions() {
		tracker.Add(id, timeoutMillis, session.Unclaimed)
	}
	s.sessionExpiry = sessionExpiry{sessions: tracker, lastAdvance: s.now, nextAdvance: s.now + tracker.Slot(), nextExpiry: scheduler.Never}
}

func (s *Stage) touch(touches []replication.Touch) {
	for _, touch := range touches {
		s.sessions.Touch(touch.Session, touch.TimeoutMillis)
	}
}

func (s *Stage) advanceSessions() {
	s.touches = s.state.AppendTouches(s.touches[:0], &s.state.Heard, s.now)
	s.touch(s.touches)
	for _, id := range s.sessions.Advance(s.now - s.lastAdvance) {
		s.noteEnded(id)
		s.expired = append(s.expired, id)
	}
	s.lastAdvance, s.nextAdvance = s.now, s.now+s.sessions.Slot()
	s.queueSomeExpired()
}

// queueSomeExpired spreads a mass expiry out, so that other clients' writes do not queue behind it.
func (s *Stage) queueSomeExpired() {
	const leastAtOnce, pause = 64, time.Millisecond
	// More sessions go in larger groups, and so take about a second at most.
	count := min(len(s.expired), max(leastAtOnce, len(s.expired)/128))
	for _, id := range s.expired[:count] {
		s.waiting.Push(work{task: closeExpiredSession, session: id})
	}
	s.expired, s.nextExpiry = s.expired[count:], s.now+pause
	if len(s.expired) == 0 {
		s.expired, s.nextExpiry = nil, scheduler.Never
	}
}

func (s *Stage) closeExpired(id jute.SessionID) {
	s.figures.Update(func(f *Figures) { f.ExpiredSessions++ })
	s.state.Logger.Debug("session expired", "session", id)
	s.sequenceWrite(id, session.Local, request.Request{RequestHeader: jute.RequestHeader{Op: jute.OpCloseSession}}, nil, jute.OK)
}

func (s *Stage) noteEnded(id jute.SessionID) {
	if s.state.Local.Enabled() {
		// A learner that has not applied the closeSession by then has been dropped.
		s.ended.add(id, s.now, s.options.LearnerLag)
	}
}

// endedSessions lets a leader tell a global session that has just ended from a learner's local
// one, which it has never heard of. Java cannot, and so accepts an expired lock holder's late write.
type endedSessions struct {
	newer, older map[jute.SessionID]struct{}
	rotated      scheduler.Instant
}

// add remembers id for at least keep.
func (e *endedSessions) add(id jute.SessionID, now scheduler.Instant, keep time.Duration) {
	if e.newer == nil || now-e.rotated > keep {
		e.newer, e.older, e.rotated = map[jute.SessionID]struct{}{}, e.newer, now
	}
	e.newer[id] = struct{}{}
}

func (e *endedSessions) has(id jute.SessionID) bool {
	_, newer := e.newer[id]
	_, older := e.older[id]
	return newer || older
}
