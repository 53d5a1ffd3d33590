package sim

import (
	"bytes"
	"errors"
	"time"

	"rookery/internal/model/membership"
	"rookery/jute"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

const (
	electionWindow = 64 << 10
	connectTimeout = 3 * tick
	redialInterval = 20 * time.Millisecond
	// A dial from the lower id ends the link that the higher id may just be setting up.
	callBackInterval = 200 * time.Millisecond
)

// contact keeps the election link to one server. As in ZooKeeper, only a connection
// that the higher id has dialled lives. The lower id dials just to be called back.
type contact struct {
	peer *peer
	id   membership.ServerID
	// At most one of these is set.
	conn, dialling *socket
	input          []byte
	// The next dial comes no earlier than nextDial. alarm starts it, or gives up on it.
	nextDial instant
	alarm    timer
}

func (p *peer) contact(id membership.ServerID) *contact {
	c := p.contacts[id]
	if c == nil {
		c = &contact{peer: p, id: id}
		c.alarm.fire = c.onAlarm
		p.contacts[id] = c
	}
	return c
}

// send drops a vote that has no link. The Node sends its newest when one comes up.
func (c *contact) send(vote []byte) {
	if c.conn == nil {
		c.peer.world.setNoLater(&c.alarm, c.nextDial)
	} else if n, _ := c.conn.write(vote); n < len(vote) {
		c.lose()
	}
}

func (c *contact) onAlarm() {
	switch p := c.peer; {
	case p.dead, p.isStopped, c.conn != nil:
	case c.dialling != nil:
		c.failDial()
	default:
		c.dial()
	}
}

func (c *contact) dial() {
	p, w := c.peer, c.peer.world
	to := w.server(c.id)
	c.dialling = p.server.machine.dial(to.machine, electionWindow, func(arrival *socket) bool {
		far := to.listener()
		if far != nil {
			far.contact(p.server.id).answer(arrival)
		}
		return far != nil
	})
	c.dialling.onReady = c.onDialled
	c.nextDial = w.now + connectTimeout
	w.set(&c.alarm, c.nextDial)
}

func (c *contact) onDialled() {
	switch s := c.dialling; {
	case !s.isConnected():
		c.failDial()
	case c.id > c.peer.server.id:
		c.disconnect()
		c.nextDial = c.peer.world.now + callBackInterval
	default:
		c.dialling = nil
		c.connect(s)
	}
}

func (c *contact) failDial() {
	c.disconnect()
	c.peer.Post(func(n *zab.Node) { n.PeerDown(c.id) })
}

func (c *contact) answer(arrival *socket) {
	if c.id > c.peer.server.id {
		c.connect(arrival)
		return
	}
	arrival.close()
	c.disconnect()
	c.dial()
}

func (c *contact) connect(s *socket) {
	c.disconnect()
	c.conn, s.onReady = s, c.receive
	c.peer.Post(func(n *zab.Node) { n.PeerUp(c.id) })
}

func (c *contact) disconnect() {
	w := c.peer.world
	for _, s := range []*socket{c.conn, c.dialling} {
		if s != nil {
			s.close()
		}
	}
	w.cancel(&c.alarm)
	c.conn, c.dialling, c.input, c.nextDial = nil, nil, nil, w.now+redialInterval
}

func (c *contact) lose() {
	c.disconnect()
	c.peer.Post(func(n *zab.Node) { n.PeerLost(c.id) })
}

func (c *contact) receive() {
	w := c.peer.world
	for {
		n, err := c.conn.read(w.scratch[:])
		if err != nil {
			if !errors.Is(err, errWouldBlock) {
				c.lose()
			}
			return
		}
		c.input = append(c.input, w.scratch[:n]...)
		c.deliverVotes()
	}
}

func (c *contact) deliverVotes() {
	for {
		_, rest, err := jute.NextFrame(c.input, electionWindow)
		if err != nil {
			return
		}
		vote, err := wire.ReadNotification(bytes.NewReader(c.input))
		if err != nil {
			c.peer.world.failf("%w: %w", errDiverged, err)
			return
		}
		c.input = rest
		c.peer.Post(func(n *zab.Node) { n.Notify(c.id, vote) })
	}
}
