package zktest

import (
	"errors"
	"os"
	"testing"
	"time"

	"rookery/jute"
)

// Client is a Conn whose methods fail the test on an error. Use it only on the
// test's goroutine.
type Client struct {
	*Conn
	t testing.TB
}

// Connect opens a new session. The socket is closed when the test ends.
func Connect(t testing.TB, addr string) *Client {
	t.Helper()
	return ConnectWith(t, addr, Options{})
}

// ConnectWith opens or resumes a session.
func ConnectWith(t testing.TB, addr string, o Options) *Client {
	t.Helper()
	conn, err := Dial(addr, o)
	if err != nil {
		t.Fatalf("connect to %s: %v", addr, err)
	}
	return Wrap(t, conn)
}

// Wrap makes a Client of conn, and closes the socket when the test ends.
func Wrap(t testing.TB, conn *Conn) *Client {
	t.Cleanup(func() { conn.Close() })
	return &Client{Conn: conn, t: t}
}

// Call returns the reply to request, whatever its code.
func (c *Client) Call(request Request) Reply {
	c.t.Helper()
	r, err := c.Do(request)
	if err != nil {
		c.t.Fatalf("op %d %.80q: %v", request.Op, request.Body, err)
	}
	return r
}

// Want returns the reply to request, whose Outcome must be code.
func (c *Client) Want(code jute.Code, request Request) Reply {
	c.t.Helper()
	r := c.Call(request)
	if r.Outcome() != code {
		c.t.Fatalf("op %d %.80q: got %v, want %v", request.Op, request.Body, r, code)
	}
	return r
}

// OK returns the reply to request, which must succeed.
func (c *Client) OK(request Request) Reply {
	c.t.Helper()
	return c.Want(jute.OK, request)
}

// AllOK pipelines the requests, which must all succeed, and returns their replies.
func (c *Client) AllOK(requests ...Request) []Reply {
	c.t.Helper()
	replies, err := c.DoAll(requests...)
	if err != nil {
		c.t.Fatalf("after %d replies of %d: %v", len(replies), len(requests), err)
	}
	for i, r := range replies {
		if r.Outcome() != jute.OK {
			c.t.Fatalf("request %d, %.80q: %v", i, requests[i].Body, r)
		}
	}
	return replies
}

// Create creates a znode that is open to all and returns its path.
func (c *Client) Create(path, data string, mode jute.CreateMode) string {
	c.t.Helper()
	return c.OK(Create(path, []byte(data), mode)).Path
}

// Get returns a znode's data.
func (c *Client) Get(path string) string {
	c.t.Helper()
	return string(c.OK(GetData(path, false)).Data)
}

// Set replaces a znode's data, whatever its version.
func (c *Client) Set(path, data string) jute.Stat {
	c.t.Helper()
	return c.OK(SetData(path, []byte(data), jute.AnyVersion)).Stat
}

// Has reports whether a znode exists.
func (c *Client) Has(path string) bool {
	c.t.Helper()
	r := c.Call(Exists(path, false))
	if r.Code != jute.OK && r.Code != jute.NoNode {
		c.t.Fatalf("exists %q: %v", path, r)
	}
	return r.Code == jute.OK
}

// Events returns the new notifications of every change that this server has
// applied. It needs no sleep, since they precede the reply to a read.
func (c *Client) Events() []Reply {
	c.t.Helper()
	c.Call(Exists("/", false))
	return c.TakeEvents()
}

// NextEvent waits for one notification. No request may be pending.
func (c *Client) NextEvent() Reply {
	c.t.Helper()
	if len(c.events) > 0 {
		r := c.events[0]
		c.events = c.events[1:]
		return r
	}
	r, err := c.Receive()
	if err != nil || !r.IsEvent() {
		c.t.Fatalf("waiting for a notification: %v, %v", r, err)
	}
	return r
}

// WantClosed waits for the server to close the connection with no further reply.
func (c *Client) WantClosed() {
	c.t.Helper()
	if r, err := c.Reply(); !IsClosed(err) {
		c.t.Fatalf("got %v, %v; want the connection closed", r, err)
	}
}

// IsClosed reports whether err says that the server closed or reset the connection.
func IsClosed(err error) bool {
	return err != nil && !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, ErrProtocol) && !errors.Is(err, ErrSessionExpired)
}

// WaitFor polls until done reports true, and fails the test after Patience.
func WaitFor(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}
