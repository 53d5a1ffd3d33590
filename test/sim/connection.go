package sim

import (
	"errors"
	"math"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// connection is a client's side of one TCP connection, and the record of all that passed on it.
type connection struct {
	client *client
	server *server
	socket *socket
	// session is nil until the handshake has succeeded.
	session               *session
	isResumed, isReadOnly bool
	// wasDrained means that its server closed it in planned work, with no fault about.
	wasDrained bool
	handshake  exchange

	unsent, input   []byte
	sentAt, heardAt instant
	// allowance is how many more bytes it writes before it gets stuck.
	allowance int
	// requests are in the order sent, and the first answered of them have their replies.
	requests []*request
	answered int
	// events have come since the last reply.
	events []change
}

// exchange is when a request or a handshake was sent and answered.
type exchange struct {
	sentAt, repliedAt instant
	// floor is the highest zxid that any client had seen when it was sent.
	floor jute.Zxid
}

// request is one request, and what became of it.
type request struct {
	operation
	exchange
	xid        jute.Xid
	connection *connection
	// reply is nil if none came. events are those that came after the reply before it.
	reply  *zktest.Reply
	events []change

	// The checks fill these in: the position that its txn leads to, or zero, and the reply that the model gives.
	position int
	expected zktest.Reply
	// wasRefused means that its txn says that the session had ended or moved.
	wasRefused bool
}

func newConnection(c *client, to *server) *connection {
	w := c.world
	conn := &connection{client: c, server: to, sentAt: w.now, heardAt: w.now, allowance: math.MaxInt, handshake: exchange{sentAt: w.now, floor: w.highestSeen}}
	conn.socket = c.machine.dial(to.machine, w.scenario.clientWindow, to.acceptClient)
	conn.socket.onReady = c.wake
	return conn
}

func (c *connection) isEstablished() bool { return c.session != nil }

func (c *connection) unanswered() int { return len(c.requests) - c.answered }

func (c *connection) send(r *request, encoded zktest.Request) {
	w := c.client.world
	r.connection, r.sentAt, r.floor = c, w.now, w.highestSeen
	c.requests, c.unsent, c.sentAt = append(c.requests, r), encoded.AppendFrame(c.unsent), w.now
	if w.logs != nil {
		w.logf("%s sends xid %d: %v", c.client.name, r.xid, r.operation)
	}
}

// flush leaves it to receive to notice an error.
func (c *connection) flush() {
	n, _ := c.socket.write(c.unsent[:min(len(c.unsent), c.allowance)])
	c.allowance -= n
	c.unsent = c.unsent[:copy(c.unsent, c.unsent[n:])]
}

// receive handles all that has arrived, unless the client leaves the connection first.
func (c *connection) receive() error {
	w := c.client.world
	for {
		n, err := c.socket.read(w.scratch[:])
		if errors.Is(err, errWouldBlock) {
			return nil
		} else if err != nil {
			return err
		}
		c.input = append(c.input, w.scratch[:n]...)
		for {
			frame, rest, err := jute.NextFrame(c.input, 1<<24)
			if errors.Is(err, jute.ErrIncomplete) {
				break
			}
			// Replies point into their frames, so these bytes are never used again.
			c.input = rest
			c.receiveFrame(frame)
			if c.client.connection != c {
				return nil
			}
		}
		c.heardAt = w.now
	}
}

func (c *connection) receiveFrame(frame []byte) {
	w, d := c.client.world, jute.NewDecoder(frame)
	if !c.isEstablished() {
		var reply jute.ConnectReply
		reply.Decode(&d)
		c.client.onHandshake(&reply)
		return
	}
	var oldest *request
	var kind jute.Op
	if c.unanswered() > 0 {
		oldest = c.requests[c.answered]
		kind = oldest.kind
	}
	reply, err := zktest.DecodeReply(kind, frame)
	if w.logs != nil {
		w.logf("%s gets %v", c.client.name, reply)
	}
	switch {
	case err == nil && reply.IsEvent():
		c.events = append(c.events, c.client.onEvent(reply))
	case oldest == nil || reply.Xid != oldest.xid:
		w.failf("%w: %s got %v, which does not answer its oldest request", errOrder, c.client.name, reply)
	case err != nil:
		w.failf("%w: %s got %v: %w", errWrongReply, c.client.name, reply, err)
	default:
		oldest.reply, oldest.repliedAt, oldest.events, c.events = reply, w.now, c.events, nil
		c.answered++
		c.client.onReply(oldest)
	}
}
