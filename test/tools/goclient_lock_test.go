//go:build linux

package tools

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"rookery/client"
	"rookery/internal/testing/zktest"
	"rookery/test/internal/cluster"
)

// contend starts waiting for /lock, and returns once the contender is in line.
func contend(ctx context.Context, s stage, c *session, name string) <-chan *client.Lock {
	before, won := len(s.other.children("/lock", nil)), make(chan *client.Lock, 1)
	go func() {
		lock, _ := c.Campaign(ctx, "/lock", client.LockOptions{Data: []byte(name)})
		won <- lock
	}()
	awaitLine(s, before+1)
	return won
}

func awaitLine(s stage, length int) {
	zktest.WaitFor(s.other.t, "the line to change", func() bool { return len(s.other.children("/lock", nil)) == length })
}

func testLostCreate(t *testing.T, s stage) {
	ctx := patient(t)
	s.other.create("/lock")
	c, p := s.behindProxy(t, client.Options{})
	p.deaf.Store(true)
	won := contend(ctx, s, c, "")
	p.switchTo(s.server)
	lock := receive(t, won)
	equal(t, len(s.other.children("/lock", nil)), 1)

	c.states.want(t, "Disconnected", "Connected")
	p.switchTo(s.server)
	c.states.want(t, "Disconnected", "Connected")
	must(t, lock.Context().Err())
	must(t, lock.Unlock(ctx))
	wantErr(t, context.Cause(lock.Context()), context.Canceled)
	equal(t, len(s.other.children("/lock", nil)), 0)
}

func testAbandonedLock(t *testing.T, s stage) {
	s.other.create("/lock")
	held := receive(t, contend(patient(t), s, s.other, ""))
	for _, replyLost := range []bool{false, true} {
		c, p := s.behindProxy(t, client.Options{})
		p.deaf.Store(replyLost)
		ctx, cancel := context.WithCancel(patient(t))
		won := contend(ctx, s, c, "")
		cancel()
		equal(t, receive(t, won), nil)
		p.switchTo(s.server)
		awaitLine(s, 1)
	}
	must(t, held.Unlock(patient(t)))
}

func testLapsedLock(t *testing.T, s stage) {
	ctx := patient(t)
	s.other.create("/lock")
	c, p := s.behindProxy(t, client.Options{SessionTimeout: shortTimeout})
	first := receive(t, contend(ctx, s, c, ""))
	won := contend(ctx, s, connect(t, s.server+s.root, client.Options{SessionTimeout: shortTimeout}), "")
	p.switchTo("")
	second := receive(t, won)
	wantErr(t, context.Cause(first.Context()), client.ErrLockLost)
	if second.Token() <= first.Token() {
		t.Errorf("token %v follows %v", second.Token(), first.Token())
	}

	must(t, s.other.Delete(ctx, "/lock/"+s.other.children("/lock", nil)[0], client.AnyVersion))
	receive(t, second.Context().Done())
	wantErr(t, context.Cause(second.Context()), client.ErrLockLost)
	must(t, second.Unlock(ctx))
}

func testElection(t *testing.T, s stage) {
	ctx, events := patient(t), newRecorder()
	_, err := s.other.Leader(ctx, "/lock", nil)
	wantErr(t, err, client.ErrNoLeader)
	s.other.create("/lock")
	names := []string{"a", "b", "c"}
	var terms []<-chan *client.Lock
	for _, name := range names {
		terms = append(terms, contend(ctx, s, connect(t, s.server+s.root, client.Options{}), name))
	}
	for i, name := range names {
		term := receive(t, terms[i])
		leader, err := s.other.Leader(ctx, "/lock", events.watch)
		must(t, err)
		equal(t, string(leader), name)
		must(t, term.Unlock(ctx))
		if event := receive(t, events); !strings.HasPrefix(event, "NodeDeleted /lock/") {
			t.Errorf("got event %q", event)
		}
	}
}

func TestLockThroughFaults(t *testing.T) { testLockThroughFaults(t, cluster.Rookery) }

func testLockThroughFaults(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	ensemble := cluster.StartEnsemble(t, kind, 3, 0, cluster.Config{})
	var proxies []*proxy
	var addrs []string
	for _, s := range ensemble.Servers {
		proxies = append(proxies, startProxy(t, s.Addr, nil))
		addrs = append(addrs, proxies[len(proxies)-1].addr)
	}

	var holders, turns, lastToken atomic.Int64
	var contenders sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer contenders.Wait()
	defer stop()
	for range 5 {
		c := connect(t, strings.Join(addrs, ","), client.Options{SessionTimeout: zktest.Patience})
		contenders.Go(func() {
			for {
				lock, err := c.Lock(ctx, "/locks/one", client.LockOptions{})
				if err != nil {
					wantErr(t, err, context.Canceled)
					return
				}
				if holders.Add(1) != 1 || lastToken.Swap(int64(lock.Token())) >= int64(lock.Token()) {
					t.Errorf("the lock is held twice, or out of order, at token %v", lock.Token())
				}
				_ = c.Sync(lock.Context(), "/") // It only takes time, in which a second holder would show.
				holders.Add(-1)
				turns.Add(1)
				if err := lock.Unlock(t.Context()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	awaitTurns := func() {
		goal := turns.Load() + 10
		zktest.WaitFor(t, "the lock to change hands", func() bool { return turns.Load() >= goal })
	}
	for i := range 15 {
		awaitTurns()
		proxies[i%3].switchTo(ensemble.Servers[i%3].Addr)
	}
	for range 2 {
		leader, _ := ensemble.Settle()
		leader.Kill()
		ensemble.Settle()
		awaitTurns()
		leader.Start(kind)
	}
}
