package compare

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"rookery/internal/clientproto"
	"rookery/jute"
	"rookery/loadgen/script"
	"rookery/loadgen/wire"
	"rookery/loadgen/workloads"
)

const (
	// reconnectPause is the most that a session waits before each attempt to reconnect, as in ZooKeeper's Java client.
	reconnectPause = time.Second
	// recoveryTimeout bounds the wait for every session of a crowd to be served.
	recoveryTimeout = 3 * time.Minute
)

// hardship is what some sessions went through.
type hardship struct {
	// errors counts the requests that failed, and applied those of them that were writes and took effect.
	errors, applied      int
	reconnects, expiries int
	// longestWait runs from a request being due to its success, over any retries.
	longestWait time.Duration
}

func (h hardship) plus(other hardship) hardship {
	return hardship{
		errors: h.errors + other.errors, applied: h.applied + other.applied, reconnects: h.reconnects + other.reconnects,
		expiries: h.expiries + other.expiries, longestWait: max(h.longestWait, other.longestWait),
	}
}

// crowd is many sessions that behave as an application's do. Each writes and reads a znode of its own in turn,
// one request at a time, and repeats a request that fails.
//
// The engine is no use for this: it reconnects at once and without pause, to time the server, where real clients wait.
type crowd struct {
	dialers  []*wire.Dialer // One for each server.
	period   time.Duration  // Between a session's requests.
	sessions []*crowdSession
	running  sync.WaitGroup
	// Requests begin once all have gathered, or each handshake would wait behind them.
	gathered, leaving atomic.Bool
	// failed ends when the crowd cannot go on. Its cause says why.
	failed context.Context
	fail   context.CancelCauseFunc
}

// gather opens the workload's sessions evenly over the servers. Session i works on key i of the tree, which was complete at zxid built.
func gather(ctx context.Context, dialer *wire.Dialer, w workloads.Workload, tree *script.Tree, built jute.Zxid) (*crowd, error) {
	c := &crowd{period: time.Duration(float64(w.Sessions) / w.Rate * float64(time.Second))}
	c.failed, c.fail = context.WithCancelCause(ctx)
	for _, server := range dialer.Servers {
		c.dialers = append(c.dialers, &wire.Dialer{Servers: []string{server}, SessionTimeout: dialer.SessionTimeout, Digest: dialer.Digest, Sources: dialer.Sources})
	}
	value, began := make([]byte, w.ValueBytes), time.Now()
	var opening errgroup.Group
	opening.SetLimit(w.Dialers)
	for i := 0; i < w.Sessions && c.failed.Err() == nil; i++ {
		server := i % len(c.dialers)
		s := &crowdSession{crowd: c, path: tree.PathOf(uint32(i)), value: value, server: server, home: server, backwards: rand.N(2) == 0}
		s.due = began.Add(rand.N(c.period))
		c.sessions = append(c.sessions, s)
		opening.Go(func() error {
			conn, err := c.dialers[server].Connect(c.failed, 0, clientproto.Session{LastZxid: built}, dialer.SessionTimeout)
			if err != nil {
				c.fail(err)
			} else {
				c.running.Go(func() { s.run(conn) })
			}
			return err
		})
	}
	if opening.Wait() != nil || c.failed.Err() != nil {
		return nil, c.disperse()
	}
	c.gathered.Store(true)
	return c, nil
}

// awaitServed returns once every session has had a write acknowledged that it sent after the call.
// A server may close a connection only at its first write, so a read proves too little.
func (c *crowd) awaitServed() error {
	since := time.Now()
	ctx, cancel := context.WithTimeoutCause(c.failed, recoveryTimeout+2*c.period, fmt.Errorf("some sessions were still not served after %v", recoveryTimeout))
	defer cancel()
	for _, s := range c.sessions {
		for !s.wroteSince(since) {
			if err := wire.Sleep(ctx, 50*time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeHardship returns what has happened since the last call, by the server that each session was on at that call.
func (c *crowd) takeHardship() []hardship {
	byServer := make([]hardship, len(c.dialers))
	for _, s := range c.sessions {
		s.mutex.Lock()
		byServer[s.home] = byServer[s.home].plus(s.seen)
		s.home, s.seen = s.server, hardship{}
		s.mutex.Unlock()
	}
	return byServer
}

// disperse closes the sessions, and returns the crowd's failure if it had one.
func (c *crowd) disperse() error {
	c.leaving.Store(true)
	c.running.Wait()
	defer c.fail(nil)
	return context.Cause(c.failed)
}
