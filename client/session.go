package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"rookery/internal/clientproto"
	"rookery/jute"
)

const (
	firstPause   = 20 * time.Millisecond
	longestPause = time.Second
	// shortestAttempt keeps a long server list from cutting each attempt too short to succeed.
	shortestAttempt = time.Second
)

// session is what outlives a connection.
type session struct {
	clientproto.Session
	servers []string // The next to try comes first.
	auths   [][]byte // Bodies of auth requests, one for each distinct identity.

	// notified is the zxid through which every watch has had its notifications.
	// It lags LastZxid, because one txn may fire several, and because watches are
	// restored in several requests.
	notified Zxid
}

func newSession(servers []string, options *Options) session {
	shuffle(servers)
	s := session{Session: clientproto.Session{Timeout: options.SessionTimeout}, servers: servers}
	if login := options.Digest; login.User != "" {
		s.remember(clientproto.AuthBody("digest", []byte(login.User+":"+login.Password)))
	}
	return s
}

func shuffle(list []string) {
	rand.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
}

func (s *session) remember(auth []byte) {
	if !slices.ContainsFunc(s.auths, func(known []byte) bool { return bytes.Equal(known, auth) }) {
		s.auths = append(s.auths, auth)
	}
}

// isFinal reports whether no other server would answer differently.
func isFinal(err error) bool {
	return errors.Is(err, ErrSessionExpired) || errors.Is(err, ErrAuthFailed)
}

// connect goes round the servers until one serves the session.
func (c *Client) connect(ctx context.Context) (*connection, error) {
	s := &c.session
	var failure error
	for pause := firstPause; ; pause = min(2*pause, longestPause, s.Timeout/4) {
		if s.ID != 0 || failure != nil {
			// At random, so that the clients of a failed server do not come all at once.
			select {
			case <-time.After(rand.N(pause)):
			case <-ctx.Done():
			}
		}
		withoutTicket := 0
		for range s.servers {
			server := s.servers[0]
			s.servers = append(s.servers[1:], server)
			conn, err := c.connectTo(ctx, server)
			switch {
			case err == nil:
				c.current.Store(conn)
				return conn, nil
			case isFinal(err):
				return nil, err
			case ctx.Err() != nil:
				return nil, fmt.Errorf("%w; the last attempt: %w", ctx.Err(), cmp.Or(failure, err))
			}
			// A dial can notice the deadline just before ctx does, and says less than the attempt before it.
			if failure == nil || !errors.Is(err, context.DeadlineExceeded) {
				failure = err
			}
			if errors.Is(err, clientproto.ErrNoTicket) {
				withoutTicket++
			}
		}
		// A session is worth waiting for the KDC or for the next kinit. Without one, the caller should hear at once.
		if s.ID == 0 && withoutTicket == len(s.servers) {
			return nil, fmt.Errorf("%w: %w", ErrAuthFailed, failure)
		}
	}
}

// connectTo looks the name up afresh and tries each address, since one name may stand for a whole ensemble.
func (c *Client) connectTo(ctx context.Context, server string) (conn *connection, err error) {
	attemptTimeout := max(c.session.Timeout/time.Duration(len(c.session.servers)), shortestAttempt)
	host, port, _ := net.SplitHostPort(server)
	lookup, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupHost(lookup, host)
	shuffle(ips)
	for _, ip := range ips {
		var socket net.Conn
		socket, err = (&net.Dialer{Timeout: attemptTimeout}).DialContext(ctx, "tcp", net.JoinHostPort(ip, port))
		if err != nil {
			continue
		}
		conn = c.newConnection(server, &deadlineSocket{Conn: socket, silenceLimit: attemptTimeout})
		stop := context.AfterFunc(ctx, func() { socket.Close() })
		err = c.handshake(ctx, conn)
		stop()
		if err == nil {
			return conn, nil
		}
		conn.drop(err)
		err = fmt.Errorf("%s: %w", server, err)
		if isFinal(err) {
			break
		}
	}
	return nil, err
}

func (c *Client) newConnection(server string, socket *deadlineSocket) *connection {
	var stream net.Conn = socket
	if c.options.TLS != nil {
		config := c.options.TLS.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(server)
		}
		stream = tls.Client(socket, config)
	}
	conn := &connection{
		server: server, socket: socket, stream: stream,
		in: bufio.NewReaderSize(stream, bufferSize), out: bufio.NewWriterSize(stream, bufferSize),
		maxReply: max(clientproto.MaxReply, 2*c.options.MaxRequestBytes),
		inFlight: make(chan *call, maxInFlight), authsInFlight: make(chan *call, 1),
	}
	conn.life, conn.drop = context.WithCancelCause(c.life)
	context.AfterFunc(conn.life, func() { socket.Close() })
	return conn
}

// handshake opens or resumes the session, and restores identities before
// watches, whose events depend on them. No call is sent until it has ended.
func (c *Client) handshake(ctx context.Context, conn *connection) (err error) {
	s := &c.session
	var ticket *clientproto.KerberosLogin
	if c.options.Kerberos != nil {
		ticket, err = clientproto.BeginKerberos(ctx, c.options.Kerberos, conn.server, conn.socket.RemoteAddr())
		if err != nil {
			return err
		}
	}
	if err := s.Handshake(conn.stream, c.options.SessionTimeout, c.options.AllowReadOnly); err != nil {
		return explainEOF(err)
	}
	conn.session, conn.timeout, conn.pingInterval = s.ID, s.Timeout, s.PingInterval()
	conn.socket.silenceLimit = s.SilenceLimit()

	if ticket != nil {
		err = c.logInWithKerberos(conn, ticket)
	} else if c.options.SASL.User != "" {
		err = c.logInWithPassword(conn)
	}
	if err != nil {
		return err
	}
	for _, auth := range s.auths {
		if _, err := c.exchange(conn, jute.XidAuth, jute.OpAuth, auth); err != nil {
			return err
		}
	}
	for _, body := range c.watches.restoreRequests(s.notified, c.options.MaxRequestBytes) {
		if _, err := c.exchange(conn, jute.XidSetWatches, jute.OpSetWatches2, body); err != nil {
			return err
		}
	}
	return nil
}

// exchange makes one request during the handshake.
func (c *Client) exchange(conn *connection, xid jute.Xid, code jute.Op, body []byte) (jute.Decoder, error) {
	conn.writeRequest(xid, code, body)
	if err := conn.out.Flush(); err != nil {
		return jute.Decoder{}, err
	}
	header, d, err := c.nextReply(conn)
	if err == nil && header.Xid != xid {
		err = fmt.Errorf("reply %d came in place of reply %d", header.Xid, xid)
	}
	return d, cmp.Or(err, errorOf(header.Code))
}
