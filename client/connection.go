package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"rookery/internal/clientproto"
	"rookery/jute"
)

const (
	// maxInFlight bounds the requests that await a reply. Further callers wait.
	maxInFlight = 4096
	bufferSize  = 16 << 10
)

// connection is one link to one server. The connection loop reads from it. After
// the handshake another goroutine writes to it, so that replies are still read
// while the server has stopped reading requests.
type connection struct {
	server       string
	session      SessionID
	timeout      time.Duration
	pingInterval time.Duration

	life context.Context // Its end closes the socket.
	drop context.CancelCauseFunc

	socket   *deadlineSocket
	stream   net.Conn // The socket, or TLS over it. After the handshake it is used only through in and out.
	in       *bufio.Reader
	out      *bufio.Writer
	maxReply int // A longer reply drops the connection.
	xid      jute.Xid

	// Replies to auth requests overtake the rest, so they have their own queue.
	inFlight, authsInFlight chan *call
}

// deadlineSocket fails a read once no byte has come for silenceLimit. A long frame that keeps arriving may take longer.
type deadlineSocket struct {
	net.Conn
	silenceLimit time.Duration
}

func (s *deadlineSocket) Read(p []byte) (int, error) {
	if err := s.SetReadDeadline(time.Now().Add(s.silenceLimit)); err != nil {
		return 0, err
	}
	return s.Conn.Read(p)
}

func explainEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return errors.New("the server closed the connection")
	}
	return err
}

// writeRequest buffers a request. A failure shows at the next flush.
func (conn *connection) writeRequest(xid jute.Xid, code jute.Op, payload []byte) {
	_, _ = conn.out.Write(clientproto.AppendRequestHead(conn.out.AvailableBuffer(), xid, code, len(payload)))
	_, _ = conn.out.Write(payload)
}

func (conn *connection) flush() {
	if err := conn.out.Flush(); err != nil {
		conn.drop(err)
	}
}

// nextXid stays positive, since negative xids have fixed meanings.
func (conn *connection) nextXid() jute.Xid {
	conn.xid = conn.xid%math.MaxInt32 + 1
	return conn.xid
}

// serve runs a connection until it ends, fails the calls that it had taken, and returns why.
func (c *Client) serve(conn *connection) error {
	unsent := make(chan []*call)
	go func() { unsent <- conn.write(c.submit) }()
	for conn.life.Err() == nil {
		header, d, err := c.nextReply(conn)
		if err == nil {
			err = c.handleReply(conn, header, &d)
		}
		if err != nil {
			conn.drop(err)
		}
	}
	// The cause is added as text, so that errors.Is does not match it: a call that
	// was sent has an unknown outcome, whatever ended the connection.
	err := fmt.Errorf("%w: %s: %s", ErrConnectionLoss, conn.server, context.Cause(conn.life).Error())
	if ended := c.Err(); ended != nil {
		err = fmt.Errorf("%w: %w", ErrConnectionLoss, ended)
	}
	for _, k := range <-unsent {
		k.abort(err)
	}
	for _, queue := range []chan *call{conn.inFlight, conn.authsInFlight} {
		for len(queue) > 0 {
			(<-queue).abort(err)
		}
	}
	return err
}

// write sends calls and pings until the connection ends. It returns the calls
// that it has taken and not queued.
func (conn *connection) write(submit <-chan []*call) []*call {
	pings := time.NewTicker(conn.pingInterval)
	defer pings.Stop()
	for conn.life.Err() == nil {
		var calls []*call
		select {
		case calls = <-submit:
		default:
			conn.flush()
			select {
			case calls = <-submit:
			case <-pings.C:
				conn.writeRequest(jute.XidPing, jute.OpPing, nil)
			case <-conn.life.Done():
			}
		}
		for i, k := range calls {
			if !conn.send(k) {
				return calls[i:]
			}
		}
	}
	return nil
}

func (conn *connection) send(k *call) bool {
	queue := conn.inFlight
	k.xid = conn.nextXid()
	if k.code == jute.OpAuth {
		k.xid, queue = jute.XidAuth, conn.authsInFlight
	}
	if len(queue) == cap(queue) {
		conn.flush()
	}
	select {
	case queue <- k:
		conn.writeRequest(k.xid, k.code, k.payload)
		return true
	case <-conn.life.Done():
		return false
	}
}

// nextReply reads up to the next reply, and passes on the notifications before it.
func (c *Client) nextReply(conn *connection) (jute.ReplyHeader, jute.Decoder, error) {
	for {
		header, d, err := clientproto.ReadReply(conn.in, conn.maxReply)
		if err != nil {
			return header, d, explainEOF(err)
		}
		c.session.LastZxid = max(c.session.LastZxid, header.Zxid)
		if header.Xid != jute.XidNotification {
			return header, d, nil
		}
		kind, rawPath, err := clientproto.DecodeNotification(&d)
		if err != nil {
			return header, d, err
		}
		change, path := EventType(kind), string(rawPath)
		event := Event{Type: change}
		event.Path, _ = c.chroot.toCaller(path)
		c.post(event, c.watches.fire(change, path))
	}
}

func (c *Client) handleReply(conn *connection, header jute.ReplyHeader, d *jute.Decoder) error {
	c.session.notified = max(c.session.notified, header.Zxid)
	queue := conn.inFlight
	switch header.Xid {
	case jute.XidPing:
		return nil
	case jute.XidAuth:
		queue = conn.authsInFlight
	}
	if len(queue) == 0 {
		return fmt.Errorf("reply %d answers no request", header.Xid)
	}
	k := <-queue
	if k.xid != header.Xid {
		k.abort(ErrConnectionLoss)
		return fmt.Errorf("reply %d came in place of reply %d", header.Xid, k.xid)
	}
	refusal := errorOf(header.Code)
	if refusal == nil && k.onOK != nil {
		k.onOK()
	}
	if k.claim() {
		if err := c.complete(k, d, refusal); err != nil {
			return err
		}
	}
	switch header.Code {
	case jute.AuthFailed, jute.SessionExpired, jute.SessionMoved:
		return refusal // This connection is of no more use. The next handshake shows whether the session is.
	}
	return nil
}

// complete gives a claimed call its reply. Its watch is in the table before the
// next frame is read, which may be the notification.
func (c *Client) complete(k *call, d *jute.Decoder, refusal error) error {
	switch {
	case refusal != nil:
	case k.decode != nil:
		k.decode(d)
	default:
		k.result = readResult(d, k.code, c.chroot)
	}
	if err := d.Err(); err != nil {
		k.finish(fmt.Errorf("%w: %w", ErrConnectionLoss, err))
		return err
	}
	absent := k.code == jute.OpExists && errors.Is(refusal, ErrNoNode)
	if k.watch != nil && (refusal == nil || absent) {
		c.watches.add(k.serverPath(c.chroot), k.watch, absent)
	}
	k.finish(refusal)
	return nil
}
