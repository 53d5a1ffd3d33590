// Package zktest is a raw ZooKeeper client for tests.
//
// It hides nothing: it sends no ping, never reconnects,
// and hands over replies and notifications in the order they came. It is strict:
// a reply out of order, cut short or with bytes to spare is an ErrProtocol.
//
// Conn returns errors, for tests that expect connections to break. Client wraps
// a Conn and fails the test instead.
package zktest

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"rookery/jute"
)

// Patience bounds every wait. It is long so that only a hang reaches it.
const Patience = 60 * time.Second

const maxReplySize = 64 << 20

// These errors come from what the server answered, and not from the network.
var (
	ErrSessionExpired = errors.New("the server refused the session as expired")
	ErrProtocol       = errors.New("the server broke the protocol")
)

// Options say which session to ask for. The zero value asks for a new one.
type Options struct {
	// Timeout is the session timeout to ask for; the default is Patience.
	Timeout time.Duration
	// Session and Password resume a session.
	Session      jute.SessionID
	Password     []byte
	LastZxidSeen jute.Zxid
	// OmitReadOnly leaves out the last byte, as old clients do.
	OmitReadOnly, ReadOnly bool
	// Wait bounds each network operation; the default is Patience.
	Wait time.Duration
	// TLS, if set, secures the connection.
	TLS *tls.Config
}

// Conn is one connection. One goroutine may Send while another receives.
type Conn struct {
	// Conn is the socket, for tests that write bytes of their own.
	net.Conn
	// ConnectReply is what the server granted.
	jute.ConnectReply
	// LastZxid is the highest zxid in any reply so far. It belongs to the receiver.
	LastZxid jute.Zxid
	// Wait bounds each network operation.
	Wait time.Duration

	tls    *tls.Config
	in     *bufio.Reader
	events []Reply // Passed over by Do.

	mu      sync.Mutex
	lastXid jute.Xid
	pending []jute.RequestHeader
}

// Dial connects and completes the handshake.
func Dial(addr string, o Options) (*Conn, error) {
	c, err := Open(addr, o)
	if err != nil {
		return nil, err
	}
	if err := c.AwaitSession(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Open connects and sends the connect request, so that requests can be sent
// right behind it. Call AwaitSession before Receive.
func Open(addr string, o Options) (*Conn, error) {
	wait := cmp.Or(o.Wait, Patience)
	socket, err := net.DialTimeout("tcp", addr, wait)
	if err != nil {
		return nil, err
	}
	if o.TLS != nil {
		socket = tls.Client(socket, o.TLS)
	}
	request := jute.ConnectRequest{
		LastZxidSeen:  o.LastZxidSeen,
		TimeoutMillis: int32(cmp.Or(o.Timeout, Patience).Milliseconds()),
		Session:       o.Session,
		Password:      o.Password,
		HasReadOnly:   !o.OmitReadOnly,
		ReadOnly:      o.ReadOnly,
	}
	if o.Password == nil {
		request.Password = make([]byte, 16)
	}
	c := &Conn{Conn: socket, LastZxid: o.LastZxidSeen, Wait: wait, tls: o.TLS, in: bufio.NewReaderSize(socket, 16<<10)}
	frame, start := jute.BeginFrame(nil)
	// The first write runs a TLS handshake, which also reads.
	if err := cmp.Or(c.SetReadDeadline(time.Now().Add(wait)), c.write(jute.EndFrame(request.Append(frame), start))); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// AwaitSession reads the connect reply.
func (c *Conn) AwaitSession() error {
	frame, err := c.readFrame()
	if err != nil {
		return err
	}
	d := jute.NewDecoder(frame)
	c.Decode(&d)
	if d.Err() != nil || len(d.Rest()) > 0 {
		return fmt.Errorf("%w: connect reply %x", ErrProtocol, frame)
	}
	if c.TimeoutMillis == 0 {
		return ErrSessionExpired
	}
	return nil
}

// Resume returns the Options that resume c's session.
func (c *Conn) Resume() Options {
	return Options{
		Timeout:      time.Duration(c.TimeoutMillis) * time.Millisecond,
		Session:      c.Session,
		Password:     c.Password,
		LastZxidSeen: c.LastZxid,
		Wait:         c.Wait,
		TLS:          c.tls,
	}
}

// Send sends the requests in one write and does not wait for their replies.
func (c *Conn) Send(requests ...Request) error {
	var out []byte
	c.mu.Lock()
	for _, r := range requests {
		if r.Xid == 0 {
			c.lastXid++
			r.Xid = c.lastXid
		}
		c.pending = append(c.pending, jute.RequestHeader{Xid: r.Xid, Op: r.Op})
		out = r.AppendFrame(out)
	}
	c.mu.Unlock()
	return c.write(out)
}

func (c *Conn) write(b []byte) error {
	if err := c.SetWriteDeadline(time.Now().Add(c.Wait)); err != nil {
		return err
	}
	_, err := c.Write(b)
	return err
}

func (c *Conn) readFrame() ([]byte, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.Wait)); err != nil {
		return nil, err
	}
	var prefix [4]byte
	if _, err := io.ReadFull(c.in, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxReplySize {
		return nil, fmt.Errorf("%w: frame of %d bytes", ErrProtocol, size)
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c.in, frame)
	return frame, err
}

// Receive returns the next reply or notification.
func (c *Conn) Receive() (Reply, error) {
	var r Reply
	frame, err := c.readFrame()
	if err != nil {
		return r, err
	}
	if err := c.decode(&r, frame); err != nil {
		return r, fmt.Errorf("%w: %w: %v, frame %.200x", ErrProtocol, err, r, frame)
	}
	if !r.IsEvent() {
		c.LastZxid = max(c.LastZxid, r.Zxid)
	}
	return r, nil
}

func (c *Conn) decode(r *Reply, frame []byte) (err error) {
	d := jute.NewDecoder(frame)
	r.Decode(&d)
	if r.IsEvent() {
		err = r.decodeEvent(&d)
	} else {
		r.Op, err = c.answered(r.ReplyHeader)
		if err != nil {
			return err
		}
		if r.Code != jute.OK {
			return d.Err() // Clients ignore what follows an error, and Java sends a SASL token there.
		}
		err = r.decodeBody(&d)
	}
	if err == nil && len(d.Rest()) > 0 {
		err = fmt.Errorf("%d bytes to spare", len(d.Rest()))
	}
	return cmp.Or(err, d.Err())
}

// answered takes the request that h answers off the pending list.
func (c *Conn) answered(h jute.ReplyHeader) (jute.Op, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.pending, func(p jute.RequestHeader) bool { return p.Xid == h.Xid })
	if i < 0 {
		return 0, errors.New("no request has this xid")
	}
	op := c.pending[i].Op
	switch {
	case i == 0:
		c.pending = c.pending[1:]
	case op == jute.OpAuth || op == jute.OpSASL || op == jute.OpPing || h.Code == jute.Unimplemented || h.Code == jute.AuthRequired:
		// A server may answer these on arrival.
		c.pending = slices.Delete(c.pending, i, i+1)
	default:
		return op, fmt.Errorf("it overtook xid %d", c.pending[0].Xid)
	}
	return op, nil
}

// Reply returns the next reply, and keeps the notifications before it for TakeEvents.
func (c *Conn) Reply() (Reply, error) {
	for {
		r, err := c.Receive()
		if err != nil || !r.IsEvent() {
			return r, err
		}
		c.events = append(c.events, r)
	}
}

// Do sends one request and returns its reply. No other request may be pending.
func (c *Conn) Do(request Request) (Reply, error) {
	if err := c.Send(request); err != nil {
		return Reply{}, err
	}
	return c.Reply()
}

// DoAll pipelines any number of requests and returns their replies, or as many
// as came before an error.
func (c *Conn) DoAll(requests ...Request) ([]Reply, error) {
	// Sending runs alongside, since a server stops reading from a client that does not read.
	sent := make(chan error, 1)
	go func() { sent <- c.Send(requests...) }()
	replies := make([]Reply, 0, len(requests))
	for range requests {
		r, err := c.Reply()
		if err != nil {
			return replies, err
		}
		replies = append(replies, r)
	}
	return replies, <-sent
}

// TakeEvents returns and forgets the notifications that Reply, Do and DoAll passed over.
func (c *Conn) TakeEvents() []Reply {
	events := c.events
	c.events = nil
	return events
}

// FourLetter sends a four-letter command, half-closes, and returns the whole answer.
func FourLetter(addr, word string) (string, error) {
	const wait = 10 * time.Second // Callers poll, and a stopped server accepts but never answers.
	socket, err := net.DialTimeout("tcp", addr, wait)
	if err != nil {
		return "", err
	}
	defer socket.Close()
	if err := socket.SetDeadline(time.Now().Add(wait)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(socket, word); err != nil {
		return "", err
	}
	_ = socket.(*net.TCPConn).CloseWrite() // It fails if the server has already answered and closed.
	answer, err := io.ReadAll(socket)
	return string(answer), err
}
