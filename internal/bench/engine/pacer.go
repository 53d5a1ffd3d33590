package engine

import "time"

// pacer is an open loop's timetable. Operations that are due and have no free
// session stay in it, so a backlog takes no memory and keeps its send times.
type pacer struct {
	first  time.Duration
	period float64 // Nanoseconds.
	issued int64
	cursor int // The next session's slot.
	// blocked says that every window was full. Delay up to unblockedAt is the server's doing.
	blocked     bool
	unblockedAt time.Duration
}

func (p *pacer) due() time.Duration { return p.first + time.Duration(float64(p.issued)*p.period) }

// backlog returns how many operations are due by now and not yet sent.
func (p *pacer) backlog(now time.Duration) int64 {
	if now < p.due() {
		return 0
	}
	return max(int64(float64(now-p.first)/p.period)+1-p.issued, 1)
}

// pace sends what is due and returns when it should be called again.
func (w *Worker) pace() time.Duration {
	p := w.pacer
	if p.blocked {
		p.blocked, p.unblockedAt = false, w.Now
	}
	backlog := p.backlog(min(w.Now, w.end-1))
	// A pass visits few sessions, so that replies do not wait long behind sends.
	const visitsPerPass = 64
	share := backlog/int64(min(len(w.Sessions), visitsPerPass)) + 1
	for visits, full := 0, 0; backlog > 0 && visits < visitsPerPass; {
		s := &w.Sessions[p.cursor]
		p.cursor = (p.cursor + 1) % len(w.Sessions)
		count := min(int64(w.room(s)), share, backlog)
		if count <= 0 {
			if full++; full == len(w.Sessions) {
				p.blocked = true
				return never // A reply or a new connection ends the wait.
			}
			continue
		}
		visits, full, backlog = visits+1, 0, backlog-count
		for range count {
			w.issue(s)
		}
	}
	return p.due()
}

func (w *Worker) issue(s *Session) {
	due := w.pacer.due()
	w.pacer.issued++
	if due >= w.begin && w.Now-max(due, w.pacer.unblockedAt) > lateAfter {
		w.totals.Late++
	}
	w.script.Next(s, due)
}
