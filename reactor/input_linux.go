package reactor

import (
	"errors"
	"time"

	"github.com/valyala/bytebufferpool"
)

// ErrSlowSender is the reason for closing a connection to keep the limit on unfinished input.
var ErrSlowSender = errors.New("the peer does not finish its message, and too much input is unfinished")

// Past MaxUnfinishedInAll the group is crowded. Small messages still pass, but a
// connection that holds more is parked: its socket is not read. A few parked ones at
// a time are favoured, so a crowd that sends large messages takes turns and loses nothing.
const (
	// smallInput is what any connection may hold, and the size of a read in a crowd.
	smallInput = 2 << 10
	// favouredInAll is shared between the loops.
	favouredInAll = 16
	// favourTime is how long a favoured connection has to finish a message.
	favourTime = 2 * time.Second
)

var inputBuffers bytebufferpool.Pool

// input is what a connection has received and its receiver has not consumed.
type input struct {
	unconsumed *bytebufferpool.ByteBuffer
	inputDue   bool // unconsumed may hold whole messages.
	// queued outlasts parked, until the loop's queue is next served.
	parked, queued, favoured bool
}

// crowd is a loop's parked connections, oldest first, and its favoured ones with their deadlines.
type crowd struct {
	parked   []*Conn
	favoured map[*Conn]time.Time
}

func (g *Group) crowded() bool { return g.unfinished.Load() > int64(g.options.MaxUnfinishedInAll) }

func (c *Conn) lendReadBuffer(vectors [][]byte) [][]byte {
	if c.wanted()&wantsRead == 0 {
		c.review() // Else epoll would report it again at once, for as long as it is held.
		return nil
	}
	vectors[0] = c.loop.readBuffer
	if !c.favoured && c.loop.group.crowded() {
		vectors[0] = vectors[0][:smallInput]
	}
	return vectors[:1]
}

func (c *Conn) received(n int) error {
	if n <= 0 || c.state != open {
		return nil
	}
	if fresh := c.loop.readBuffer[:n]; c.tls != nil {
		c.receivedSealed(fresh)
	} else {
		c.offer(fresh)
		c.endTurn()
	}
	c.review()
	return nil
}

// offer gives the receiver the unconsumed input and fresh. Usually nothing is
// unconsumed, and it reads straight from the loop's buffer.
func (c *Conn) offer(fresh []byte) {
	held, all := c.inputMemory(), fresh
	if c.unconsumed != nil {
		c.unconsumed.B = append(c.unconsumed.B, fresh...)
		all = c.unconsumed.B
	}
	consumed := 0
	c.loop.measureRoom()
	if !c.stalled() {
		consumed = c.receiver.Input(all)
	} else {
		c.receiver.InputWaits()
	}
	rest := all[consumed:]
	c.inputDue = len(rest) > 0 && c.stalled()
	if c.unconsumed == nil && len(rest) == 0 {
		return
	}
	if c.unconsumed == nil || consumed > 0 {
		c.keepInput(rest)
	}
	c.loop.group.unfinished.Add(c.inputMemory() - held)
	if consumed > 0 {
		c.endFavour()
	}
	c.parked = len(rest) >= smallInput && !c.favoured && c.loop.group.crowded()
	if c.parked && !c.queued {
		c.queued = true
		c.loop.crowd.parked = append(c.loop.crowd.parked, c)
	}
	c.loop.serveCrowd()
}

func (c *Conn) inputMemory() int64 {
	if c.unconsumed == nil {
		return 0
	}
	return int64(cap(c.unconsumed.B))
}

// keepInput replaces the unconsumed input with rest, which may be its tail.
func (c *Conn) keepInput(rest []byte) {
	old := c.unconsumed
	switch {
	case len(rest) == 0:
		c.unconsumed = nil
	case c.loop.group.crowded(): // A pooled buffer may be far larger than rest.
		c.unconsumed = new(bytebufferpool.ByteBuffer)
	case old == nil || cap(old.B) > 4*readSize:
		c.unconsumed = inputBuffers.Get()
	}
	if c.unconsumed != nil {
		c.unconsumed.Set(rest)
	}
	if old != nil && old != c.unconsumed && cap(old.B) <= 4*readSize {
		inputBuffers.Put(old)
	}
}

func (c *Conn) dropInput() {
	c.loop.group.unfinished.Add(-c.inputMemory())
	c.keepInput(nil)
	c.parked = false
	c.endFavour()
	c.loop.serveCrowd()
}

func (c *Conn) endFavour() {
	if c.favoured {
		c.favoured = false
		delete(c.loop.crowd.favoured, c)
	}
}

// serveCrowd lets parked connections go on: all of them once the group has room, and else as favours come free.
func (l *Loop) serveCrowd() {
	q := &l.crowd
	if len(q.parked) == 0 {
		return
	}
	crowded, favours := l.group.crowded(), max(favouredInAll/len(l.group.loops), 2)
	for len(q.parked) > 0 && (!crowded || len(q.favoured) < favours) {
		c := q.parked[0]
		q.parked[0], q.parked, c.queued = nil, q.parked[1:], false
		if c.parked {
			c.parked, c.favoured = false, crowded
			if crowded {
				q.favoured[c] = time.Now().Add(favourTime)
			}
			c.review()
		}
	}
	l.watchDeadlines()
}

// checkFavours closes the connections that have wasted their turn. One that its receiver holds is not to blame.
func (l *Loop) checkFavours(now time.Time) {
	for c, due := range l.crowd.favoured {
		switch {
		case !l.group.crowded():
			c.endFavour()
		case c.held:
			l.crowd.favoured[c] = now.Add(favourTime)
		case now.After(due):
			c.Close(ErrSlowSender)
		}
	}
	l.serveCrowd()
}
