//go:build linux

package fault

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

var (
	smallWrite = zktest.SetData("/scratch", []byte("x"), jute.AnyVersion)
	largeRead  = zktest.GetData("/big", false)
)

func TestClientsThatNeverRead(t *testing.T) {
	t.Parallel()
	for name, misbehave := range map[string]func(port){
		"small reads":                       neverRead(2, zktest.GetData("/p", false)),
		"large reads":                       neverRead(many(25, 100), largeRead),
		"small writes":                      neverRead(2, smallWrite),
		"large writes":                      neverReadAfterLargeWrites,
		"writes with large replies":         neverRead(2, zktest.Multi(slices.Repeat([]zktest.Request{smallWrite}, 1000)...)),
		"large reads behind writes":         neverRead(many(25, 100), smallWrite, largeRead),
		"watches that they fire themselves": neverRead(2, zktest.GetData("/scratch", true), smallWrite),
		"persistent watches":                neverReadEvents,
	} {
		t.Run(name, func(t *testing.T) { withstand(t, misbehave) })
	}
}

// Each of these fills another of the server's buffers, so their costs add up.
func TestEveryKindOfFloodAtOnce(t *testing.T) {
	withstandWithin(t, 3*memoryBudget, func(p port) {
		var kinds sync.WaitGroup
		defer kinds.Wait()
		for name, misbehave := range map[string]func(port){
			"reads": neverRead(many(25, 100), smallWrite, largeRead), "writes": neverReadAfterLargeWrites,
			"events": neverReadEvents, "frames": neverFinishFrames(frameLimit - 1),
		} {
			kinds.Go(func() { p.run(name, misbehave) })
		}
	})
}

// neverRead has clients repeat the requests, until that has cost them their sessions.
func neverRead(clients int, requests ...zktest.Request) func(port) {
	return func(p port) {
		var floods sync.WaitGroup
		defer floods.Wait()
		var ephemerals []string
		for range clients {
			c := p.connect(0)
			ephemerals = append(ephemerals, c.Create("/scratch/", "", jute.EphemeralSequential))
			brief := c.Resume() // Shortened only now, so that a slow disk cannot end it early.
			brief.Timeout = time.Second
			c = zktest.ConnectWith(p.t, p.addr, brief)
			defer c.Close()
			floods.Go(func() { _ = flood(c, requests) })
		}
		witness := p.connect(0)
		zktest.WaitFor(p.t, "their sessions to expire", func() bool { return !slices.ContainsFunc(ephemerals, witness.Has) })
	}
}

// flood repeats the requests until a write fails, which the deadline left by the last request makes sure of.
func flood(conn *zktest.Client, requests []zktest.Request) error {
	var chunk []byte
	for len(chunk) < 64<<10 {
		for _, r := range requests {
			r.Xid = 1
			chunk = r.AppendFrame(chunk)
		}
	}
	for {
		if _, err := conn.Write(chunk); err != nil {
			return err
		}
	}
}

func TestReadsOfGigabytes(t *testing.T) {
	read := zktest.MultiRead(slices.Repeat([]zktest.Request{largeRead}, 4000)...)
	withstand(t, func(p port) { wantRefused(p, slices.Repeat([]zktest.Request{read}, many(4, 20))) })
}

// neverReadAfterLargeWrites sends 15 MB from each client. The kernel holds all the small replies, so only the disk can slow these clients.
func neverReadAfterLargeWrites(p port) {
	write := zktest.SetData("/scratch", make([]byte, bigSize), jute.AnyVersion).AppendFrame(nil)
	var writers sync.WaitGroup
	conns := make([]*zktest.Client, many(10, 20))
	for i := range conns {
		conns[i] = p.connect(time.Second)
		writers.Go(func() {
			for range 30 {
				_, _ = conns[i].Write(write) // It fails once the session has expired.
			}
		})
	}
	writers.Wait()
	for _, c := range conns {
		p.awaitClose(c)
	}
}

// neverReadEvents causes 50 MB of notifications for each watcher.
func neverReadEvents(p port) {
	const changes = 1000
	writer, watchers := p.connect(0), make([]*zktest.Client, many(10, 40))
	path := writer.Create("/scratch/"+strings.Repeat("n", 50<<10), "", jute.Persistent)
	for i := range watchers {
		watchers[i] = p.connect(0)
		watchers[i].OK(zktest.AddWatch(path, zktest.WatchMode(i%2)))
	}
	for range changes {
		writer.Set(path, "")
	}
	// The last few may be within the limits. None may lose an event and go on.
	closed := 0
	for _, c := range watchers {
		_, err := c.Do(zktest.Ping())
		if events := len(c.TakeEvents()); zktest.IsClosed(err) {
			closed++
		} else if err != nil || events != changes {
			p.t.Errorf("a watcher got %d of %d events: %v", events, changes, err)
		}
	}
	if closed == 0 {
		p.t.Error("no watcher was closed")
	}
}

func TestClientThatNeverReadsLosesItsSessionAndConnection(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	hung := zktest.ConnectWith(t, s.Addr, zktest.Options{Timeout: 2 * time.Second})
	hung.Create("/lock", strings.Repeat("x", 100<<10), jute.Ephemeral)
	if err := flood(hung, []zktest.Request{zktest.GetData("/lock", false)}); !zktest.IsClosed(err) {
		t.Fatalf("got %v, want the connection closed", err)
	}
	wantExpiry(t, s.Connect(), hung, "/lock", s.Addr)
}
