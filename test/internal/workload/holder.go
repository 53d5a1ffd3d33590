//go:build linux

package workload

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// Holder is a quiet client, like one that holds a lock. It owns an ephemeral
// znode, watches that znode's data, and otherwise only pings.
type Holder struct {
	t              testing.TB
	path           string
	owner          jute.SessionID
	session        *session
	fired, answers atomic.Int32
	paused         atomic.Bool
	seen           atomic.Int64 // The last zxid, stored after the events up to it are counted.
}

// Hold creates path through the first of addrs and keeps its session alive
// until the test ends. A zero timeout is one that outlasts any test.
func Hold(t testing.TB, addrs []string, path string, timeout time.Duration) *Holder {
	t.Helper()
	if timeout == 0 {
		timeout = sessionTimeout
	}
	s, c := openSession(t, addrs, 0, timeout)
	c.Create(path, "held", jute.Ephemeral)
	c.OK(zktest.GetData(path, true))
	s.Wait = serverWait
	h := &Holder{t: t, path: path, owner: s.Session, session: s}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := h.run(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("the holder of %s: %v", path, err)
		}
	})
	t.Cleanup(func() {
		cancel()
		running.Wait()
		s.Close()
	})
	return h
}

func (h *Holder) run(ctx context.Context) error {
	request := zktest.Ping()
	for sleep(ctx, 50*time.Millisecond) {
		r, err := h.session.Do(request)
		for _, event := range h.session.TakeEvents() {
			if event.Event != jute.NodeDataChanged || event.Path != h.path {
				h.t.Errorf("the holder of %s got %v", h.path, event)
			}
			h.fired.Add(1)
		}
		if err == nil && r.Code == jute.OK {
			h.seen.Store(int64(r.Zxid))
			h.answers.Add(1)
			request = zktest.Ping()
			continue
		}
		for h.paused.Load() && sleep(ctx, 10*time.Millisecond) {
			continue
		}
		if err := h.session.recover(ctx, err); err != nil {
			return err
		}
		if h.fired.Load() == 0 {
			request = zktest.SetWatches(h.session.LastZxid, zktest.Watches{Data: []string{h.path}})
		}
	}
	return ctx.Err()
}

// PutOffResumes keeps the holder from resuming its session, which would make a txn, or lets it again.
func (h *Holder) PutOffResumes(putOff bool) { h.paused.Store(putOff) }

// AwaitAnswer waits until the holder has been answered once more, so its session is alive.
func (h *Holder) AwaitAnswer() {
	h.t.Helper()
	before := h.answers.Load()
	zktest.WaitFor(h.t, "an answer to the holder of "+h.path, func() bool { return h.answers.Load() > before+1 || h.t.Failed() })
}

// Check verifies through c that the znode is still held and that the watch has
// not fired. It then changes the znode twice, and the watch must fire once.
func (h *Holder) Check(c *zktest.Client) {
	h.t.Helper()
	c.OK(zktest.Sync(h.path))
	if owner := c.OK(zktest.Exists(h.path, false)).Stat.EphemeralOwner; owner != h.owner {
		h.t.Errorf("%s belongs to %v, want %v", h.path, owner, h.owner)
	}
	if fired := h.fired.Load(); fired != 0 {
		h.t.Errorf("the watch on %s fired %d times with no change", h.path, fired)
	}
	c.Set(h.path, "first")
	zktest.WaitFor(h.t, "the watch on "+h.path, func() bool { return h.fired.Load() > 0 })
	last := c.Set(h.path, "second").Mzxid
	zktest.WaitFor(h.t, "the holder to see the last change", func() bool { return jute.Zxid(h.seen.Load()) >= last })
	if fired := h.fired.Load(); fired != 1 {
		h.t.Errorf("the watch on %s fired %d times, want once", h.path, fired)
	}
}
