package reactor

import (
	"errors"
	"slices"
	"time"

	"rookery/internal/scheduler"
)

// ErrSlowSender is the reason for closing a connection to keep the limit on unfinished input.
var ErrSlowSender = errors.New("the peer does not finish its message, and too much input is unfinished")

// admissionTime is how long an admitted connection has to finish a message.
const admissionTime = 2 * time.Second

// largeInput is how a loop keeps to MaxUnfinishedInAll. Over that limit small messages still pass, but a
// connection that holds more than Sizes.SmallInput is paused: its socket is not read. A few paused connections
// at a time are admitted to finish their message, so many senders of large messages take turns and lose nothing.
// Both lists are oldest first, and a connection is in each at most once.
type largeInput struct {
	paused   []*Conn
	admitted []admission
}

type admission struct {
	conn  *Conn
	until scheduler.Instant
}

func (g *Group) inputOverLimit() bool {
	return g.unfinished.Load() > int64(g.options.MaxUnfinishedInAll)
}

// IsPaused reports whether the connection waits for its turn to finish a large message.
func (c *Conn) IsPaused() bool { return c.paused }

func (c *Conn) pauseIfLarge() {
	l := c.loop
	c.paused = c.unconsumed.length() >= l.sizes.SmallInput && !c.admitted && l.group.inputOverLimit()
	if c.paused && !c.inPausedQueue {
		c.inPausedQueue = true
		l.large.paused = append(l.large.paused, c)
	}
}

func (c *Conn) endAdmission() {
	if c.admitted {
		c.admitted = false
		q := &c.loop.large
		q.admitted = slices.DeleteFunc(q.admitted, func(a admission) bool { return a.conn == c })
	}
}

// servePaused lets paused connections go on: all of them once the group is within its limit, and until then as places come free.
func (l *Loop) servePaused() {
	q := &l.large
	if len(q.paused) == 0 {
		return
	}
	overLimit, places := l.group.inputOverLimit(), max(l.sizes.Admitted/len(l.group.loops), 2)
	for len(q.paused) > 0 && (!overLimit || len(q.admitted) < places) {
		c := q.paused[0]
		q.paused[0], q.paused, c.inPausedQueue = nil, q.paused[1:], false
		if c.paused {
			c.paused, c.admitted = false, overLimit
			if overLimit {
				q.admitted = append(q.admitted, admission{conn: c, until: l.group.Now() + admissionTime})
			}
			c.review()
		}
	}
	l.setAlarm()
}

// checkAdmitted closes the connections that have wasted their turn. One that its receiver holds is not to blame.
func (l *Loop) checkAdmitted(now scheduler.Instant) {
	q := &l.large
	if !l.group.inputOverLimit() {
		for len(q.admitted) > 0 {
			q.admitted[0].conn.endAdmission()
		}
	}
	for i, a := range q.admitted {
		switch {
		case a.conn.held:
			q.admitted[i].until = now + admissionTime
		case now > a.until:
			a.conn.Close(ErrSlowSender)
		}
	}
	l.servePaused()
}
