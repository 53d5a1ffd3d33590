//go:build linux

package fault

import (
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"rookery/internal/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func TestClientsThatNeverRead(t *testing.T) {
	set, getBig := zktest.SetData("/scratch", []byte("x"), jute.AnyVersion), zktest.GetData("/big", false)
	for _, tt := range []struct {
		name     string
		clients  int
		requests []zktest.Request
	}{
		{"small reads", 2, []zktest.Request{zktest.GetData("/p", false)}},
		{"large reads", 100, []zktest.Request{getBig}},
		{"small writes", 2, []zktest.Request{set}},
		{"writes with large replies", 2, []zktest.Request{zktest.Multi(slices.Repeat([]zktest.Request{set}, 1000)...)}},
		{"large reads behind writes", 100, []zktest.Request{set, getBig}},
		{"watches that they fire themselves", 2, []zktest.Request{zktest.GetData("/scratch", true), set}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			withstand(t, func(p port) {
				var floods sync.WaitGroup
				defer floods.Wait()
				for range tt.clients {
					c := p.connect(0)
					c.Create("/scratch/", "", jute.EphemeralSequential)
					brief := c.Resume() // Shortened only now, so that a slow disk cannot end it early.
					brief.Timeout = time.Second
					c = zktest.ConnectWith(p.t, p.addr, brief)
					defer c.Close()
					floods.Go(func() { _ = flood(p.t, c, tt.requests) })
				}
				witness := p.connect(0)
				zktest.WaitFor(p.t, "their sessions to expire", func() bool { return witness.OK(zktest.Exists("/scratch", false)).Stat.NumChildren == 0 })
			})
		})
	}
}

// flood repeats the requests until a write fails.
func flood(t *testing.T, conn net.Conn, requests []zktest.Request) error {
	const limit = 256 << 20 // Far above what the kernel's buffers hold.
	var chunk []byte
	for len(chunk) < 64<<10 {
		for _, r := range requests {
			r.Xid = 1
			chunk = r.AppendFrame(chunk)
		}
	}
	for sent := 0; sent < limit; sent += len(chunk) {
		if _, err := conn.Write(chunk); err != nil {
			return err
		}
	}
	t.Error("the server never pushed back on a client that does not read")
	return nil
}

func TestReadsOfGigabytes(t *testing.T) {
	read := zktest.MultiRead(slices.Repeat([]zktest.Request{zktest.GetData("/big", false)}, 4000)...)
	withstand(t, func(p port) { wantRefused(p, slices.Repeat([]zktest.Request{read}, 20)) })
}

// Their replies are so small that the kernel holds them all, so only the disk can slow these clients.
func TestLargeWritesThatAreNeverRead(t *testing.T) {
	const clients, each = 20, 30 // 300 MB.
	write := zktest.SetData("/scratch", make([]byte, bigSize), jute.AnyVersion).AppendFrame(nil)
	withstand(t, func(p port) {
		var writers sync.WaitGroup
		var conns []*zktest.Client
		for range clients {
			c := p.connect(time.Second)
			conns = append(conns, c)
			writers.Go(func() {
				for range each {
					_, _ = c.Write(write) // It fails once the session has expired.
				}
			})
		}
		writers.Wait()
		for _, c := range conns {
			p.awaitClose(c)
		}
	})
}

func TestWatchersThatNeverRead(t *testing.T) {
	const changes = 1000 // 2 GB of notifications.
	withstand(t, func(p port) {
		writer, watchers := p.connect(0), make([]*zktest.Client, 40)
		path := writer.Create("/scratch/"+strings.Repeat("n", 50<<10), "", jute.Persistent)
		for i := range watchers {
			watchers[i] = p.connect(0)
			watchers[i].OK(zktest.AddWatch("/scratch", zktest.Recursive))
		}
		for range changes {
			writer.Set(path, "")
		}
		// The last few may be within the limits. None may lose an event and go on.
		closed := 0
		for _, c := range watchers {
			if _, err := c.Do(zktest.Ping()); zktest.IsClosed(err) {
				closed++
			} else if events := len(c.TakeEvents()); err != nil || events != changes {
				p.t.Errorf("a watcher got %d of %d events: %v", events, changes, err)
			}
			c.TakeEvents()
		}
		if closed == 0 {
			p.t.Error("no watcher was closed")
		}
	})
}

func TestClientThatNeverReadsLosesItsSessionAndConnection(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	hung := zktest.ConnectWith(t, s.Addr, zktest.Options{Timeout: 2 * time.Second})
	hung.Create("/lock", strings.Repeat("x", 100<<10), jute.Ephemeral)
	if err := flood(t, hung, []zktest.Request{zktest.GetData("/lock", false)}); !zktest.IsClosed(err) {
		t.Fatalf("got %v, want the connection closed", err)
	}
	wantExpiry(t, s.Connect(), hung, "/lock", s.Addr)
}
