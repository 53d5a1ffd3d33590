package frontend

import (
	"fmt"
	"iter"

	"rookery/internal/mpsc"
	"rookery/internal/security/auth"
	"rookery/pipeline/message"
	"rookery/reactor"
	"rookery/watch"
)

type phase uint8

const (
	greeting phase = iota // Before the connect request.
	opening               // Before its reply.
	serving
	closing          // After closeSession.
	answeringCommand // After a four-letter word.
)

// wait is the reason why a connection's input is not being taken.
type wait uint8

const (
	notWaiting wait = iota
	// forTurn ends when the rate limits let its next request go.
	forTurn
	// forReplies ends when any of the connection's jobs comes back.
	forReplies
	// forCredit and forRoom end when its place in a shared line comes up.
	forCredit
	forRoom
	// forAdmission ends when its handshake is sent on.
	forAdmission
	// forService ends when the server has a role again.
	forService
	// forLease ends when the server is sure of its leader again.
	forLease
	// forOthers and forWindow end when its place among the heavy connections comes up.
	forOthers
	forWindow
	waits
)

// connection is one client's connection, and a reactor.Receiver. Other stages see only its Conn.
// There may be a million, so its fields are in an order that leaves no gaps.
type connection struct {
	message.Conn
	f      *Frontend
	socket *reactor.Conn

	phase phase
	wait  wait
	// mayHaveMoved is set on a connection that was held while its session could have resumed elsewhere unseen.
	mayHaveMoved bool
	// dismissed means that it is closed as soon as it has nothing in flight.
	dismissed bool
	// sentReadOnlyFlag means that the connect request had that byte, so the reply needs it too.
	sentReadOnlyFlag bool
	// javaPassword means that the handshake carried a password of Java's kind.
	javaPassword bool
	// admitted is false until the client has the identities that the server requires.
	admitted bool
	weight   weight
	// whoBytes is charged for each write: a learner sends who with it, and an auth ACL copies who into its txn.
	whoBytes int32
	// who is never changed in place, since jobs and other connections share it.
	who  []auth.Identity
	sasl *auth.SASL

	watcher watch.Watcher[*connection]
	// promisedWatches is the memory kept for the watches of its reads in flight.
	promisedWatches int
	// restoring is nil unless the input continues a large setWatches.
	restoring *restoration

	// inFlight counts its requests in jobs, the one that is being gathered included.
	inFlight mpsc.Cost
	// largestWrite is the size of the largest write in flight, whose value a read may return.
	largestWrite int32
	// creating is the size of the writes in flight that may add to a list of children.
	creating uint32
	counts   connectionCounts
}

// Open takes a new connection, as a reactor.Handler does.
func (f *Frontend) Open(socket *reactor.Conn) reactor.Receiver {
	c := &connection{f: f, socket: socket, who: f.hosts.identityOf(socket.RemoteAddr().Addr())}
	c.Frontend, c.watcher.Owner, c.counts.established = f.index, c, f.loop.Now()
	if free := len(f.freeSlots); free > 0 {
		c.Slot, f.freeSlots = f.freeSlots[free-1], f.freeSlots[:free-1]
		f.slots[c.Slot] = c
	} else {
		c.Slot, f.slots = int32(len(f.slots)), append(f.slots, c)
	}

	f.waiting[notWaiting]++
	if socket.IsProbe() {
		socket.CloseAfter(reactor.ProbeTime, reactor.ErrNoDescriptor)
	} else {
		socket.CloseAfter(f.options.HandshakeTimeout, errHandshakeTimeout)
	}
	who, err := f.state.Authority.LoginTLS(socket.PeerCertificates(), c.who)
	if err != nil {
		socket.Close(fmt.Errorf("%w: %w", errLoginFailed, err))
	} else {
		c.identify(who)
	}
	return c
}

// find returns the connection that another stage means, or nil if it has closed.
func (f *Frontend) find(conn *message.Conn) *connection {
	if conn.IsClosed.Load() {
		return nil
	}
	return f.slots[conn.Slot]
}

// openConnections yields those that have been neither closed nor told to finish.
func (f *Frontend) openConnections() iter.Seq[*connection] {
	return func(yield func(*connection) bool) {
		for _, c := range f.slots {
			if c != nil && c.socket.IsOpen() && !yield(c) {
				return
			}
		}
	}
}

// Input implements reactor.Receiver.
func (c *connection) Input(received []byte) (consumed int) {
	c.f.batch = batch{began: c.f.loop.Now()}
	switch {
	case c.phase == greeting:
		return c.greet(received)
	case c.phase != serving, c.dismissed:
		c.socket.Hold()
	case c.f.service == nil:
		c.waitForService()
	case c.leaseHolds() && c.mayTakeTurn():
		return c.serve(received)
	}
	return 0
}

// InputWaits implements reactor.Receiver. A client that is behind with its events still pings, and a hung one does not.
func (c *connection) InputWaits() {
	if c.phase == serving {
		c.touch()
	}
}

// touch notes that the session is alive.
func (c *connection) touch() { c.f.state.Touch(&c.Conn) }

// setWait keeps the frontend's counts. A connection that has closed is in none, though it may still come up in a queue.
func (c *connection) setWait(reason wait) {
	if !c.IsClosed.Load() {
		c.f.waiting[c.wait]--
		c.f.waiting[reason]++
	}
	c.wait = reason
}

// keepWaiting stops taking input for a reason of the server's own, which does not count against the session.
func (c *connection) keepWaiting(reason wait) {
	c.setWait(reason)
	c.KeptWaitingSince.Store(int64(max(c.f.loop.Now(), 1)))
	c.socket.Hold()
}

func (c *connection) stopWaiting() {
	c.setWait(notWaiting)
	c.KeptWaitingSince.Store(0)
	c.socket.Resume()
}

// Closed implements reactor.Receiver. The session lives on, and the writes that have been sent on still happen.
func (c *connection) Closed(reason error) {
	f := c.f
	c.IsClosed.Store(true)
	f.waiting[c.wait]--
	c.KeptWaitingSince.Store(0)
	f.slots[c.Slot], f.freeSlots = nil, append(f.freeSlots, c.Slot)
	f.watches.RemoveAll(&c.watcher)
	c.promiseWatches(-c.promisedWatches)
	f.publishWatches()
	if c.Session != 0 && c.inFlight.Items == 0 {
		f.state.Connections.Detach(&c.Conn)
	}
	c.countClose(reason)
	if !isOrdinaryClose(reason) && f.state.Warnings.Closed.Allow(f.loop.Now()) {
		f.state.Logger.Warn("closed a connection", "from", c.socket.RemoteAddr().String(), "session", c.Session, "reason", reason)
	}
}
