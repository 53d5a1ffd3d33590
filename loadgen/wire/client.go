package wire

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"rookery/internal/clientproto"
	"rookery/jute"
)

// A chunk is written whole before its replies are read, so it must be small
// enough that neither side waits for the other to read.
const (
	chunkRequests = 1000
	chunkBytes    = 256 << 10
)

// Client sends batches of requests that are safe to repeat, and repeats those
// that a lost connection left unanswered. It is for one goroutine.
type Client struct {
	// Reconnects counts the lost connections.
	Reconnects int
	// RetryFor is how long to keep trying after a connection is lost.
	RetryFor time.Duration

	dialer *Dialer
	conn   *Conn
	reader *bufio.Reader
	last   clientproto.Session
	xid    jute.Xid
}

// Batch is Count requests of one type.
type Batch struct {
	Op    jute.Op
	Count int
	// Append appends the body of request i.
	Append func(b []byte, i int) []byte
	// Reply receives the answer to request i. An error ends the batch.
	Reply func(i int, code jute.Code, body *jute.Decoder) error
}

// NewClient opens a session. It asks each server once, so that a wrong address fails quickly.
func NewClient(ctx context.Context, dialer *Dialer) (*Client, error) {
	c := &Client{dialer: dialer, RetryFor: 30 * time.Second}
	if err := c.connect(ctx, 0); err != nil {
		return nil, err
	}
	return c, nil
}

// NewPatientClient opens its session with the first batch, and keeps trying for that long.
func NewPatientClient(dialer *Dialer, retryFor time.Duration) *Client {
	return &Client{dialer: dialer, RetryFor: retryFor}
}

// LastZxid returns the newest zxid that a reply has carried.
func (c *Client) LastZxid() jute.Zxid { return c.last.LastZxid }

func (c *Client) connect(ctx context.Context, retryFor time.Duration) error {
	conn, err := c.dialer.Connect(ctx, 0, c.last, retryFor)
	if err != nil {
		return err
	}
	c.conn, c.reader, c.last = conn, bufio.NewReaderSize(conn, 64<<10), conn.Session
	return nil
}

// lostError marks a failure of the connection, as against a refusal by the server.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

// Do runs a batch. When ctx ends it stops between chunks, so that no request is left in doubt.
func (c *Client) Do(ctx context.Context, batch Batch) error {
	progressed := time.Now()
	for next := 0; next < batch.Count; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if c.conn == nil {
			if err := c.connect(ctx, c.RetryFor); err != nil {
				return err
			}
		}
		answered, err := c.chunk(batch, next)
		next += answered
		if answered > 0 {
			progressed = time.Now()
		}
		if _, lost := errors.AsType[lostError](err); lost {
			c.conn.Close()
			c.conn = nil
			c.Reconnects++
			if answered == 0 && time.Since(progressed) > c.RetryFor {
				if errors.Is(err, os.ErrDeadlineExceeded) {
					return fmt.Errorf("the server does not answer: %w", err)
				}
				return fmt.Errorf("the server keeps closing the connection, as it does for a request over its jute.maxbuffer: %w", err)
			}
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) chunk(batch Batch, first int) (answered int, refusal error) {
	var b []byte
	count, firstXid := 0, c.xid+1
	for ; first+count < batch.Count && count < chunkRequests && len(b) < chunkBytes; count++ {
		var start int
		c.xid++
		b, start = jute.BeginFrame(b)
		b = jute.EndFrame(batch.Append(jute.RequestHeader{Xid: c.xid, Op: batch.Op}.Append(b), first+count), start)
	}
	deadline := time.Now().Add(c.last.Timeout)
	_ = c.conn.SetWriteDeadline(deadline) // A closed socket fails the write below.
	if _, err := c.conn.Write(b); err != nil {
		return 0, lostError{err}
	}
	for ; answered < count; answered++ {
		header, body, err := c.nextReply(deadline)
		if errors.Is(err, jute.ErrMalformed) {
			return answered, fmt.Errorf("reply header: %w", err)
		}
		if err != nil {
			return answered, lostError{err}
		}
		if want := firstXid + jute.Xid(answered); header.Xid != want {
			return answered, fmt.Errorf("got a reply with xid %d where %d was due", header.Xid, want)
		}
		c.last.LastZxid = max(c.last.LastZxid, header.Zxid)
		// The rest of the chunk is read even after a refusal, to keep the connection usable.
		if refusal == nil {
			refusal = errors.Join(batch.Reply(first+answered, header.Code, &body), body.Err())
		}
	}
	return answered, refusal
}

// nextReply passes over the answers to pings.
func (c *Client) nextReply(deadline time.Time) (header jute.ReplyHeader, body jute.Decoder, err error) {
	for {
		if err := c.pingIfSilent(deadline); err != nil {
			return header, body, err
		}
		header, body, err = clientproto.ReadReply(c.reader, clientproto.MaxReply)
		if err != nil || header.Xid != jute.XidPing {
			return header, body, err
		}
	}
}

// pingIfSilent pings after a third of the session's timeout, as real clients do.
// A Java 3.8.0 member can hold back the reply to a committed write until another request arrives.
func (c *Client) pingIfSilent(deadline time.Time) error {
	if c.reader.Buffered() > 0 {
		return nil
	}
	_ = c.conn.SetReadDeadline(time.Now().Add(c.last.PingInterval())) // A closed socket fails the read.
	_, err := c.reader.Peek(1)
	_ = c.conn.SetReadDeadline(deadline)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_, err = c.conn.Write(clientproto.AppendPing(nil))
	}
	return err
}

// Close ends the session. If that fails, the session expires by itself. A later Do opens a new one.
func (c *Client) Close() {
	if c.conn == nil {
		return
	}
	_, _ = c.chunk(Batch{
		Op: jute.OpCloseSession, Count: 1,
		Append: func(b []byte, _ int) []byte { return b },
		Reply:  func(int, jute.Code, *jute.Decoder) error { return nil },
	}, 0)
	c.conn.Close()
	c.conn, c.last = nil, clientproto.Session{LastZxid: c.last.LastZxid}
}

// RemoveAll deletes each path and everything below it.
func (c *Client) RemoveAll(ctx context.Context, paths ...string) error {
	// Most znodes are leaves, so deleting first saves listing them. A create that
	// was in flight on a lost connection can land late, hence more than two passes.
	for range 5 {
		parents, err := c.deleteLeaves(ctx, paths)
		if err != nil || len(parents) == 0 {
			return err
		}
		for _, parent := range parents {
			children, err := c.Children(ctx, parent)
			if err != nil {
				return err
			}
			if err := c.RemoveAll(ctx, children...); err != nil {
				return err
			}
		}
		paths = parents
	}
	return fmt.Errorf("delete %q: another client keeps adding children", paths[0])
}

func (c *Client) deleteLeaves(ctx context.Context, paths []string) (parents []string, err error) {
	err = c.Do(ctx, Batch{
		Op: jute.OpDelete, Count: len(paths),
		Append: func(b []byte, i int) []byte {
			return jute.AppendInt32(jute.AppendString(b, paths[i]), int32(jute.AnyVersion))
		},
		Reply: func(i int, code jute.Code, _ *jute.Decoder) error {
			switch code {
			case jute.OK, jute.NoNode:
			case jute.NotEmpty:
				parents = append(parents, paths[i])
			default:
				return fmt.Errorf("delete %q: %v", paths[i], code)
			}
			return nil
		},
	})
	return parents, err
}

// Children returns the full paths of a znode's children; none if it is missing.
func (c *Client) Children(ctx context.Context, parent string) (paths []string, err error) {
	prefix := parent + "/"
	if parent == "/" {
		prefix = parent
	}
	err = c.Do(ctx, Batch{
		Op: jute.OpGetChildren, Count: 1,
		Append: func(b []byte, _ int) []byte { return jute.AppendBool(jute.AppendString(b, parent), false) },
		Reply: func(_ int, code jute.Code, body *jute.Decoder) error {
			switch code {
			case jute.NoNode:
			case jute.OK:
				for range body.Count() {
					paths = append(paths, prefix+string(body.Buffer()))
				}
			default:
				return fmt.Errorf("list %q: %v", parent, code)
			}
			return nil
		},
	})
	return paths, err
}
