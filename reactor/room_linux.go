package reactor

import (
	"cmp"
	"slices"
	"time"
)

// Output is kept within MaxUnsentInAll by delay first, and by closing connections last.
//
// Past half of the limit the group has no room. Connections may still have SmallOutput
// waiting, and handlers put off anything larger until HasRoom. Only what cannot be put
// off, such as messages that the peer did not ask for, takes the total to the limit.
const (
	// SmallOutput is what a connection may be given while the group has no room.
	SmallOutput = 64 << 10
	// behindBytes is more than a connection that is paused in time has waiting, beside its largest message.
	behindBytes = 5 << 19
	// A connection has stalled if it has not taken leastProgress in stallTime.
	leastProgress = 32 << 10
	stallTime     = 2 * time.Second
	// shedInterval spaces the searches for connections that have stalled.
	shedInterval = 10 * time.Millisecond
	// hardLimit times MaxUnsentInAll closes connections that are neither stalled nor far behind.
	hardLimit = 4
)

func (g *Group) roomLimit() int64 { return int64(g.options.MaxUnsentInAll) / 2 }

// HasRoom reports whether more than SmallOutput may be written to a connection. After
// it has said no, every loop is woken once there is room. Any goroutine may call it.
func (g *Group) HasRoom() bool {
	if g.unsent.Load() > g.roomLimit() && g.roomWantedSince.Load() == nil {
		g.roomWantedSince.CompareAndSwap(nil, new(time.Now()))
	}
	return g.unsent.Load() <= g.roomLimit()
}

// IsTight reports whether the group had no room when the present call of Input began.
func (l *Loop) IsTight() bool { return l.allowance == SmallOutput }

// measureRoom comes before each call of Input, so that Room does not shift under the receiver.
func (l *Loop) measureRoom() {
	l.allowance = highWater
	if l.group.unsent.Load() > l.group.roomLimit() {
		l.allowance = SmallOutput
	}
}

// freeRoom counts output that has been sent or dropped.
func (g *Group) freeRoom(size int) {
	if g.unsent.Add(-int64(size)) <= g.roomLimit() && g.roomWantedSince.Load() != nil && g.roomWantedSince.Swap(nil) != nil {
		for _, loop := range g.loops {
			loop.Wake()
		}
	}
}

func (c *Conn) hasStalled(now time.Time) bool {
	return c.backlog != nil && now.Sub(c.backlog.lastProgress) > stallTime
}

// behind leaves out the largest message, since a peer cannot be blamed for the size of one.
func (c *Conn) behind() int { return c.waiting() - c.largest }

// culprits returns the connections of which guilty holds, furthest behind first. Each
// is first given the chance to take more, since a busy loop may not have offered it any.
func (l *Loop) culprits(guilty func(*Conn) bool) (found []*Conn) {
	for c := range l.backlogged {
		if !guilty(c) {
			continue
		}
		c.sendBacklog()
		if c.backlog != nil && guilty(c) {
			found = append(found, c)
		}
	}
	slices.SortFunc(found, func(a, b *Conn) int { return cmp.Compare(b.backlog.size, a.backlog.size) })
	return found
}

// closeStalled makes room once others have waited for it in vain, or the limit is passed. While room comes free, nobody is closed for it.
func (l *Loop) closeStalled(now time.Time) {
	g := l.group
	if since := g.roomWantedSince.Load(); since != nil && now.Sub(*since) > stallTime {
		for _, c := range l.culprits(func(c *Conn) bool { return c.hasStalled(now) }) {
			c.Close(ErrSlowReader)
		}
	}
	if g.unsent.Load() > int64(g.options.MaxUnsentInAll) {
		l.shed()
	}
}

// shed closes this loop's connections that have stalled or are far behind, until the group is within its limit.
func (l *Loop) shed() {
	now, total, limit := time.Now(), &l.group.unsent, int64(l.group.options.MaxUnsentInAll)
	l.lastShed = now
	for _, c := range l.culprits(func(c *Conn) bool {
		hadItsTurn := c.largest > SmallOutput && c.behind() <= highWater
		return c.behind() > behindBytes || c.hasStalled(now) || total.Load() > hardLimit*limit && !hadItsTurn
	}) {
		if all := total.Load(); all > limit && all > int64(c.backlog.size) {
			c.Close(ErrSlowReader)
		}
	}
}
