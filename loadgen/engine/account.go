package engine

import (
	"time"

	"rookery/loadgen/stats"
)

// Totals are the counts that do not belong to an interval.
type Totals struct {
	// Late counts open-loop sends that the generator itself delayed.
	// Unsent ones found no room on their session before the end.
	Late, Unsent int64
	Reconnects   int64
	// Stranded counts the sessions that still lacked an answer or a connection when the final wait ran out.
	Stranded int
	// EarlyErrors counts the failures before the measurement.
	EarlyErrors int64
	// LongestGap is the longest that a session went unserved around a lost connection.
	LongestGap time.Duration
	// Elapsed runs from the end of the warm-up to the end of the run or the last counted reply.
	Elapsed time.Duration
	// Servers follows the order of the Dialer's.
	Servers []ServerTotals
}

// ServerTotals is one server's part in a load.
type ServerTotals struct {
	// These count its sessions as the measurement began and ended. One that is between connections counts for its last.
	Sessions, SessionsAtEnd int
	// LongestStall is the longest that it answered none of a session's requests.
	LongestStall time.Duration
	// Refusal, if set, is why a session that tried it first went to another.
	Refusal error
}

func (t *Totals) add(other Totals) {
	t.Late += other.Late
	t.Unsent += other.Unsent
	t.Reconnects += other.Reconnects
	t.Stranded += other.Stranded
	t.EarlyErrors += other.EarlyErrors
	t.LongestGap = max(t.LongestGap, other.LongestGap)
	t.Elapsed = max(t.Elapsed, other.Elapsed)
	for i, server := range other.Servers {
		sum := &t.Servers[i]
		sum.Sessions += server.Sessions
		sum.SessionsAtEnd += server.SessionsAtEnd
		sum.LongestStall = max(sum.LongestStall, server.LongestStall)
		if server.Refusal != nil {
			sum.Refusal = server.Refusal
		}
	}
}

// Done counts an operation that began at start and has just succeeded on s.
func (w *Worker) Done(s *Session, kind stats.Kind, start time.Duration) {
	w.tallies[s.server].Record(kind, w.Now-start)
}

// Failed counts an error on s.
func (w *Worker) Failed(s *Session, kind stats.Kind, code string) {
	w.tallies[s.server].Fail(kind, code)
	if w.interval < 0 && w.phase < drained {
		w.totals.EarlyErrors++
	}
}

// Unanswered puts the wait of an operation that began at start, and will get no answer, among the latencies.
func (w *Worker) Unanswered(s *Session, kind stats.Kind, start time.Duration) {
	w.tallies[s.server].Abandon(kind, w.Now-start, 1)
}

func (w *Worker) failInFlight(s *Session, code string) {
	for n := s.answered; n != s.sent; n++ {
		w.Failed(s, s.request(n+1).Kind, code)
	}
}

// abandonNewest counts the operations among the newest requests of s as unanswered.
func (w *Worker) abandonNewest(s *Session, count int) {
	for n := s.sent - uint32(count); n != s.sent; n++ {
		if r := s.request(n + 1); r.Whole {
			w.Unanswered(s, r.Kind, r.Start)
		}
	}
}

// abandon counts all that s still waits for as unanswered, when the measurement ends.
// These also count as errors if the final wait has run out.
func (w *Worker) abandon(s *Session, timedOut bool) {
	kind, start, unfinished := w.script.Unfinished(s)
	if unfinished {
		w.Unanswered(s, kind, start)
	}
	w.abandonNewest(s, s.lost+s.InFlight())
	s.lost = 0
	w.noteStall(s)
	w.endGap(s)
	if !timedOut {
		return
	}
	w.failInFlight(s, "Timeout")
	if unfinished && s.InFlight() == 0 {
		w.Failed(s, kind, "Timeout")
	}
	if unfinished || s.InFlight() > 0 || !s.hasConn {
		w.totals.Stranded++
	}
}

// noteStall records for how long s has had requests in flight and no answer.
func (w *Worker) noteStall(s *Session) {
	if s.InFlight() > 0 && w.interval >= 0 {
		longest := &w.totals.Servers[s.server].LongestStall
		*longest = max(*longest, w.Now-s.waitingSince)
	}
}

// served notes that a server has just done something for s.
func (w *Worker) served(s *Session) {
	w.endGap(s)
	if w.phase == draining {
		w.totals.Elapsed = w.Now - w.begin
	}
}

func (w *Worker) endGap(s *Session) {
	if s.unservedSince == 0 {
		return
	}
	if w.interval >= 0 {
		w.totals.LongestGap = max(w.totals.LongestGap, w.Now-s.unservedSince)
	}
	s.unservedSince = 0
}
