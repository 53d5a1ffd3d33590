//go:build linux

package tools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/client"
	"rookery/internal/testing/zktest"
	"rookery/test/internal/cluster"
)

// shortTimeout is for sessions that a test waits to see expire.
const shortTimeout = 3 * time.Second

func testReconnect(t *testing.T, s stage) {
	ctx, once, always := patient(t), newRecorder(), newRecorder()
	c, p := s.behindProxy(t, client.Options{})
	id := c.SessionID()
	c.create("/set", "/deleted", "/parent", "/quiet", "/tree")
	c.get("/set", once.watch)
	c.exists("/deleted", once.watch)
	c.exists("/created", once.watch)
	c.children("/parent", once.watch)
	c.get("/quiet", once.watch)
	must(t, c.AddWatch(ctx, "/tree", client.RecursiveWatch, always.watch))

	p.deaf.Store(true)
	lost := make(chan error)
	go func() {
		_, _, err := c.Create(ctx, "/mine", nil, client.CreateOptions{Ephemeral: true})
		lost <- err
	}()
	zktest.WaitFor(t, "the create to arrive", func() bool { return s.other.exists("/mine", nil) })
	p.switchTo("")
	wantErr(t, receive(t, lost), client.ErrConnectionLoss)
	c.states.want(t, "Disconnected")
	equal(t, c.Server(), "")

	hasty, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	wantErr(t, c.Delete(hasty, "/mine", 0), context.DeadlineExceeded)
	s.other.set("/set", "x")
	must(t, s.other.Delete(ctx, "/deleted", 0))
	s.other.create("/created", "/parent/child", "/tree/missed")

	p.switchTo(s.server)
	if !c.exists("/mine", nil) || c.SessionID() != id {
		t.Error("the session or its ephemeral is gone")
	}
	caughtUp := []string{receive(t, once), receive(t, once), receive(t, once), receive(t, once)}
	slices.Sort(caughtUp)
	equal(t, caughtUp, []string{"NodeChildrenChanged /parent", "NodeCreated /created", "NodeDataChanged /set", "NodeDeleted /deleted"})
	must(t, s.other.Delete(ctx, "/quiet", 0))
	once.want(t, "NodeDeleted /quiet")
	s.other.create("/tree/seen")
	always.want(t, "Disconnected", "Connected", "NodeCreated /tree/seen")
}

// Their paths together are more than one request can hold.
func testManyWatches(t *testing.T, s stage) {
	const count = 300
	events := newRecorder()
	c, p := s.behindProxy(t, client.Options{})
	var creates []client.Op
	for i := range count {
		path := fmt.Sprint("/", strings.Repeat("x", 4000), i)
		c.exists(path, events.watch)
		creates = append(creates, client.CreateOp(path, nil, client.CreateOptions{}))
	}
	p.switchTo("")
	_, err := s.other.Pipeline(patient(t), creates...)
	must(t, err)
	p.switchTo(s.server)
	fired := map[string]bool{}
	for range count {
		fired[receive(t, events)] = true
	}
	equal(t, len(fired), count)
}

func testSilence(t *testing.T, s stage) {
	c, p := s.behindProxy(t, client.Options{SessionTimeout: shortTimeout})
	p.deaf.Store(true)
	c.states.want(t, "Disconnected")
}

func testExpiry(t *testing.T, s stage) {
	ctx, pending, gone := patient(t), newRecorder(), newRecorder()
	idle := connect(t, s.server, client.Options{SessionTimeout: shortTimeout})
	c, p := s.behindProxy(t, client.Options{SessionTimeout: shortTimeout})
	equal(t, c.SessionTimeout(), shortTimeout)
	_, _, err := c.Create(ctx, "/mine", nil, client.CreateOptions{Ephemeral: true})
	must(t, err)
	c.exists("/never", pending.watch)
	s.other.get("/mine", gone.watch)
	p.switchTo("")
	gone.want(t, "NodeDeleted /mine")
	p.switchTo(s.server)
	c.states.want(t, "Disconnected", "Expired")
	pending.want(t, "Expired")
	receive(t, c.Done())
	wantErr(t, c.Sync(ctx, "/"), client.ErrSessionExpired)
	must(t, c.Close())
	wantErr(t, c.Err(), client.ErrSessionExpired)
	must(t, idle.Sync(ctx, "/")) // Its pings have kept it alive for longer.
}

func testClose(t *testing.T, s stage) {
	ctx, closed := patient(t), make(chan error)
	c, _ := s.behindProxy(t, client.Options{})
	lock, err := c.Lock(ctx, "/lock", client.LockOptions{})
	must(t, err)
	c.exists("/mine", func(client.Event) { closed <- c.Close() })
	_, _, err = c.Create(ctx, "/mine", nil, client.CreateOptions{Ephemeral: true})
	must(t, err)
	must(t, receive(t, closed))
	wantErr(t, context.Cause(lock.Context()), client.ErrLockLost)
	must(t, lock.Unlock(ctx))
	equal(t, s.other.exists("/mine", nil), false)
	wantErr(t, c.Sync(ctx, "/"), client.ErrClosed)

	away, p := s.behindProxy(t, client.Options{})
	p.switchTo("")
	wantErr(t, away.Close(), client.ErrConnectionLoss)
}

func TestClientAvoidsOlderState(t *testing.T) { testAvoidsOlderState(t, cluster.Rookery) }

// The stale server knows the session, so only the zxid keeps the client from it. Each server is an
// ensemble of one, because a standalone Rookery server would tell the client that its session has expired.
func testAvoidsOlderState(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	const replicated = "standaloneEnabled=false"
	fresh := cluster.StartEnsemble(t, kind, 1, 0, cluster.Config{Settings: []string{replicated}}).Servers[0]
	p := startProxy(t, fresh.Addr, nil)
	c := connect(t, p.addr, client.Options{SessionTimeout: 2 * zktest.Patience})
	c.create("/old")
	p.switchTo("")
	c.states.want(t, "Disconnected")

	stale := fresh.Clone()
	stale.Config.Settings = []string{replicated, stale.Line(fresh.ID, "participant")}
	stale.Start(kind)
	stale.AwaitServing()
	// The copy has begun an epoch of its own, and the original must get past it.
	for fresh.Status().Zxid.Epoch() <= stale.Status().Zxid.Epoch() {
		fresh.Kill()
		fresh.Start(kind)
		fresh.AwaitServing()
	}
	p.switchTo(fresh.Addr)
	c.states.want(t, "Connected")
	c.create("/new")

	p.switchTo(stale.Addr)
	before := p.attempts()
	zktest.WaitFor(t, "three refusals", func() bool { return p.attempts() > before+3 })
	c.states.want(t, "Disconnected")
	equal(t, len(c.states), 0)
	p.switchTo(fresh.Addr)
	c.states.want(t, "Connected")
	equal(t, c.exists("/new", nil), true)
}
