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

// turnedAway are the sessions that one rebalance has sent to another server. Each is let in if it comes again, so that
// a client which knows no other server keeps its session. Only sessions whose password was right get here.
type turnedAway struct {
	round    int
	sessions map[jute.SessionID]struct{}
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

// isWelcome reports whether a handshake may go on during a drain or a rebalance.
func (f *Frontend) isWelcome(session jute.SessionID) bool {
	admission := f.state.Admission.Load()
	if admission == nil {
		f.turnedAway = turnedAway{}
		return true
	}
	if admission.Draining {
		return false
	}
	if session == 0 || f.state.Local.Has(session) || f.state.Connections.Len() < admission.Share {
		return true
	}
	if f.turnedAway.round != admission.Round {
		f.turnedAway = turnedAway{round: admission.Round, sessions: map[jute.SessionID]struct{}{}}
	}
	_, again := f.turnedAway.sessions[session]
	f.turnedAway.sessions[session] = struct{}{}
	return again
}

// turnAway is for a handshake that is not welcome, and whose password is right.
func (c *connection) turnAway(connect *jute.ConnectRequest) {
	if admission := c.f.state.Admission.Load(); admission != nil && admission.Stopping {
		c.grantTimeout(connect.TimeoutMillis)
		c.touch()
	}
	c.socket.Close(errDismissed)
}
