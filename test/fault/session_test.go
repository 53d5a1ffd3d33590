//go:build linux

package fault

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

func TestOnlyAbandonedSessionsExpire(t *testing.T) {
	t.Parallel()
	const timeout = 4 * time.Second
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 1, cluster.Config{})
	oldLeader, followers := e.Settle()
	var holders []*workload.Holder
	for _, s := range e.Servers {
		addrs := []string{s.Addr}
		if s == oldLeader {
			addrs = append(addrs, followers[0].Addr)
		}
		holders = append(holders, workload.Hold(t, addrs, fmt.Sprint("/held", s.ID), timeout))
	}
	// Its timeout is the longer, so the holders would expire first if their pings did not reach the new leader.
	abandoned := zktest.ConnectWith(t, oldLeader.Addr, zktest.Options{Timeout: timeout + time.Second})
	abandoned.Create("/abandoned", "", jute.Ephemeral)
	oldLeader.Kill()
	oldLeader.Start(cluster.Rookery)
	e.Settle()

	witness := e.Observers[0].Connect()
	if !witness.Has("/abandoned") {
		t.Error("the election took a session's ephemeral")
	}
	wantExpiry(t, witness, abandoned, "/abandoned", e.Addrs()...)
	for _, holder := range holders {
		holder.Check(witness)
	}
	if _, ok := e.Tree()["/abandoned"]; ok {
		t.Error("an expired session's ephemeral remains")
	}
}

func TestMovedSessionCannotWriteOnItsOldConnection(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 1, cluster.Config{})
	for _, from := range e.Servers {
		for _, to := range e.Servers {
			if from == to {
				continue
			}
			path := fmt.Sprintf("/from%d-to%d", from.ID, to.ID)
			old := from.Connect()
			old.Create(path, "before", jute.Ephemeral)
			to.Connect().OK(zktest.Sync(path)) // A server refuses a client that has seen more than it has.
			moved := zktest.ConnectWith(t, to.Addr, old.Resume())

			r, err := old.Do(zktest.SetData(path, []byte("stale"), jute.AnyVersion))
			if !zktest.IsClosed(err) && r.Code != jute.SessionMoved {
				t.Errorf("%s: the old connection got %v, %v; want it closed or SessionMoved", path, r, err)
			}
			if stat := moved.Set(path, "after"); stat.Version != 1 || stat.EphemeralOwner != old.Session {
				t.Errorf("%s: %+v, want version 1 and the same owner", path, stat)
			}
		}
	}
}

func TestWrongPasswordAnywhereLeavesTheSessionAlone(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 1, cluster.Config{})
	for _, home := range e.Servers {
		rightful := home.Connect()
		for _, s := range e.Servers {
			if _, err := zktest.Dial(s.Addr, zktest.Options{Session: rightful.Session}); !errors.Is(err, zktest.ErrSessionExpired) {
				t.Errorf("%v: %v, want a refusal", s, err)
			}
			rightful.Set("/", "still mine")
		}
	}
}

func TestPipelinedWritesSeeEachOtherThroughEveryServer(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 1, cluster.Config{})
	readOnly := []jute.ACL{{Perms: jute.PermRead, Scheme: "world", ID: "anyone"}}
	for _, s := range e.Servers {
		replies, err := s.Connect().DoAll(
			zktest.Multi(zktest.Create("/e", nil, jute.Ephemeral), zktest.SetData("/e", []byte("set"), 0)),
			zktest.SetACL("/e", readOnly, 0), zktest.SetData("/e", nil, jute.AnyVersion), zktest.GetData("/e", false), zktest.CloseSession())
		if err != nil || replies[2].Code != jute.NoAuth || string(replies[3].Data) != "set" {
			t.Errorf("%v: %v, %v; want the second setData alone refused", s, replies, err)
		}
		if _, left := e.Tree()["/e"]; left {
			t.Errorf("%v: the ephemeral outlived its session", s)
		}
	}
}

func TestEveryServerSeesAWriteAfterSync(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 1, cluster.Config{})
	var clients []*zktest.Client
	for _, s := range e.Servers {
		clients = append(clients, s.Connect())
	}
	clients[0].Create("/n", "", jute.Persistent)
	for _, c := range clients {
		c.AllOK(zktest.Sync("/n"), zktest.GetData("/n", true))
	}
	for round := range 100 {
		value := fmt.Sprint(round)
		clients[round%len(clients)].Set("/n", value)
		for i, c := range clients {
			read := c.AllOK(zktest.Sync("/n"), zktest.GetData("/n", true))[1]
			if events := c.TakeEvents(); string(read.Data) != value || len(events) != 1 {
				t.Fatalf("%v: read %q after the events %v; want %q after one", e.Servers[i], read.Data, events, value)
			}
		}
	}
}

func TestSyncNeedsAQuorum(t *testing.T) {
	t.Parallel()
	workload.SyncNeedsAQuorum(t, cluster.Rookery)
}
