// Package client is a Go client for Rookery and for ZooKeeper 3.6 and later.
//
// A Client is one session, and any goroutine may use it. It reconnects by
// itself and restores its identities and watches. It never repeats a request
// and never replaces an expired session: both are the caller's to decide.
//
// One loop owns the connection. Another calls the watchers, one at a time and
// in order, so a watcher may use the Client. docs/client.md is the manual.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"rookery/jute"
)

const (
	defaultSessionTimeout = 30 * time.Second
	defaultMaxRequest     = 1<<20 - 1
)

// Options configure a Client. The zero value is usable.
type Options struct {
	// SessionTimeout is how long the session outlives its connection. Zero means
	// 30 s. The server may choose another; see Client.SessionTimeout.
	SessionTimeout time.Duration
	// Watcher hears of the session: Connected and Disconnected, and last of all
	// Expired or Closed.
	Watcher Watcher
	// TLS, if set, secures every connection. An empty ServerName means the host
	// in the connect string.
	TLS *tls.Config
	// Digest logs in with the digest scheme, which sends the password as it is.
	Digest Credentials
	// SASL logs in with SASL DIGEST-MD5.
	SASL Credentials
	// Kerberos, if set, logs in with SASL GSSAPI. It cannot be combined with SASL.
	Kerberos *Kerberos
	// AllowReadOnly also accepts a server that has no quorum and serves only
	// reads. A session opened there stays there, and expires when that ends.
	AllowReadOnly bool
	// MaxRequestBytes is the servers' jute.maxbuffer. Zero means its default,
	// 1,048,575. A larger request gets ErrTooLarge, and is not sent.
	MaxRequestBytes int
}

// Credentials are a login. They are not used if User is empty.
type Credentials struct {
	User, Password string
}

// Client is a session with an ensemble.
type Client struct {
	options Options
	chroot  chroot

	// life ends with the session, and its cause says why.
	life    context.Context
	end     context.CancelCauseFunc
	stopped chan struct{} // Closed when the connection loop has returned.
	closing atomic.Bool
	// locks is the parent of every Lock's context. Close ends it first, since the
	// locks pass on as soon as the server hears.
	locks     context.Context
	loseLocks context.CancelCauseFunc

	// submit has no buffer: a call waits in its own goroutine until a
	// connection takes it, so one that gives up before then is never sent.
	submit  chan []*call
	current atomic.Pointer[connection] // The latest that served; it may have ended.
	watches watchTable
	events  eventQueue

	session session // Belongs to the connection loop.
}

// Connect opens a session. servers is a connect string such as
// "a:2181,b:2181/app", where the port defaults to 2181 and the path, if any, is
// a chroot. Connect tries the servers until one accepts or ctx ends; ctx has no
// effect after that.
func Connect(ctx context.Context, servers string, options Options) (*Client, error) {
	addrs, root, err := parseConnectString(servers)
	if err != nil {
		return nil, err
	}
	options.SessionTimeout = cmp.Or(options.SessionTimeout, defaultSessionTimeout)
	options.MaxRequestBytes = cmp.Or(options.MaxRequestBytes, defaultMaxRequest)
	if millis := options.SessionTimeout.Milliseconds(); millis < 1 || millis > math.MaxInt32 {
		return nil, fmt.Errorf("%w: the session timeout is %v; want 1 ms to 24 days", ErrBadArguments, options.SessionTimeout)
	}
	if options.Kerberos != nil && options.SASL.User != "" {
		return nil, fmt.Errorf("%w: a connection has one SASL login; set SASL or Kerberos", ErrBadArguments)
	}
	c := &Client{options: options, chroot: root, stopped: make(chan struct{}), submit: make(chan []*call)}
	c.events.wake = make(chan struct{}, 1)
	c.session = newSession(addrs, &options)
	c.life, c.end = context.WithCancelCause(context.Background())
	c.locks, c.loseLocks = context.WithCancelCause(context.Background())
	conn, err := c.connect(ctx)
	if err != nil {
		c.end(err)
		return nil, fmt.Errorf("connect to %s: %w", servers, err)
	}
	go c.events.deliver()
	go c.run(conn)
	return c, nil
}

// run is the connection loop.
func (c *Client) run(conn *connection) {
	defer close(c.stopped)
	for conn != nil {
		c.announce(Event{Type: Connected})
		err := c.serve(conn)
		if c.closing.Load() {
			c.end(ErrClosed)
		}
		if c.Err() != nil {
			break
		}
		c.announce(Event{Type: Disconnected, Err: err})
		conn, err = c.connect(c.life)
		if err != nil {
			c.end(err)
		}
	}
	last := Event{Type: Closed, Err: c.Err()}
	if errors.Is(last.Err, ErrSessionExpired) {
		last.Type = Expired
	}
	c.events.finish(last, append(c.watches.takeAll(), c.options.Watcher))
}

// announce tells of a change of connection. Persistent watchers hear of it too,
// since nothing replays what they miss meanwhile.
func (c *Client) announce(event Event) {
	c.post(event, append(c.watches.persistent(), c.options.Watcher))
}

func (c *Client) post(event Event, watchers []Watcher) {
	if err := c.events.push(event, watchers); err != nil {
		c.end(err)
	}
}

// Close ends the session, which deletes its ephemeral znodes. If no server can
// be told, the error is ErrConnectionLoss and the session is left to expire.
// Close does not wait for watchers, so one of them may call it.
func (c *Client) Close() error {
	c.loseLocks(fmt.Errorf("%w: %w", ErrLockLost, ErrClosed))
	var err error
	if !c.closing.Swap(true) && c.Err() == nil {
		_, err = c.do(c.current.Load().life, Op{name: "close", code: jute.OpCloseSession})
		c.end(ErrClosed)
	}
	<-c.stopped
	if err != nil && !errors.Is(err, ErrSessionExpired) {
		return fmt.Errorf("close: %w; the session is left to expire", ErrConnectionLoss)
	}
	return nil
}

// Done is closed once the session has expired or the Client is closed.
func (c *Client) Done() <-chan struct{} { return c.life.Done() }

// Err is nil until Done is closed. It then matches ErrSessionExpired,
// ErrAuthFailed or ErrClosed.
func (c *Client) Err() error { return context.Cause(c.life) }

// SessionID returns the id that the session's ephemeral znodes have as owner.
func (c *Client) SessionID() SessionID { return c.current.Load().session }

// SessionTimeout returns the timeout that the server granted.
func (c *Client) SessionTimeout() time.Duration { return c.current.Load().timeout }

// Server returns the host and port that the Client is connected to, or "".
func (c *Client) Server() string {
	if conn := c.current.Load(); conn.life.Err() == nil {
		return conn.server
	}
	return ""
}
