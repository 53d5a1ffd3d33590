package reactor

import (
	"cmp"
	"slices"
	"time"

	"rookery/internal/scheduler"
)

// Output is kept within MaxUnsentInAll by delay first, and by closing connections last.
//
// Past half of the limit the group has no room. Connections may still have SmallOutput
// waiting, and handlers put off anything larger until HasRoom. Only what cannot be put
// off, such as messages that the peer did not ask for, takes the total to the limit.
const (
	// A connection has stalled if it has not taken Sizes.LeastProgress in stallTime.
	stallTime = 2 * time.Second
	// shedInterval spaces the searches for connections that have stalled.
	shedInterval = 10 * time.Millisecond
	// hardLimit times MaxUnsentInAll closes connections that are neither stalled nor far behind.
	hardLimit = 4
	// roomNotWanted is the value of Group.roomWantedSince while nobody waits for room.
	roomNotWanted = int64(scheduler.Never)
)

func (g *Group) roomLimit() int64 { return int64(g.options.MaxUnsentInAll) / 2 }

// HasRoom reports whether more than SmallOutput may be written to a connection. After
// it has said no, every loop is woken once there is room. Any goroutine may call it.
func (g *Group) HasRoom() bool {
	if g.unsent.Load() > g.roomLimit() && g.roomWantedSince.Load() == roomNotWanted {
		g.roomWantedSince.CompareAndSwap(roomNotWanted, int64(g.Now()))
	}
	return g.unsent.Load() <= g.roomLimit()
}

// IsTight reports whether the group had no room when the present call of Input began.
func (l *Loop) IsTight() bool { return l.tight }

// SmallOutput returns what a connection may be given while the group has no room.
func (l *Loop) SmallOutput() int { return l.sizes.SmallOutput }

// measureRoom comes before each call of Input, so that Room does not shift under the receiver.
func (l *Loop) measureRoom() {
	l.allowance, l.tight = l.sizes.HighWater, l.group.unsent.Load() > l.group.roomLimit()
	if l.tight {
		l.allowance = l.sizes.SmallOutput
	}
}

// freeRoom counts output that has been sent or dropped.
func (g *Group) freeRoom(size int) {
	unsent := g.unsent.Add(-int64(size))
	if unsent > g.roomLimit() || g.roomWantedSince.Load() == roomNotWanted {
		return
	}
	since := g.roomWantedSince.Swap(roomNotWanted)
	if since != roomNotWanted { // Otherwise another loop has just woken them all.
		for _, loop := range g.loops {
			loop.Wake()
		}
	}
}

func (c *Conn) hasStalled(now scheduler.Instant) bool {
	return c.backlog != nil && now-c.backlog.lastProgress > stallTime
}

// behind leaves out the largest message, since a peer cannot be blamed for the size of one.
func (c *Conn) behind() int { return c.waiting() - c.largest }

// culprits returns the connections of which guilty holds, furthest behind first.
// Each is first given the chance to take more, since a busy loop may not have offered it any.
func (l *Loop) culprits(guilty func(*Conn) bool) (found []*Conn) {
	for _, c := range inFixedOrder(l.backlogged, guilty) {
		c.sendBacklog()
		if c.backlog != nil && guilty(c) {
			found = append(found, c)
		}
	}
	slices.SortStableFunc(found, func(a, b *Conn) int { return cmp.Compare(b.backlog.size, a.backlog.size) })
	return found
}

// closeStalled makes room once others have waited for it in vain, or the limit is passed. While room comes free, nobody is closed for it.
func (l *Loop) closeStalled(now scheduler.Instant) {
	g := l.group
	if since := g.roomWantedSince.Load(); since != roomNotWanted && now-scheduler.Instant(since) > stallTime {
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
	now, total, limit := l.group.Now(), &l.group.unsent, int64(l.group.options.MaxUnsentInAll)
	l.nextShed = now + shedInterval
	for _, c := range l.culprits(func(c *Conn) bool {
		hadItsTurn := c.largest > l.sizes.SmallOutput && c.behind() <= l.sizes.HighWater
		return c.behind() > l.sizes.FarBehind || c.hasStalled(now) || total.Load() > hardLimit*limit && !hadItsTurn
	}) {
		if all := total.Load(); all > limit && all > int64(c.backlog.size) {
			c.Close(ErrSlowReader)
		}
	}
}
