//go:build linux

package workload

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// Elections is an ensemble of three whose last member leads and has no clients. Each of the
// others has Steady clients and idle watchers, none of which ever reconnects.
type Elections struct {
	*cluster.Ensemble
	// Hosts are the members with clients.
	Hosts []*cluster.Server

	t        testing.TB
	spare    *cluster.Server
	steady   []*Steady
	watchers []*zktest.Client
	ringer   *zktest.Client
	rings    []jute.Zxid
}

const bell = "/bell"

// StartElections starts the ensemble and its clients.
func StartElections(t testing.TB, watchers int) *Elections {
	t.Helper()
	ensemble := cluster.StartLedBy(t, cluster.Config{Settings: []string{"maxSessionTimeout=7200000"}}, cluster.Rookery, cluster.Rookery, cluster.Rookery)
	e := &Elections{Ensemble: ensemble, Hosts: ensemble.Servers[:2], t: t, spare: ensemble.Servers[2]}
	e.ringer = e.Hosts[0].Connect()
	e.ringer.Create(bell, "", jute.Persistent)
	for i := range watchers {
		c := zktest.ConnectWith(t, e.Hosts[i%2].Addr, zktest.Options{Timeout: 120 * zktest.Patience})
		c.OK(zktest.AddWatch(bell, zktest.Persistent))
		e.watchers = append(e.watchers, c)
	}
	for i := range 4 {
		e.steady = append(e.steady, StartSteady(t, e.Hosts[i%2], fmt.Sprint("/steady", i)))
	}
	return e
}

// Run kills the leader and has its successor step down, rounds times each, and then lets an epoch run out. The
// watchers' znode changes during each of those. between is called after each.
func (e *Elections) Run(rounds int, between func()) {
	e.t.Helper()
	for range rounds {
		e.during(e.spare.Kill, between)
		e.spare.Start(cluster.Rookery)
		e.during(e.stepDownToSpare, between)
	}
	e.spare.Stop()
	e.spare.Config.RookerySettings = []string{"rookery.epochLength=5000"}
	e.spare.Start(cluster.Rookery)
	e.during(func() {
		e.stepDownToSpare()
		zktest.WaitFor(e.t, "a rollover", func() bool { return strings.Contains(e.spare.Log(), "the epoch has no zxids left") })
	}, between)
}

func (e *Elections) stepDownToSpare() {
	e.t.Helper()
	zktest.WaitFor(e.t, "the spare member to take over", func() bool { // It may need a moment to catch up.
		leader, _ := e.Settle()
		if leader == e.spare {
			return true
		}
		_, err := leader.Admin("step-down", strconv.Itoa(e.spare.ID))
		return err == nil
	})
}

func (e *Elections) during(disturb, after func()) {
	e.t.Helper()
	if err := e.ringer.Send(zktest.SetData(bell, nil, int32(len(e.rings)))); err != nil {
		e.t.Fatal(err)
	}
	disturb()
	reply, err := e.ringer.Reply()
	if err != nil || reply.Code != jute.OK {
		e.t.Fatalf("ring %d got %v, %v", len(e.rings), reply, err)
	}
	e.rings = append(e.rings, reply.Zxid)
	for _, s := range e.steady {
		s.AwaitProgress()
	}
	after()
}

// Check stops the clients. Every watcher must have heard of every change once.
func (e *Elections) Check() {
	e.t.Helper()
	var requests int64
	for _, s := range e.steady {
		requests += s.Stop()
	}
	for _, host := range e.Hosts {
		host.AwaitZxid(e.rings[len(e.rings)-1])
	}
	for i, c := range e.watchers {
		events := c.Events()
		if len(events) != len(e.rings) {
			e.t.Fatalf("watcher %d got %d events for %d changes", i, len(events), len(e.rings))
		}
		for ring, event := range events {
			if event.Zxid != e.rings[ring] {
				e.t.Fatalf("event %d of watcher %d is %v, want one at %v", ring, i, event, e.rings[ring])
			}
		}
	}
	resent := 0
	for _, host := range e.Hosts {
		count, _ := strconv.Atoi(host.Figure("rookery_resent_batches_total"))
		resent += count
	}
	if resent == 0 {
		e.t.Error("no election found a request in flight")
	}
	e.t.Logf("%d requests answered through %d disturbances, with %d batches sent again; %d watchers heard each change once; the last epoch is %d",
		requests, len(e.rings), resent, len(e.watchers), e.rings[len(e.rings)-1].Epoch())
	e.Tree()
}
