package pipeline

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/internal/mpsc"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/reactor"
	"rookery/watch"
)

var errNoHeader = errors.New("a request is shorter than its header")

type phase uint8

const (
	greeting phase = iota // Before the connect request.
	opening               // Before its reply.
	serving
	leaving // After closeSession, or a four-letter word.
)

// wait is the reason why a client's input is held.
type wait uint8

const (
	notWaiting wait = iota
	// forReplies ends when any of the client's jobs finishes.
	forReplies
	forCredit
	// forRoom puts off a large reply while too much output is unsent.
	forRoom
	forTerm
	// forTurn ends as soon as the loop has served the others.
	forTurn
)

// client is one connection. It is a reactor.Receiver, and belongs to its shard's loop.
type client struct {
	// These are fixed before any other stage sees the client.
	shard         *shard
	conn          *reactor.Conn
	session       jute.SessionID
	timeoutMillis int32

	// Other stages read these. local is true while the session is known to this server alone.
	heard, superseded, gone, local atomic.Bool
	keptWaitingSince               atomic.Int64

	term *term
	// inherited is true once the connection has been held through an election.
	inherited   bool
	phase       phase
	wait        wait
	hasReadOnly bool
	// oldPassword means that the handshake carried a password of Java's kind, either way.
	oldPassword bool
	// admitted is false until the client has the identities that the server requires.
	admitted bool
	// who is never changed in place, since jobs share it.
	who []auth.Identity
	// whoBytes is charged for each write: a learner sends who with it, and an auth ACL copies who into its txn.
	whoBytes int
	sasl     *auth.SASL
	watcher  watch.Watcher[*client]
	// promisedWatches is the memory kept for the watches of its reads in flight.
	promisedWatches int
	// restoring is nil unless the input continues a large setWatches.
	restoring *restoration

	// job gathers this turn's requests for the later stages. inFlight includes it.
	job      *job
	inFlight mpsc.Cost
	// largestWrite is that of the writes in flight, any of which a read may return.
	largestWrite int
	// creating is the size of the writes in flight that may add to a list of children.
	creating int
	// spent is the time that its rarer requests have taken since it last gave way.
	spent  time.Duration
	counts clientCounts
}

// Input implements reactor.Receiver.
func (c *client) Input(received []byte) int {
	switch c.phase {
	case greeting:
		if c.conn.IsProbe() && len(received) >= lengthSize && c.shard.p.monitor.WordLength(received) == 0 {
			c.conn.Close(reactor.ErrNoDescriptor)
			return 0
		}
		return c.greet(received)
	case serving:
		return c.serve(received)
	}
	c.conn.Hold()
	return 0
}

// InputDone implements reactor.Receiver.
func (c *client) InputDone() {}

// InputWaits implements reactor.Receiver. A client that is behind with its events still pings, and a hung one does not.
func (c *client) InputWaits() {
	if c.phase == serving {
		c.touch()
	}
}

// serve answers or passes on whole requests, until the input ends or something must wait.
func (c *client) serve(received []byte) int {
	s, p := c.shard, c.shard.p
	began := monotonicNow()
	s.lockTree()
	out := c.conn.Buffer()
	limit := len(out) + c.conn.Room()
	rest := received
	s.ahead.warm, s.watchMemory.known = 0, false
	s.tight = s.loop.IsTight() || c.term.roomLine.short.Load()
	s.keepTogether = c.inFlight.Items == 0 && !c.inherited && c.term.mode != figures.ReadOnly && isMixedBurst(received)
	var taken, answered int64
	var fault error
	var last []byte
	for len(out) < limit && c.phase == serving && c.conn.IsOpen() {
		if r := c.restoring; r != nil {
			out, rest, fault = c.restore(r, out, rest, limit)
			if !r.done {
				break
			}
			c.restoring, last = nil, r.header.Append(nil)
			taken++
			answered++
			continue
		}
		frame, after, err := jute.NextFrame(rest, p.config.MaxBuffer)
		if err != nil {
			rest, err = c.beginRestoration(rest, err)
			if err == nil {
				continue
			}
			if !errors.Is(err, jute.ErrIncomplete) {
				fault = err
			}
			break
		}
		if c.inFlight.Items == 0 && len(after) > 0 && !s.keepTogether {
			s.ahead.requests(p.tree, rest, nodeReads, nodeWrites)
		}
		before := len(out)
		out, fault = c.dispatch(out, frame)
		if fault != nil || c.wait != notWaiting {
			break
		}
		rest, taken, last = after, taken+1, frame
		if len(out) > before {
			answered++
		}
	}
	c.countSent(answered, len(out)-len(c.conn.Buffer()))
	c.conn.Queue(out)
	if fault != nil {
		c.conn.Finish(fault)
	}
	s.unlockTree()

	c.submit(began)
	if len(rest) < len(received) || c.wait != notWaiting {
		c.touch()
	}
	c.countTurn(taken, len(received)-len(rest), last)
	if answered > 0 {
		c.countAnswered(&s.counts.Reads, answered, began)
	}
	return len(received) - len(rest)
}

// dispatch appends the reply to one request, adds it to the job, or sets c.wait
// and leaves it. An error ends the connection once out has been sent.
func (c *client) dispatch(out, frame []byte) ([]byte, error) {
	d := jute.NewDecoder(frame)
	var r request
	r.Decode(&d)
	if d.Err() != nil {
		return out, errNoHeader
	}
	r.body = d.Rest()
	idle := c.inFlight.Items == 0
	switch {
	case r.Op == jute.OpAuth, r.Op == jute.OpSASL, !c.admitted:
		return c.authenticate(out, r)
	case isNodeRead(r.Op):
		return c.read(out, r, frame), nil
	case isWrite(r.Op) && wellFormedWrite(r.Op, r.body), r.Op == jute.OpSync && wellFormedSync(r.body):
		return c.passOn(out, r, frame)
	case !idle:
		c.keepWaiting(forReplies)
	case c.spent > longTurn:
		c.giveWay()
	default:
		began := monotonicNow()
		extended, err := c.appendOther(out, r)
		c.spent += monotonicNow() - began
		// The size of these replies is known only once they are built. Only setWatches both changes something and has a large one.
		if c.shard.tight && !isSetWatches(r.Op) && !c.awaitRoom(len(extended)-len(out)) {
			return out, nil
		}
		return extended, err
	}
	return out, nil
}

// giveWay ends the turn, and so frees the tree's lock. A few bytes can ask for a walk of the whole tree.
func (c *client) giveWay() {
	c.spent = 0
	c.keepWaiting(forTurn)
	c.shard.loop.Post(func() {
		if c.wait == forTurn {
			c.stopWaiting()
		}
	})
}

// passOn is dispatch for a request that goes to the leader.
func (c *client) passOn(out []byte, r request, frame []byte) ([]byte, error) {
	if c.local.Load() {
		if out, handled, err := c.interceptLocal(out, r); handled {
			return out, err
		}
	}
	// A client that has asked to close its session never resumes it, so that request cannot be stale.
	if c.inherited && r.Op != jute.OpCloseSession {
		return out, errOwnerUnknown
	}
	if c.enqueue(frame, c.whoBytes) {
		c.largestWrite = max(c.largestWrite, len(frame))
		switch {
		case r.Op == jute.OpCloseSession:
			c.phase = leaving
		case r.Op == jute.OpMulti, txn.IsCreate(r.Op):
			c.job.creating += len(frame)
			c.creating += len(frame)
		}
	}
	return out, nil
}

func wellFormedSync(body []byte) bool {
	d := jute.NewDecoder(body)
	d.Buffer()
	return d.Err() == nil
}

// enqueue adds a request to the job, or holds the connection and returns false. extra is the memory that it will take beside its frame.
func (c *client) enqueue(frame []byte, extra int) bool {
	switch {
	case c.inFlight.Items >= int64(c.shard.p.config.Limits.MaxRequestsInFlight) || c.inFlight.Bytes >= connBytesInFlight:
		c.shard.counts.throttled++
		c.keepWaiting(forReplies)
		return false
	case c.job == nil && !c.awaitCredit():
		return false
	case c.job == nil:
		c.job = newJob(c)
	}
	c.inFlight.Items++
	c.inFlight.Bytes += c.job.add(frame, extra)
	return true
}

func (c *client) submit(now time.Duration) {
	if j := c.job; j != nil {
		j.began, c.job = now, nil
		c.term.credits.Reserve(j.cost)
		c.term.inbox.Leave(intake{job: j})
		c.shard.submitted = true
		c.shard.loop.Wake()
	}
}

// submitSessionRequest sends on a createSession or a resume, in a job of its own.
func (c *client) submitSessionRequest(op jute.Op) {
	now := monotonicNow()
	c.submit(now)
	c.job = newJob(c)
	c.inFlight.Items++
	c.inFlight.Bytes += c.job.add(jute.AppendInt32(jute.RequestHeader{Op: op}.Append(nil), c.timeoutMillis), 0)
	c.submit(now)
}

func (c *client) finished(j *job) {
	if j.dropped {
		c.conn.Finish(errNotServing)
	}
	c.term.returnCredits(j.cost)
	c.countAnswered(&c.shard.counts.Updates, j.cost.Items, j.began)
	c.inFlight.Items -= j.cost.Items
	c.inFlight.Bytes -= j.cost.Bytes
	c.creating -= j.creating
	if !c.gone.Load() {
		c.promiseWatches(-j.promisedWatches)
	}
	if c.inFlight.Items == 0 {
		c.largestWrite = 0
		if c.gone.Load() {
			c.term.detach(c)
		}
	}
	if c.wait == forReplies {
		c.stopWaiting()
	}
}

func (c *client) keepWaiting(reason wait) {
	c.wait = reason
	c.keptWaitingSince.Store(int64(monotonicNow()))
	c.conn.Hold()
}

func (c *client) stopWaiting() {
	c.wait = notWaiting
	c.keptWaitingSince.Store(0)
	c.conn.Resume()
}

// resumeNow is stopWaiting, and serves the input that has waited before it returns.
func (c *client) resumeNow() {
	c.stopWaiting()
	c.conn.OfferNow()
}

// Closed implements reactor.Receiver. The session lives on, and writes already passed on still happen.
func (c *client) Closed(reason error) {
	s := c.shard
	c.gone.Store(true)
	c.countClose(reason)
	c.keptWaitingSince.Store(0)
	s.watches.RemoveAll(&c.watcher)
	c.promiseWatches(-c.promisedWatches) // Jobs never finish if their term ends.
	s.publish()
	if c.oldPassword {
		s.p.oldPasswords.Add(-1)
	}
	if c.term != nil && c.inFlight.Items == 0 {
		c.term.detach(c)
	}
	if !isOrdinaryClose(reason) {
		s.p.warnings.closed.Do(func() {
			s.p.logger.Warn("closed a connection", "from", c.conn.RemoteAddr().String(), "session", c.session, "reason", reason)
		})
	}
}

func isOrdinaryClose(reason error) bool {
	for _, ordinary := range []error{
		io.EOF, net.ErrClosed, syscall.ECONNRESET, syscall.EPIPE, reactor.ErrNoDescriptor,
		errAnswered, errNotServing, errResumed, errSessionEnded, errSessionMoved, errOwnerUnknown, errEventsUnknown,
	} {
		if errors.Is(reason, ordinary) {
			return true
		}
	}
	return false
}
