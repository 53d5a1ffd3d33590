package reactor

import (
	"cmp"
	"slices"
	"time"

	"rookery/internal/scheduler"
)

// deadlineResolution is how often deadlines are checked while any is set.
const deadlineResolution = 100 * time.Millisecond

type deadline struct {
	at     scheduler.Instant
	conn   *Conn
	reason error
}

// deadlines is a loop's list of them. An election sets and clears one for every connection, and almost none comes due.
// So both take a few steps whatever the length of the list, which has no order, and is searched only once one may be due.
type deadlines struct {
	list []deadline
	// earliest is at or before all of them.
	earliest scheduler.Instant
}

func (d *deadlines) set(c *Conn, at scheduler.Instant, reason error) {
	if len(d.list) == 0 || at < d.earliest {
		d.earliest = at
	}
	if c.deadlinePlace == 0 {
		d.list = append(d.list, deadline{})
		c.deadlinePlace = int32(len(d.list))
	}
	d.list[c.deadlinePlace-1] = deadline{at: at, conn: c, reason: reason}
}

// remove moves the last deadline into the gap.
func (d *deadlines) remove(c *Conn) {
	if c.deadlinePlace == 0 {
		return
	}
	last := len(d.list) - 1
	d.list[c.deadlinePlace-1] = d.list[last]
	d.list[last].conn.deadlinePlace = c.deadlinePlace
	c.deadlinePlace = 0
	d.list = slices.Delete(d.list, last, last+1)
}

// closeDue leaves the deadlines in the list, until their connections are released.
func (d *deadlines) closeDue(now scheduler.Instant) {
	const worthShrinking = 1024
	if cap(d.list) > worthShrinking && len(d.list) < cap(d.list)/8 {
		d.list = append([]deadline(nil), d.list...)
	}
	if now <= d.earliest {
		return
	}
	d.earliest = scheduler.Never
	var due []deadline
	for _, next := range d.list {
		if now > next.at {
			due = append(due, next)
		} else {
			d.earliest = min(d.earliest, next.at)
		}
	}
	slices.SortFunc(due, func(a, b deadline) int { return cmp.Compare(a.conn.index, b.conn.index) })
	for _, next := range due {
		next.conn.Close(next.reason)
	}
}

// CloseAfter sets a deadline, in place of any other.
func (c *Conn) CloseAfter(wait time.Duration, reason error) {
	if c.state == open {
		c.loop.deadlines.set(c, c.loop.group.Now()+wait, reason)
		c.loop.setAlarm()
	}
}

// ClearDeadline undoes CloseAfter.
func (c *Conn) ClearDeadline() {
	if c.state == open {
		c.loop.deadlines.remove(c)
	}
}

// WakeSoon makes the loop call its handler's Woken within deadlineResolution. Only the loop's goroutine may call it.
func (l *Loop) WakeSoon() {
	l.wakeAtAlarm = true
	l.setAlarm()
}

// setAlarm asks for a check if anything depends on the time. An idle loop sets no alarm.
func (l *Loop) setAlarm() {
	if !l.alarmSet && (l.wakeAtAlarm || len(l.deadlines.list)+len(l.backlogged)+len(l.large.paused)+len(l.large.admitted) > 0) {
		l.alarmSet = true
		l.poller.SetAlarm(l.group.Now() + deadlineResolution)
	}
}

func (l *Loop) checkDeadlines() {
	now := l.group.Now()
	l.deadlines.closeDue(now)
	for _, c := range inFixedOrder(l.backlogged, func(c *Conn) bool { return c.halfClosed }) {
		c.sendBacklog() // The driver reports no more events for a half-closed socket.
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
