package sim

import (
	"math"
	"slices"
	"time"

	"rookery/jute"
)

var clientFaults = []weighted[func(*client)]{
	{4, (*client).move}, {6, (*client).moveAheadOfItsWrites}, {3, (*client).stopReading},
	{2, (*client).fallSilent}, {2, (*client).closeSession}, {1, (*client).floodBriefly}, {1, (*client).loseNetwork},
	{1, (*client).abandonHandshake}, {2, (*client).getStuckWithOthers},
}

func (w *world) strikeClient() {
	if c := oneOf(w.dice, w.clients...); c.isServed() && !c.isDeaf {
		byWeight(w.dice, clientFaults)(c)
	}
}

// move goes to any server, which may be the same one, with requests in flight.
func (c *client) move() {
	w, conn := c.world, c.connection
	c.sendSome(w.IntN(8))
	conn.flush()
	w.after(w.spread(4*time.Millisecond, 6), func() {
		if c.connection == conn && !c.isSilent && w.phase == storm {
			c.moveNow(w.chance(0.5))
		}
	})
}

func (c *client) moveNow(keepOpen bool) {
	w, to := c.world, c.connection.server
	if w.chance(0.7) {
		to = oneOf(w.dice, w.servers...)
	}
	w.logf("%s leaves %v", c.name, c.connection.server)
	c.leave(keepOpen)
	c.connect(to)
}

func (c *client) moveAheadOfItsWrites() { c.moveAheadOfWrites(c.world.spread(2*tick, 9)) }

// moveAheadOfWrites leaves writes in the network for a while, to arrive when the session has moved on.
func (c *client) moveAheadOfWrites(delay time.Duration) {
	w, conn := c.world, c.connection
	conn.socket.heldUntil = w.duringStorm(delay)
	for range 1 + w.IntN(3) {
		c.send(c.randomWrite())
	}
	conn.flush()
	c.moveNow(true)
}

// abandonHandshake leaves a connection open on which it has sent only a part of the connect request.
func (c *client) abandonHandshake() {
	c.moveNow(false)
	c.connection.allowance = c.world.IntN(len(c.connection.unsent))
	c.connection.flush()
	c.leave(true)
}

// getStuckWithOthers has several clients stop just short of the end of a large write, which their servers must hold meanwhile.
func (c *client) getStuckWithOthers() {
	w, until := c.world, c.world.outage()
	for _, other := range w.clients {
		if conn := other.connection; other.isServed() && conn.server == c.connection.server {
			w.logf("%s gets stuck in a request until %v", other.name, until)
			other.send(operation{kind: jute.OpSetData, path: "/b", version: jute.AnyVersion, data: other.uniqueValue(w.scenario.largestValue)})
			conn.allowance = len(conn.unsent) - 1
			w.after(until-w.now, func() {
				conn.allowance = math.MaxInt
				other.wake()
			})
		}
	}
}

// stopReading goes on pinging, and asks for more than the socket holds.
func (c *client) stopReading() {
	w := c.world
	w.logf("%s stops reading", c.name)
	c.isDeaf = true
	large := operation{kind: jute.OpCreate, path: "/" + c.name, data: c.uniqueValue(w.scenario.largestValue)}
	c.send(large)
	for range w.IntN(min(120, 200<<10/len(large.data))) {
		c.send(operation{kind: jute.OpGetData, path: large.path})
	}
	// A server takes two seconds to decide that a reader has stalled.
	w.after(oneOf(w.dice, w.outage(), w.duringStorm(15*tick))-w.now, func() {
		c.isDeaf = false
		c.wake()
	})
}

// fallSilent is a client that hangs, perhaps for longer than its session lasts.
func (c *client) fallSilent() {
	w := c.world
	w.logf("%s falls silent", c.name)
	c.isSilent = true
	w.after(w.duringStorm(w.upTo(2*c.habits.timeout))-w.now, func() {
		if w.phase == storm {
			c.speakAgain()
		}
	})
}

// wakeTooLate has a hung client go on writing just as its session expires, as one that holds a lock would.
func (w *world) wakeTooLate(expired jute.SessionID) {
	if s := w.sessionByID[expired]; s != nil && w.phase == storm {
		if c := s.connections[0].client; c.session == s && c.isSilent && c.connection != nil {
			c.speakAgain()
			if c.isServed() {
				c.send(c.randomWrite())
			}
		}
	}
}

func (c *client) speakAgain() {
	if c.isSilent {
		c.isSilent = false
		c.world.set(&c.alarm, c.world.now+time.Millisecond)
		c.wake()
	}
}

// retire takes a silent client out of the run.
func (c *client) retire() {
	c.world.clients = slices.DeleteFunc(c.world.clients, func(other *client) bool { return other == c })
}

func (c *client) closeSession() {
	c.sendSome(c.world.IntN(3))
	c.send(operation{kind: jute.OpCloseSession})
}

func (c *client) floodBriefly() { c.flood(150) }

func (c *client) loseNetwork() {
	w, until := c.world, c.world.outage()
	w.logf("%s is cut off until %v", c.name, until)
	for _, s := range w.servers {
		if s == c.connection.server || w.chance(0.5) {
			w.cut(c.machine, s.machine, until)
			w.cut(s.machine, c.machine, until)
		}
	}
}
