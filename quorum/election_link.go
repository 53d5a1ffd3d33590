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
	// maxNonMembers bounds the election links of servers that are not in the membership,
	// such as observers that were added to their own file only.
	maxNonMembers = 256
	// maxQueuedVotes is ample: a vote is a few hundred bytes, and the election repeats a lost one.
	maxQueuedVotes = 16
	redialInterval = 20 * time.Millisecond
	// callBackInterval spaces out the dials to a higher id. Each makes that server drop its link and call back, which
	// could kill the link that it is just setting up.
	callBackInterval = 200 * time.Millisecond
)

type electionLinks struct {
	sync.Mutex
	byID map[membership.ServerID]*electionLink
}

// electionLink keeps the connection to one other server's election port. By ZooKeeper's rule, only a connection dialled
// by the server with the higher id is kept. The lower id dials only to ask to be called back.
type electionLink struct {
	*Peer
	id      membership.ServerID
	votes   chan []byte
	callers chan caller
	// gone is closed when run has returned, as it does once a server that is not a member has disconnected.
	gone chan struct{}

	// The remaining fields belong to run.
	//
	// addr is the address to dial. For a server that is not a member, it comes from that server's greeting.
	addr string
	conn *channel
	// hangUp closes conn, and lost closes when its reader has ended.
	hangUp context.CancelFunc
	lost   chan struct{}
	// dialled is not nil during a dial. redial is not nil while the next dial waits for its interval to pass.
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

// electionLink returns nil for a server that is not a member and has not called.
func (p *Peer) electionLink(id membership.ServerID) *electionLink {
	return p.findElectionLink(id, false)
}

func (p *Peer) findElectionLink(id membership.ServerID, calling bool) *electionLink {
	p.electionLinks.Lock()
	defer p.electionLinks.Unlock()
	if c := p.electionLinks.byID[id]; c != nil {
		return c
	}
	known := p.addressBook.Load()
	if _, isMember := known.find(id); !isMember && (!calling || len(p.electionLinks.byID) >= len(known.members.Members)+maxNonMembers) {
		return nil
	}
	c := &electionLink{
		Peer: p, id: id,
		votes: make(chan []byte, maxQueuedVotes), callers: make(chan caller), gone: make(chan struct{}),
	}
	p.electionLinks.byID[id] = c
	p.routines.Go(c.run)
	return c
}

// greetElectionCaller is the handshake of the election port.
func (p *Peer) greetElectionCaller(conn *channel) (serve func(), err error) {
	greeting, err := wire.ReadGreeting(conn.in)
	if err != nil {
		return nil, err
	}
	if greeting.ID == p.options.ID {
		return nil, errors.New("it has the same id as this server")
	}
	return func() {
		if taken := p.passCall(greeting.ID, caller{conn, greeting.ElectionAddr}); !taken {
			conn.close()
		}
	}, p.checkLogin(conn)
}

// passCall gives an accepted connection to the electionLink of its server, and reports whether there is one.
func (p *Peer) passCall(id membership.ServerID, call caller) bool {
	c := p.findElectionLink(id, true)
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

// send drops the vote if the queue is full.
func (c *electionLink) send(vote []byte) {
	select {
	case c.votes <- vote:
	default:
	}
}

func (c *electionLink) run() {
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
		if _, isMember := c.addressBook.Load().find(c.id); !isMember && c.conn == nil && c.dialled == nil && c.redial == nil {
			return
		}
	}
}

func (c *electionLink) end() {
	c.disconnect()
	if c.dialled != nil {
		(<-c.dialled).discard()
	}
	c.inbox.Push(func(n *zab.Node) { n.PeerLost(c.id) })
	c.electionLinks.Lock()
	defer c.electionLinks.Unlock()
	delete(c.electionLinks.byID, c.id)
	close(c.gone)
}

// write drops the vote if there is no connection. The state machine sends its newest vote when one comes up.
func (c *electionLink) write(vote []byte) {
	if c.conn == nil {
		c.dial()
		return
	}
	_ = c.conn.socket.SetWriteDeadline(time.Now().Add(c.options.ConnectTimeout))
	if _, err := c.conn.out.Write(vote); err != nil {
		c.hangUp()
	}
}

func (c *electionLink) answer(call caller) {
	if c.id > c.options.ID {
		c.connect(call.conn)
		return
	}
	c.tellOfRecovery(call.conn)
	call.conn.close()
	c.addr = call.addr
	// The other server asks to be called back, so it has no connection and ours is dead. A dial that is under way may
	// be to its old address.
	c.disconnect()
	c.lastDial = time.Time{}
	if pending := c.dialled; pending != nil {
		c.dialled = nil
		c.routines.Go(func() { (<-pending).discard() })
	}
	c.redial = nil
	c.dial()
}

func (c *electionLink) dial() {
	if c.conn != nil || c.dialled != nil || c.redial != nil {
		return
	}
	interval := redialInterval
	if c.id > c.options.ID && !c.down {
		interval = callBackInterval
	}
	if wait := interval - time.Since(c.lastDial); wait > 0 {
		c.redial = time.After(wait)
		return
	}
	if member, found := c.addressBook.Load().find(c.id); found {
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

func (c *electionLink) finishDial(result dialResult) {
	if c.conn != nil {
		// The other server has called meanwhile. A greeting now would make it drop that connection.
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
			c.warnLimited("cannot reach an election port", "peer", int64(c.id), "reason", err.Error())
		}
		c.down = true
		c.inbox.Push(func(n *zab.Node) { n.PeerDown(c.id) })
	case c.id > c.options.ID:
		c.down = false
		c.routines.Go(func() { c.awaitCallBack(result.conn) })
	default:
		c.connect(result.conn)
	}
}

func (c *electionLink) greet(conn *channel) error {
	defer conn.closeWith(c.ctx)()
	_ = conn.socket.SetDeadline(time.Now().Add(c.options.ConnectTimeout))
	if _, err := conn.out.Write(wire.Greeting{ID: c.options.ID, ElectionAddr: c.addressBook.Load().self.ElectionAddr}.Encode()); err != nil {
		return err
	}
	if err := c.logIn(conn, c.addr); err != nil {
		return err
	}
	return conn.socket.SetDeadline(time.Time{})
}

func (c *electionLink) connect(conn *channel) {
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
func (c *electionLink) disconnect() {
	if c.conn != nil {
		c.hangUp()
		<-c.lost
		c.conn, c.lost = nil, nil
	}
}

// read passes on one vote at a time, so this link never has more than one in the inbox.
func (c *electionLink) read(ctx context.Context, conn *channel) {
	handled := make(chan struct{}, 1)
	for {
		said, err := wire.ReadNotification(conn.in)
		if err != nil {
			// In TLS 1.3, the refusal of this server's certificate comes after the handshake.
			if alert, is := errors.AsType[*net.OpError](err); errors.Is(err, wire.ErrMalformed) || (is && alert.Op == "remote error") {
				c.warnLimited("closed an election link", "peer", int64(c.id), "reason", err.Error())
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
