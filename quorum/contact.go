package quorum

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"rookery/internal/model/membership"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

const (
	// maxStrangers bounds the election links of servers that are not in the membership,
	// such as observers that were added to their own file only.
	maxStrangers = 256
	// maxQueuedVotes is ample: a vote is a few hundred bytes, and the election repeats a lost one.
	maxQueuedVotes = 16
	redialInterval = 20 * time.Millisecond
	// A dial from the lower id kills the link that the higher id may just be setting up.
	knockInterval = 200 * time.Millisecond
)

type contacts struct {
	sync.Mutex
	byID map[membership.ServerID]*contact
}

// contact keeps the election link to one server. Only a connection dialled by the
// higher id lives: the lower one dials just to be called back.
type contact struct {
	*Peer
	id      membership.ServerID
	votes   chan []byte
	callers chan caller
	// gone closes when a stranger's contact has ended.
	gone chan struct{}

	// The rest belongs to run.
	// addr is where a stranger says that it is.
	addr string
	conn *channel
	// hangUp closes conn, and lost closes when its reader has ended.
	hangUp context.CancelFunc
	lost   chan struct{}
	// dialled is not nil during a dial, and redial while one waits for its turn.
	dialled  chan dialResult
	redial   <-chan time.Time
	lastDial time.Time
	down     bool
}

// caller is an accepted connection whose greeting has been read.
type caller struct {
	conn *channel
	addr string
}

type dialResult struct {
	conn *channel
	err  error
}

func (r dialResult) discard() {
	if r.conn != nil {
		r.conn.close()
	}
}

// contact returns nil for a stranger that has not called.
func (p *Peer) contact(id membership.ServerID) *contact { return p.findContact(id, false) }

func (p *Peer) findContact(id membership.ServerID, calling bool) *contact {
	p.contacts.Lock()
	defer p.contacts.Unlock()
	if c := p.contacts.byID[id]; c != nil {
		return c
	}
	known := p.directory.Load()
	if _, isMember := known.find(id); !isMember && (!calling || len(p.contacts.byID) >= len(known.members.Members)+maxStrangers) {
		return nil
	}
	c := &contact{
		Peer: p, id: id,
		votes: make(chan []byte, maxQueuedVotes), callers: make(chan caller), gone: make(chan struct{}),
	}
	p.contacts.byID[id] = c
	p.routines.Go(c.run)
	return c
}

// greetContact introduces a caller on the election port to the contact that it names.
func (p *Peer) greetContact(conn *channel) (serve func(), err error) {
	greeting, err := wire.ReadGreeting(conn.in)
	if err != nil {
		return nil, err
	}
	if greeting.ID == p.options.ID {
		return nil, errors.New("it has the same id as this server")
	}
	return func() {
		if !p.handOver(greeting.ID, caller{conn, greeting.ElectionAddr}) {
			conn.close()
		}
	}, p.checkLogin(conn)
}

func (p *Peer) handOver(id membership.ServerID, call caller) bool {
	c := p.findContact(id, true)
	if c == nil {
		return false
	}
	select {
	case c.callers <- call:
		return true
	case <-c.gone:
		return false
	}
}

func (c *contact) send(vote []byte) {
	select {
	case c.votes <- vote:
	default:
	}
}

func (c *contact) run() {
	defer c.end()
	for {
		select {
		case vote := <-c.votes:
			c.write(vote)
		case call := <-c.callers:
			c.answer(call)
		case <-c.lost:
			c.disconnect()
			c.inbox.Push(func(n *zab.Node) { n.PeerLost(c.id) })
		case <-c.redial:
			c.redial = nil
			c.dial()
		case result := <-c.dialled:
			c.dialled = nil
			c.finishDial(result)
		case <-c.ctx.Done():
			return
		}
		if _, isMember := c.directory.Load().find(c.id); !isMember && c.conn == nil && c.dialled == nil && c.redial == nil {
			return
		}
	}
}

func (c *contact) end() {
	c.disconnect()
	if c.dialled != nil {
		(<-c.dialled).discard()
	}
	c.inbox.Push(func(n *zab.Node) { n.PeerLost(c.id) })
	c.contacts.Lock()
	defer c.contacts.Unlock()
	delete(c.contacts.byID, c.id)
	close(c.gone)
}

// write drops a vote that has no link. The state machine sends its newest when one comes up.
func (c *contact) write(vote []byte) {
	if c.conn == nil {
		c.dial()
		return
	}
	_ = c.conn.socket.SetWriteDeadline(time.Now().Add(c.options.ConnectTimeout))
	if _, err := c.conn.out.Write(vote); err != nil {
		c.hangUp()
	}
}

func (c *contact) answer(call caller) {
	if c.id > c.options.ID {
		c.connect(call.conn)
		return
	}
	call.conn.close()
	c.addr = call.addr
	// It has no link, so ours is dead, and a dial under way may be to its old address.
	c.disconnect()
	c.lastDial = time.Time{}
	if pending := c.dialled; pending != nil {
		c.dialled = nil
		c.routines.Go(func() { (<-pending).discard() })
	}
	c.redial = nil
	c.dial()
}

func (c *contact) dial() {
	if c.conn != nil || c.dialled != nil || c.redial != nil {
		return
	}
	interval := redialInterval
	if c.id > c.options.ID && !c.down {
		interval = knockInterval
	}
	if wait := interval - time.Since(c.lastDial); wait > 0 {
		c.redial = time.After(wait)
		return
	}
	if member, found := c.directory.Load().find(c.id); found {
		c.addr = member.ElectionAddr
	}
	addr, dialled := c.addr, make(chan dialResult, 1)
	c.lastDial, c.dialled = time.Now(), dialled
	c.routines.Go(func() {
		conn, err := c.dialElection(addr)
		dialled <- dialResult{conn, err}
	})
}

func (p *Peer) dialElection(addr string) (*channel, error) {
	ctx, cancel := context.WithTimeout(p.ctx, p.options.ConnectTimeout)
	defer cancel()
	socket, err := p.dialer.DialContext(ctx, p.options.Network, addr)
	if err != nil {
		return nil, err
	}
	conn := newChannel(socket)
	if err := p.secureDialled(ctx, conn, addr); err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

func (c *contact) finishDial(result dialResult) {
	if c.conn != nil {
		// It has called meanwhile. A greeting now would make it drop that link.
		result.discard()
		return
	}
	err := result.err
	if err == nil {
		err = c.greet(result.conn)
	}
	switch {
	case err != nil:
		result.discard()
		if !c.down && c.ctx.Err() == nil {
			c.complain("cannot reach an election port", "peer", int64(c.id), "reason", err.Error())
		}
		c.down = true
		c.inbox.Push(func(n *zab.Node) { n.PeerDown(c.id) })
	case c.id > c.options.ID:
		c.down = false
		c.routines.Go(func() { result.conn.part(c.ctx, c.options.ConnectTimeout) })
	default:
		c.connect(result.conn)
	}
}

func (c *contact) greet(conn *channel) error {
	defer conn.closeWith(c.ctx)()
	_ = conn.socket.SetDeadline(time.Now().Add(c.options.ConnectTimeout))
	if _, err := conn.out.Write(wire.Greeting{ID: c.options.ID, ElectionAddr: c.directory.Load().self.ElectionAddr}.Encode()); err != nil {
		return err
	}
	if err := c.logIn(conn, c.addr); err != nil {
		return err
	}
	return conn.socket.SetDeadline(time.Time{})
}

func (c *contact) connect(conn *channel) {
	c.disconnect()
	ctx, hangUp := context.WithCancel(c.ctx)
	lost := make(chan struct{})
	c.conn, c.hangUp, c.lost, c.down = conn, hangUp, lost, false
	c.keepUntil(ctx, conn)
	c.inbox.Push(func(n *zab.Node) { n.PeerUp(c.id) })
	c.routines.Go(func() {
		defer close(lost)
		c.read(ctx, conn)
	})
}

// disconnect waits for the reader, so that votes from two links cannot swap places.
func (c *contact) disconnect() {
	if c.conn != nil {
		c.hangUp()
		<-c.lost
		c.conn, c.lost = nil, nil
	}
}

// read passes on one vote at a time, which is this link's bound on the inbox.
func (c *contact) read(ctx context.Context, conn *channel) {
	handled := make(chan struct{}, 1)
	for {
		said, err := wire.ReadNotification(conn.in)
		if err != nil {
			// In TLS 1.3, the refusal of this server's certificate comes after the handshake.
			if alert, is := errors.AsType[*net.OpError](err); errors.Is(err, wire.ErrMalformed) || (is && alert.Op == "remote error") {
				c.complain("closed an election link", "peer", int64(c.id), "reason", err.Error())
			}
			return
		}
		c.inbox.Push(func(n *zab.Node) {
			n.Notify(c.id, said)
			handled <- struct{}{}
		})
		select {
		case <-handled:
		case <-ctx.Done():
			return
		}
	}
}
