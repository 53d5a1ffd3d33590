// Package wire opens the load generator's sessions, and does its unmeasured work
// over them, such as building a tree and removing it. Package clientproto says
// why this work does not go through the client library.
package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"rookery/internal/clientproto"
	"rookery/jute"
	"rookery/loadgen/internal/poll"
)

// ErrAuthFailed is final: no other server would accept the credentials.
var ErrAuthFailed = errors.New("the login failed")

var errNoSession = errors.New("the server closed the connection without granting a session: it has no quorum, " +
	"it differs on TLS (see --tls), it has no descriptor left beyond those that it keeps in reserve (raise its ulimit -n), " +
	"or maxClientCnxns (60 for each address by default) is reached; set maxClientCnxns=0 in its zoo.cfg or add --source addresses")

// Dialer opens sessions on one ensemble. It is safe for concurrent use.
type Dialer struct {
	Servers        []string
	SessionTimeout time.Duration
	// Digest is "user:password", or empty for no authentication.
	Digest string
	// Kerberos is nil unless sessions log in with it.
	Kerberos *clientproto.Kerberos
	// TLS is nil for plain connections.
	TLS *tls.Config
	// Sources are local addresses, used in turn. With none, the system chooses.
	Sources []net.IP

	dials atomic.Uint64
	// firstClosed has, by index, when a server first closed a new session's connection.
	firstClosed sync.Map
}

// Conn is a connection whose handshake is done. Nothing has been read past it.
type Conn struct {
	net.Conn
	Session clientproto.Session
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
// again until retryFor has passed. If the session has expired, it opens a new one.
func (d *Dialer) Connect(ctx context.Context, first int, resume clientproto.Session, retryFor time.Duration) (*Conn, error) {
	conn, err := d.tryInTurn(ctx, first, resume, retryFor)
	if errors.Is(err, clientproto.ErrSessionExpired) {
		return d.tryInTurn(ctx, first, clientproto.Session{LastZxid: resume.LastZxid}, retryFor)
	}
	return conn, err
}

func (d *Dialer) tryInTurn(ctx context.Context, first int, resume clientproto.Session, retryFor time.Duration) (*Conn, error) {
	began := time.Now()
	for {
		var failures []error
		for i := range d.Servers {
			conn, err := d.dialOnceCaughtUp(ctx, (first+i)%len(d.Servers), resume)
			if err == nil && i > 0 {
				conn.Refusal = &Refusal{Server: first % len(d.Servers), Err: failures[0]}
			}
			if err == nil || errors.Is(err, clientproto.ErrSessionExpired) || errors.Is(err, ErrAuthFailed) {
				return conn, err
			}
			failures = append(failures, err)
		}
		waited := time.Since(began)
		if waited >= retryFor {
			return nil, errors.Join(failures...)
		}
		// A pause in proportion to the wait adds at most 2% to a measured outage.
		if err := Sleep(ctx, min(max(waited/50, time.Millisecond), time.Second)); err != nil {
			return nil, err
		}
	}
}

// dialOnceCaughtUp gives a server one short while in which to catch up with the tree that has just been
// built through another. Until it has, it turns a new session away, which would then load the others instead.
func (d *Dialer) dialOnceCaughtUp(ctx context.Context, server int, resume clientproto.Session) (*Conn, error) {
	const patience, pause = 2 * time.Second, 5 * time.Millisecond
	for {
		conn, err := d.dial(ctx, server, resume)
		if !errors.Is(err, errNoSession) || resume.ID != 0 || resume.LastZxid == 0 || len(d.Servers) == 1 {
			return conn, err
		}
		if since, _ := d.firstClosed.LoadOrStore(server, time.Now()); time.Since(since.(time.Time)) > patience {
			return nil, err
		}
		if err := Sleep(ctx, pause); err != nil {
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

func (d *Dialer) dial(ctx context.Context, server int, resume clientproto.Session) (*Conn, error) {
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
	if d.Kerberos != nil {
		err = conn.handshakeWithKerberos(ctx, d)
	} else {
		err = conn.handshake(d)
	}
	if !stop() {
		err = fmt.Errorf("no answer to the session request: %w", ctx.Err())
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("%s: %w", d.Servers[server], withRemedy(err))
	}
	return conn, nil
}

// withRemedy adds what the user can do about a failure to connect.
func withRemedy(err error) error {
	if tooLong, ok := errors.AsType[*clientproto.FrameTooLongError](err); ok {
		return fmt.Errorf("the answer begins %q, which is not ZooKeeper's client protocol", tooLong.Prefix[:])
	}
	switch {
	case errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("%w; raise the descriptor limit with ulimit -n", err)
	case errors.Is(err, syscall.EADDRNOTAVAIL), errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%w; one source address has about 28,000 ports, so name several that this machine owns with --source", err)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errNoSession
	}
	return err
}

// handshake opens or resumes the session, and logs in if d has credentials.
func (c *Conn) handshake(d *Dialer) error {
	const allowReadOnly = false
	if err := c.Session.Handshake(c, d.SessionTimeout, allowReadOnly); err != nil {
		return err
	}
	if d.Digest == "" {
		return nil
	}
	body := clientproto.AuthBody("digest", []byte(d.Digest))
	if _, err := c.Write(append(clientproto.AppendRequestHead(nil, jute.XidAuth, jute.OpAuth, len(body)), body...)); err != nil {
		return err
	}
	header, _, err := clientproto.ReadReply(c, clientproto.MaxHandshakeReply)
	if errors.Is(err, jute.ErrMalformed) || (err == nil && header.Code != jute.OK) {
		return fmt.Errorf("%w: the server refused the digest credentials", ErrAuthFailed)
	}
	return err
}
