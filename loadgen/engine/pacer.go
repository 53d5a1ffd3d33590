package engine

import "time"

// pacer is an open loop's timetable. Operation n of a population belongs to
// session n%Sessions, and no other may send it: a real client cannot pass its work
// on when its server stalls. A session's backlog is the part of the timetable
// that it has not reached, so it takes no memory and keeps its due times.
type pacer struct {
	script   PacedScript
	first    time.Duration
	curve    curve
	spacing  float64 // Nanoseconds from one operation of the population to the next, at full load.
	sessions int64   // Of the whole population. Each has one operation in a round.
	// The session in slot is the next to be visited, when its operation of round is due.
	round int64
	slot  int
}

func (p *pacer) due(s *Session, round int64) time.Duration {
	return p.first + p.curve.timeOf(float64(round*p.sessions+int64(s.Index))*p.spacing)
}

// roundsBetween returns how many whole rounds fit between two times.
func (p *pacer) roundsBetween(from, to time.Duration) int64 {
	return int64((p.curve.workAt(to-p.first) - p.curve.workAt(from-p.first)) / (p.spacing * float64(p.sessions)))
}

func (w *Worker) startPacing(at, warmup time.Duration) {
	if p := w.population; p.Rate > 0 {
		w.pacer = &pacer{
			script: w.script.(PacedScript), first: at, curve: newCurve(warmup, p.Phases),
			spacing: float64(time.Second) / p.Rate, sessions: int64(p.Sessions),
		}
	}
}

// pace sends what is due and returns when it should be called again, or never once the timetable has ended.
func (w *Worker) pace() time.Duration {
	p := w.pacer
	horizon := min(w.Now, w.end-1)
	// A pass visits few sessions, so that replies do not wait long behind sends.
	const visitsPerPass = 64
	for visits := 0; ; visits++ {
		s := &w.Sessions[p.slot]
		due := p.due(s, p.round)
		if due >= w.end {
			return never
		}
		if due > horizon || visits == visitsPerPass {
			return due
		}
		w.sendDue(s)
		p.slot++
		if p.slot == len(w.Sessions) {
			// A visit sends everything that is due on its session, so a generator that has
			// fallen behind can skip to the last whole round.
			p.slot, p.round = 0, max(p.round+1, p.roundsBetween(p.first, horizon)-1)
		}
	}
}

// sendDue sends as much of what is due on s as its window takes.
func (w *Worker) sendDue(s *Session) {
	horizon := min(w.Now, w.end-1)
	for {
		due := w.pacer.due(s, s.issued)
		if due > horizon {
			return
		}
		if w.room(s) <= 0 {
			s.blocked = true // A reply or a new connection ends the wait.
			return
		}
		if s.blocked {
			s.blocked, s.unblockedAt = false, w.Now
		}
		if due >= w.begin && w.Now-max(due, s.unblockedAt) > lateAfter {
			w.totals.Late++
		}
		s.issued++
		w.script.Next(s, due)
	}
}

// abandonBacklog counts the operations of s that were due before stop and were never sent.
func (w *Worker) abandonBacklog(s *Session, stop time.Duration) {
	p := w.pacer
	for due := p.due(s, s.issued); due < stop; due = p.due(s, s.issued) {
		// A backlog can hold billions of operations. Those whose waits a histogram cannot
		// tell apart are counted together, with the longest of their waits.
		wait := w.Now - due
		count := max(p.roundsBetween(due, min(due+wait/1000, stop)), 1)
		w.tally(s).Abandon(p.script.Skip(), wait, count)
		w.totals.Unsent += count
		s.issued += count
	}
}
