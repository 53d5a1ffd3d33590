//go:build linux

// Package workload keeps clients busy while a test breaks servers, and then
// checks that the servers kept their promises.
package workload

import (
	"context"
	"errors"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

const (
	// No live session may expire, however slow the machine.
	sessionTimeout = 10 * zktest.Patience
	// After this long a client takes its server for frozen and tries the next.
	serverWait = 3 * time.Second
	retryPause = 20 * time.Millisecond
)

// session moves from server to server as a real client does. It belongs to one goroutine.
type session struct {
	addrs []string
	at    int
	*zktest.Conn
}

// openSession starts at addrs[at], which must be serving.
func openSession(t testing.TB, addrs []string, at int, timeout time.Duration) (*session, *zktest.Client) {
	t.Helper()
	c := zktest.ConnectWith(t, addrs[at%len(addrs)], zktest.Options{Timeout: timeout})
	return &session{addrs: addrs, at: at, Conn: c.Conn}, c
}

// recover resumes the session on the next server that takes it, after cause
// broke the connection. It fails if ctx ends or a server breaks a promise.
func (s *session) recover(ctx context.Context, cause error) error {
	s.Close()
	for !errors.Is(cause, zktest.ErrProtocol) && !errors.Is(cause, zktest.ErrSessionExpired) {
		if !sleep(ctx, retryPause) {
			return ctx.Err()
		}
		s.at++
		var conn *zktest.Conn
		conn, cause = zktest.Dial(s.addrs[s.at%len(s.addrs)], s.Resume())
		if cause == nil {
			s.Conn = conn
			return nil
		}
	}
	return cause
}

// errMoved stands for a SessionMoved reply. A frozen server that wakes up acts
// on a resume that its client gave up on, and so takes the session over.
var errMoved = errors.New(jute.SessionMoved.String())

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
