//go:build linux

package workload

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// Steady keeps 64 requests of every kind in flight on one connection, which must never close. It works on znodes of its
// own, so it knows each reply and each event beforehand, and a write that is lost or doubled changes the next.
type Steady struct {
	t        testing.TB
	conn     *zktest.Conn
	root     string
	cycles   atomic.Int64
	stopping atomic.Bool
	running  sync.WaitGroup
}

// cyclesInFlight of eight requests each make 64.
const cyclesInFlight = 8

// step is a request and what must come of it.
type step struct {
	request zktest.Request
	outcome jute.Code
	// events come before the reply. holds, if not nil, judges the rest of the reply.
	events int
	holds  func(*zktest.Reply) bool
}

// StartSteady starts a Steady on a server, under a root that it creates.
func StartSteady(t testing.TB, server *cluster.Server, root string) *Steady {
	t.Helper()
	c := server.Connect()
	c.Create(root, "", jute.Persistent)
	s := &Steady{t: t, conn: c.Conn, root: root}
	s.running.Go(func() {
		if err := s.run(); err != nil {
			t.Errorf("the steady client of %s on %v, after %d cycles: %v", root, server, s.cycles.Load(), err)
		}
	})
	t.Cleanup(func() {
		s.stopping.Store(true)
		s.running.Wait()
	})
	return s
}

func (s *Steady) cycle(n int32) []step {
	version, child := 2*n, fmt.Sprintf("%s/n-%010d", s.root, n)
	return []step{
		{request: zktest.GetData(s.root, true), holds: func(r *zktest.Reply) bool { return r.Stat.Version == version }},
		{request: zktest.SetData(s.root, nil, version), events: 1, holds: func(r *zktest.Reply) bool { return r.Stat.Version == version+1 }},
		{request: zktest.Sync(s.root)},
		{request: zktest.Create(s.root+"/n-", nil, jute.EphemeralSequential), holds: func(r *zktest.Reply) bool { return r.Path == child }},
		{request: zktest.Create(child, nil, jute.Persistent), outcome: jute.NodeExists},
		{request: zktest.GetChildren(s.root, true), holds: func(r *zktest.Reply) bool { return len(r.Children) == 1 }},
		{request: zktest.Multi(zktest.Delete(child, 0), zktest.SetData(s.root, nil, version+1)), events: 1},
		{request: zktest.Multi(zktest.SetData(s.root, nil, jute.AnyVersion), zktest.Check(child, 0)), outcome: jute.NoNode},
	}
}

func (s *Steady) run() error {
	var sent, answered int32
	for {
		for ; sent-answered < cyclesInFlight && !s.stopping.Load(); sent++ {
			var requests []zktest.Request
			for _, step := range s.cycle(sent) {
				requests = append(requests, step.request)
			}
			if err := s.conn.Send(requests...); err != nil {
				return err
			}
		}
		if answered == sent {
			return nil
		}
		for i, step := range s.cycle(answered) {
			reply, err := s.conn.Reply()
			if err != nil {
				return err
			}
			events := s.conn.TakeEvents()
			if reply.Outcome() != step.outcome || len(events) != step.events || step.holds != nil && !step.holds(&reply) {
				return fmt.Errorf("step %d got %v after the events %v", i, reply, events)
			}
		}
		answered++
		s.cycles.Add(1)
	}
}

// AwaitProgress waits for the replies to requests that have not been sent yet.
func (s *Steady) AwaitProgress() {
	s.t.Helper()
	goal := s.cycles.Load() + 2*cyclesInFlight
	zktest.WaitFor(s.t, "the steady client of "+s.root, func() bool { return s.cycles.Load() >= goal || s.t.Failed() })
	if s.t.Failed() {
		s.t.FailNow()
	}
}

// Stop waits for the last replies, and returns how many requests were answered.
func (s *Steady) Stop() int64 {
	s.stopping.Store(true)
	s.running.Wait()
	return s.cycles.Load() * int64(len(s.cycle(0)))
}
