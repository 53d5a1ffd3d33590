package frontend

import (
	"math"
	"time"

	"rookery/jute"
	"rookery/pipeline/message"
)

// A connection that is dismissed has no more requests taken, and is closed once it has the replies to those that were.
// So every write of its client that takes effect is also answered.

// recently is how long after its last reply a client may well be sending more.
const recently = time.Second

// dismissal is a frontend's part in one drain or rebalance.
type dismissal struct {
	round int
	// It had total connections with a session when the round began, and has dismissed done of them, all before nextSlot.
	total, done, nextSlot int
}

func (f *Frontend) dismiss(order message.Dismiss) {
	d, isDraining := &f.dismissal, f.state.IsDraining()
	// A local session cannot move, so only a server that is about to stop gives it up.
	mayGo := func(c *connection) bool {
		return c != nil && c.socket.IsOpen() && c.Session != 0 && !c.dismissed && (isDraining || !c.Local.Load())
	}
	if d.round != order.Round {
		*d = dismissal{round: order.Round}
		for c := range f.openConnections() {
			if c.Session != 0 {
				d.total++
			}
		}
	}
	for due := int(math.Round(order.Fraction * float64(d.total))); d.done < due && d.nextSlot < len(f.slots); d.nextSlot++ {
		if c := f.slots[d.nextSlot]; mayGo(c) {
			d.done++
			c.dismissed = true
			c.closeIfDismissed()
		}
	}
}

func (c *connection) closeIfDismissed() {
	switch {
	case !c.dismissed, c.inFlight.Items > 0:
	case c.counts.answered > 0 && c.f.loop.Now()-c.counts.lastResponse < recently:
		c.socket.Part(errDismissed)
	default:
		c.socket.Finish(errDismissed)
	}
}

// isWelcome reports whether a handshake, whose password is right, may go on during a drain or a rebalance. A rebalance
// lets a session in if it comes again, since its client may know no other server.
func (f *Frontend) isWelcome(session jute.SessionID) bool {
	state := f.state
	switch admission := state.Admission.Load(); {
	case admission == nil:
		return true
	case admission.Draining:
		return false
	case session == 0, state.Connections.Len() < admission.Share, state.Local.Has(session):
		return true
	}
	contents := state.Tree.Read()
	isLive := contents.HasSession(session)
	state.Tree.EndRead()
	return !isLive || !state.TurnedAway.Add(session)
}

// turnAway keeps the session alive, unless this server may go on refusing it for ever.
func (c *connection) turnAway(connect *jute.ConnectRequest) {
	if admission := c.f.state.Admission.Load(); admission == nil || admission.Stopping || !admission.Draining {
		c.showLife(connect)
	}
	c.socket.Close(errDismissed)
}
