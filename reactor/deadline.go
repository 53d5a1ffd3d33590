package reactor

import (
	"time"

	"rookery/internal/scheduler"
)

// deadlineResolution is how often deadlines are checked while any is set.
const deadlineResolution = 100 * time.Millisecond

type deadline struct {
	at     scheduler.Instant
	reason error
}

// CloseAfter sets a deadline, in place of any other.
func (c *Conn) CloseAfter(wait time.Duration, reason error) {
	if c.state == open {
		c.loop.deadlines[c] = deadline{at: c.loop.group.Now() + wait, reason: reason}
		c.loop.setAlarm()
	}
}

// ClearDeadline undoes CloseAfter.
func (c *Conn) ClearDeadline() {
	if c.state == open {
		delete(c.loop.deadlines, c)
	}
}

// WakeSoon makes the loop call its handler's Woken within deadlineResolution. Only the loop's goroutine may call it.
func (l *Loop) WakeSoon() {
	l.wakeAtAlarm = true
	l.setAlarm()
}

// setAlarm asks for a check if anything depends on the time. An idle loop sets no alarm.
func (l *Loop) setAlarm() {
	if !l.alarmSet && (l.wakeAtAlarm || len(l.deadlines)+len(l.backlogged)+len(l.large.paused)+len(l.large.admitted) > 0) {
		l.alarmSet = true
		l.poller.SetAlarm(l.group.Now() + deadlineResolution)
	}
}

func (l *Loop) checkDeadlines() {
	now := l.group.Now()
	for _, c := range inFixedOrder(l.deadlines, func(c *Conn) bool { return c.halfClosed || now > l.deadlines[c].at }) {
		if due := l.deadlines[c]; now > due.at {
			c.Close(due.reason)
		} else {
			c.sendBacklog() // The driver reports no more events for a half-closed socket.
		}
	}
	l.checkAdmitted(now)
	l.closeStalled(now)
	if l.wakeAtAlarm {
		l.wakeAtAlarm = false
		l.Wake()
	}
	l.alarmSet = false
	l.setAlarm()
}
