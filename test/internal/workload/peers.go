//go:build linux

package workload

import (
	"fmt"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// ObserverMasters moves an observer of each kind from a follower of the other kind to
// one of the leader's kind, and then through a reconfiguration and an election, under load.
func ObserverMasters(t *testing.T, leads, other cluster.Kind) {
	port := cluster.SparePort(t)
	e := cluster.NewPeers(t, 3, 2, cluster.Config{Settings: []string{fmt.Sprint("observerMasterPort=", port), "reconfigEnabled=true"}})
	first, second, leader := e.Voters[0], e.Voters[1], e.Voters[2]
	leader.Start(leads)
	first.Start(other)
	e.Settle()
	e.Observers[0].Start(leads)
	e.Observers[1].Start(other)
	e.Settle()
	second.Start(leads)
	e.Settle()
	holder := Hold(t, e.Addrs(), "/held", 0)
	load := Start(t, []string{e.Observers[0].Addr, e.Observers[1].Addr, second.Addr}, 100*time.Millisecond)

	wantServedBy(t, e, first, port)
	load.AwaitProgress()
	first.Kill()
	wantServedBy(t, e, second, port)
	load.AwaitProgress()

	e.Reconfigure(e.Observers[0], "", "9", "")
	load.AwaitProgress()
	for _, s := range e.Observers {
		if s.Kind == cluster.Java {
			s.Kill() // A Java master that has just been synced can leave it with a hole in its history.
		}
	}
	first.Restart(other)
	e.Settle()
	leader.Kill()
	e.Settle()
	load.Stop()
	load.Check(e.Tree())
	holder.Check(second.Connect())
}

// wantServedBy also checks what only an observer master can get wrong: that each answer
// goes to the right observer, and that session touches reach the leader.
func wantServedBy(t *testing.T, e *cluster.Ensemble, master *cluster.Server, port int) {
	t.Helper()
	zktest.WaitFor(t, "the observers to turn to "+master.String(), func() bool { return master.AcceptedOn(port) == len(e.Observers) })
	e.Settle()
	// The silent session is the youngest, so the others have outlived their timeouts when it expires.
	short := zktest.Options{Timeout: 3 * time.Second}
	var clients []*zktest.Client
	for _, s := range append([]*cluster.Server{master}, e.Observers...) {
		clients = append(clients, zktest.ConnectWith(t, s.Addr, zktest.ConnectWith(t, master.Addr, short).Resume()))
	}
	short.Timeout += time.Second
	silent := zktest.ConnectWith(t, e.Observers[0].Addr, short).Create("/silent", "", jute.EphemeralSequential)
	zktest.WaitFor(t, "a silent session to expire", func() (expired bool) {
		for _, c := range clients {
			c.OK(zktest.Sync("/"))
			expired = c.Call(zktest.Exists(silent, false)).Code == jute.NoNode
		}
		return expired
	})
	for _, c := range clients {
		c.Create("/alive", "", jute.EphemeralSequential)
		c.OK(zktest.CloseSession())
	}
	if master.Kind != cluster.Java {
		wantMovedSessionsRefused(t, append([]*cluster.Server{master}, e.Observers...))
	}
}

// wantMovedSessionsRefused moves sessions among servers that share one link to the leader, which cannot tell them apart.
func wantMovedSessionsRefused(t *testing.T, servers []*cluster.Server) {
	t.Helper()
	for i, from := range servers {
		to, old := servers[(i+1)%len(servers)], from.Connect()
		path := old.Create("/moved", "", jute.EphemeralSequential)
		to.AwaitZxid(old.LastZxid)
		moved := zktest.ConnectWith(t, to.Addr, old.Resume())
		moved.Set(path, "newer")
		stale := zktest.Multi(zktest.SetData(path, []byte("stale"), jute.AnyVersion))
		stale.Xid = 1000 // Java would take the refusal for its answer to a request of the new connection that has the same xid.
		if r, err := old.Do(stale); !zktest.IsClosed(err) && r.Outcome() == jute.OK {
			t.Errorf("from %v to %v: the old connection got %v, %v; want a refusal", from, to, r, err)
		}
		if got := moved.AllOK(zktest.Sync(path), zktest.GetData(path, false), zktest.CloseSession())[1].Data; string(got) != "newer" {
			t.Errorf("from %v to %v: the node holds %q", from, to, got)
		}
	}
}
