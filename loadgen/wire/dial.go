// Package wire opens ZooKeeper sessions and does the load generator's
// unmeasured work over them: building a tree, removing it, and asking a server
// for its role.
package wire

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"rookery/jute"
	"rookery/loadgen/internal/poll"
)

// MaxReply bounds a reply. Servers do not limit replies to jute.maxbuffer, and
// the list of a million children takes over 10 MB.
const MaxReply = 256 << 20

const maxHandshakeReply = 1 << 10

// Errors that trying again cannot cure.
var (
	ErrExpired    = errors.New("the session has expired")
	ErrAuthFailed = errors.New("the server refused the digest credentials")
)

// Session is what a client needs to resume a session. The zero value asks for a new one.
type Session struct {
	ID       jute.SessionID
	Password []byte
	Timeout  time.Duration
	LastZxid jute.Zxid
}

// Dialer opens sessions on one ensemble. It is safe for concurrent use.
type Dialer struct {
	Servers        []string
	SessionTimeout time.Duration
	// Digest is "user:password", or empty for no authentication.
	Digest string
	// TLS is nil for plain connections.
	TLS *tls.Config
	// Sources are local addresses, used in turn. With none, the system chooses.
	Sources []net.IP

	dials atomic.Uint64
}

// Conn is a connection whose handshake is done. Nothing has been read past it.
type Conn struct {
	net.Conn
	Session Session
	// Server is the index in Dialer.Servers of the other end.
	Server int
	// Refusal is nil unless the server that was tried first gave no session.
	Refusal *Refusal
}

// Refusal is why one of Dialer.Servers gave no session.
type Refusal struct {
	Server int
	Err    error
}

// Connect tries every server in turn, beginning with first, and goes round
// again until patience has run out.
func (d *Dialer) Connect(ctx context.Context, first int, resume Session, patience time.Duration) (*Conn, error) {
	began := time.Now()
	for {
		var failures []error
		for i := range d.Servers {
			conn, err := d.dial(ctx, (first+i)%len(d.Servers), resume)
			if err == nil && i > 0 {
				conn.Refusal = &Refusal{Server: first % len(d.Servers), Err: failures[0]}
			}
			if err == nil || errors.Is(err, ErrExpired) || errors.Is(err, ErrAuthFailed) {
				return conn, err
			}
			failures = append(failures, err)
		}
		waited := time.Since(began)
		if waited >= patience {
			return nil, errors.Join(failures...)
		}
		// A pause in proportion to the wait adds at most 2% to a measured outage.
		if err := Sleep(ctx, min(max(waited/50, time.Millisecond), time.Second)); err != nil {
			return nil, err
		}
	}
}

// Sleep waits for d, or returns the reason why ctx ended first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

func (d *Dialer) dial(ctx context.Context, server int, resume Session) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.SessionTimeout/3)
	defer cancel()
	dialer := net.Dialer{KeepAlive: -1}
	if len(d.Sources) > 0 {
		dialer.LocalAddr = &net.TCPAddr{IP: d.Sources[d.dials.Add(1)%uint64(len(d.Sources))]}
	}
	socket, err := dialer.DialContext(ctx, "tcp", d.Servers[server])
	if err != nil {
		return nil, withRemedy(err)
	}
	// Closing with a reset leaves no TIME_WAIT, so repeated ramps do not use up the ports.
	_ = socket.(*net.TCPConn).SetLinger(0)
	conn := &Conn{Conn: socket, Session: resume, Server: server}
	if d.TLS != nil {
		config := d.TLS.Clone()
		config.ServerName, _, _ = net.SplitHostPort(d.Servers[server]) // It has just been dialled.
		config.DynamicRecordSizingDisabled = true
		conn.Conn = poll.Client(socket, config)
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	err = conn.handshake(d)
	if !stop() {
		err = fmt.Errorf("no answer to the session request: %w", ctx.Err())
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("%s: %w", d.Servers[server], withRemedy(err))
	}
	return conn, nil
}

func withRemedy(err error) error {
	switch {
	case errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("%w; raise the descriptor limit with ulimit -n", err)
	case errors.Is(err, syscall.EADDRNOTAVAIL), errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%w; one source address has about 28,000 ports, so name several that this machine owns with --source", err)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errors.New("the server closed the connection without granting a session: it has no quorum, " +
			"it differs on TLS (see --tls), or maxClientCnxns (60 for each address by default) is reached; set maxClientCnxns=0 in its zoo.cfg or add --source addresses")
	}
	return err
}

func (c *Conn) handshake(d *Dialer) error {
	request := jute.ConnectRequest{
		LastZxidSeen: c.Session.LastZxid, TimeoutMillis: int32(d.SessionTimeout.Milliseconds()),
		Session: c.Session.ID, Password: c.Session.Password, HasReadOnly: true,
	}
	if request.Password == nil {
		request.Password = make([]byte, 16)
	}
	b, start := jute.BeginFrame(nil)
	decoder, err := c.exchange(jute.EndFrame(request.Append(b), start))
	if err != nil {
		return err
	}
	var reply jute.ConnectReply
	reply.Decode(&decoder)
	if decoder.Err() != nil {
		return fmt.Errorf("connect reply: %w", decoder.Err())
	}
	if reply.TimeoutMillis <= 0 {
		return ErrExpired
	}
	c.Session.ID, c.Session.Password = reply.Session, reply.Password
	c.Session.Timeout = time.Duration(reply.TimeoutMillis) * time.Millisecond
	if d.Digest == "" {
		return nil
	}
	return c.authenticate(d.Digest)
}

func (c *Conn) authenticate(digest string) error {
	b, start := jute.BeginFrame(nil)
	b = jute.AppendInt32(jute.RequestHeader{Xid: jute.XidAuth, Op: jute.OpAuth}.Append(b), int32(0))
	decoder, err := c.exchange(jute.EndFrame(jute.AppendString(jute.AppendString(b, "digest"), digest), start))
	if err != nil {
		return err
	}
	var header jute.ReplyHeader
	header.Decode(&decoder)
	if decoder.Err() != nil || header.Code != jute.OK {
		return ErrAuthFailed
	}
	return nil
}

func (c *Conn) exchange(request []byte) (jute.Decoder, error) {
	if _, err := c.Write(request); err != nil {
		return jute.Decoder{}, err
	}
	frame, err := ReadFrame(c, maxHandshakeReply)
	return jute.NewDecoder(frame), err
}

// ReadFrame reads exactly one frame into new memory.
func ReadFrame(r io.Reader, limit uint32) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > limit {
		return nil, fmt.Errorf("the answer begins %q, which is not ZooKeeper's client protocol", prefix[:])
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(r, frame)
	return frame, err
}

// Ask sends a four-letter command and returns up to 1 MiB of the answer.
func Ask(ctx context.Context, server, word string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", server)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(io.LimitReader(conn, 1<<20))
	return string(answer), err
}
