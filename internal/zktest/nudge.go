package zktest

import (
	"errors"
	"os"
	"slices"
	"time"

	"rookery/jute"
)

const (
	nudgeXid   jute.Xid = -100
	nudgeAfter          = time.Second
)

// readFrameNudging is readFrame under Options.Nudge.
func (c *Conn) readFrameNudging() ([]byte, error) {
	for deadline := time.Now().Add(c.Wait); ; {
		if err := c.SetReadDeadline(time.Now().Add(nudgeAfter)); err != nil {
			return nil, err
		}
		if _, err := c.in.Peek(1); errors.Is(err, os.ErrDeadlineExceeded) && time.Now().Before(deadline) {
			c.nudge()
			continue
		} else if err != nil {
			return nil, err
		}
		frame, err := c.readFrame()
		if d := jute.NewDecoder(frame); err != nil || jute.Xid(d.Int32()) != nudgeXid {
			return frame, err
		}
	}
}

func (c *Conn) nudge() {
	c.mu.Lock()
	loggingIn := slices.ContainsFunc(c.pending, func(p jute.RequestHeader) bool { return p.Op == jute.OpSASL })
	c.mu.Unlock()
	if !loggingIn { // A server may turn away a client that reads before it has logged in.
		read := Exists("/", false)
		read.Xid = nudgeXid
		_ = c.write(read.AppendFrame(nil)) // The next read reports a broken connection.
	}
}
