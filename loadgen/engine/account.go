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
	// Outages are in order of time, and do not overlap.
	Outages []Outage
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
	t.Outages = joinOutages(t.Outages, other.Outages)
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

func (t *thread) tally(s *Session) *stats.Tally { return &t.tallies[s.firstTally+s.server] }

// Conflicted counts an operation that has just been refused because another client wrote first. That is an answer, and no error.
func (t *thread) Conflicted(s *Session, kind stats.Kind, start time.Duration) {
	t.Done(s, kind, start)
	t.tally(s).Conflicts[kind]++
}

// Done counts an operation that began at start and has just succeeded on s.
func (t *thread) Done(s *Session, kind stats.Kind, start time.Duration) {
	t.tally(s).Record(kind, t.Now-start)
}

// Failed counts an error on s.
func (t *thread) Failed(s *Session, kind stats.Kind, code string) {
	t.tally(s).Fail(kind, code)
	if t.interval < 0 && t.phase < drained {
		t.totals.EarlyErrors++
	}
}

// Unanswered puts the wait of an operation that began at start, and will get no answer, among the latencies.
func (t *thread) Unanswered(s *Session, kind stats.Kind, start time.Duration) {
	t.tally(s).Abandon(kind, t.Now-start, 1)
}

func (t *thread) failInFlight(s *Session, code string) {
	for n := s.answered; n != s.sent; n++ {
		t.Failed(s, s.request(n+1).Kind, code)
	}
}

// abandonNewest counts the operations among the newest requests of s as unanswered.
func (t *thread) abandonNewest(s *Session, count int) {
	for n := s.sent - uint32(count); n != s.sent; n++ {
		if r := s.request(n + 1); r.Whole {
			t.Unanswered(s, r.Kind, r.Start)
		}
	}
}

// abandon counts all that s still waits for as unanswered, when the measurement ends.
// These also count as errors if the final wait has run out.
func (t *thread) abandon(s *Session, timedOut bool) {
	kind, start, unfinished := s.worker.script.Unfinished(s)
	if unfinished {
		t.Unanswered(s, kind, start)
	}
	t.abandonNewest(s, s.lost+s.InFlight())
	s.lost = 0
	t.noteStall(s)
	t.endGap(s)
	if !timedOut {
		return
	}
	t.failInFlight(s, "Timeout")
	if unfinished && s.InFlight() == 0 {
		t.Failed(s, kind, "Timeout")
	}
	if unfinished || s.InFlight() > 0 || !s.hasConn {
		t.totals.Stranded++
	}
}

// noteStall records for how long s has had requests in flight and no answer.
func (t *thread) noteStall(s *Session) {
	if s.InFlight() > 0 && t.interval >= 0 {
		longest := &t.totals.Servers[s.server].LongestStall
		*longest = max(*longest, t.Now-s.waitingSince)
		if t.Now-s.waitingSince >= ShortestStall {
			t.noteOutage(s.waitingSince)
		}
	}
}

// served notes that a server has just done something for s.
func (t *thread) served(s *Session) {
	t.endGap(s)
	if t.phase == draining {
		t.totals.Elapsed = t.Now - t.begin
	}
}

func (t *thread) endGap(s *Session) {
	if s.unservedSince == 0 {
		return
	}
	if t.interval >= 0 {
		t.totals.LongestGap = max(t.totals.LongestGap, t.Now-s.unservedSince)
		t.noteOutage(s.unservedSince)
	}
	s.unservedSince = 0
}
