//go:build linux

package workload

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// Reader follows a Load's registers with one-shot watches, on one connection that must never close.
//
// Every read sets its watch again. So between two reads of a register exactly
// one event must come if it changed, and none if it did not.
type Reader struct {
	t    testing.TB
	conn *zktest.Conn
	stop func()
	seen atomic.Int64 // The last zxid, stored once everything up to it is checked.
	// stats and events are as of the last reply, by the event that tells of a change.
	stats  map[change]jute.Stat
	events map[change]int
}

type change struct {
	event jute.EventType
	path  string
}

// Read starts a Reader at addr. The load must have started.
func Read(t testing.TB, addr string) *Reader {
	t.Helper()
	c := zktest.ConnectWith(t, addr, zktest.Options{Timeout: sessionTimeout})
	c.OK(zktest.Sync("/load"))
	r := &Reader{t: t, conn: c.Conn, stats: map[change]jute.Stat{}, events: map[change]int{}}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for register := 0; sleep(ctx, time.Millisecond); register = (register + 1) % registers {
			if err := r.read(registerPath(register)); err != nil && ctx.Err() == nil {
				t.Errorf("the reader at %s: %v", addr, err)
				return
			}
		}
	})
	r.stop = func() {
		cancel()
		c.Close()
		running.Wait()
	}
	t.Cleanup(r.stop)
	return r
}

func (r *Reader) read(path string) error {
	if err := r.conn.Send(zktest.GetData(path, true), zktest.GetChildren2(path, true)); err != nil {
		return err
	}
	for _, watched := range []change{{jute.NodeDataChanged, path}, {jute.NodeChildrenChanged, path}} {
		reply, err := r.conn.Reply()
		if err != nil {
			return err
		}
		for _, event := range r.conn.TakeEvents() {
			r.events[change{event.Event, event.Path}]++
		}
		before, armed := r.stats[watched]
		if reply.Code != jute.OK || reply.Zxid < jute.Zxid(r.seen.Load()) || reply.Stat.Version < before.Version {
			return fmt.Errorf("after zxid %v and %+v, a stale read: %.300s", jute.Zxid(r.seen.Load()), before, reply)
		}
		want := 0
		if armed && reply.Stat != before { // Each write changes both the data and the children.
			want = 1
		}
		if got := r.events[watched]; got != want {
			return fmt.Errorf("%d events %+v between %+v and %+v", got, watched, before, reply.Stat)
		}
		r.stats[watched], r.events[watched] = reply.Stat, 0
		r.seen.Store(int64(reply.Zxid))
	}
	return nil
}

// Stop ends the Reader, once it has read past zxid.
func (r *Reader) Stop(zxid jute.Zxid) {
	r.t.Helper()
	zktest.WaitFor(r.t, "the reader to catch up", func() bool { return jute.Zxid(r.seen.Load()) > zxid || r.t.Failed() })
	r.stop()
}
