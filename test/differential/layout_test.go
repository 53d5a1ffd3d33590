//go:build linux && interop

package differential

import (
	"cmp"
	"fmt"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// layout is a standalone server, or a follower and its leader. Clients use the
// follower, so that every write crosses from one server to the other and back.
type layout struct {
	serving, leader cluster.Kind
	// observes moves the clients to an observer, which that follower serves on observerMasterPort.
	observes bool
}

// layouts are all that have a Rookery server and no observer, the standalone one first.
var layouts = []layout{
	{serving: cluster.Rookery},
	{serving: cluster.Rookery, leader: cluster.Rookery},
	{serving: cluster.Rookery, leader: cluster.Java},
	{serving: cluster.Java, leader: cluster.Rookery},
}

func (l layout) isEnsemble() bool { return l.leader != "" }

// writer is the kind that checks writes.
func (l layout) writer() cluster.Kind { return cmp.Or(l.leader, l.serving) }

func (l layout) inJava() layout {
	if l.isEnsemble() {
		return layout{serving: cluster.Java, leader: cluster.Java, observes: l.observes}
	}
	return layout{serving: cluster.Java}
}

func (l layout) String() string {
	if l.observes {
		return string(l.serving) + " observes through a follower"
	}
	if l.isEnsemble() {
		return string(l.serving) + " follows " + string(l.leader)
	}
	return string(l.serving) + " alone"
}

// deployment is a running layout. It stands for the server that clients use.
type deployment struct {
	*cluster.Server
	servers []*cluster.Server // The last one leads.
	await   func()
}

func (l layout) start(t *testing.T, config cluster.Config) *deployment {
	if !l.isEnsemble() {
		s := cluster.Standalone(t, l.serving, config)
		return &deployment{Server: s, servers: []*cluster.Server{s}, await: s.AwaitServing}
	}
	if l.observes {
		return l.startWithObserver(t, config)
	}
	e := cluster.StartLedBy(t, config, l.leader, l.serving)
	return &deployment{Server: e.Servers[0], servers: e.Servers, await: func() {
		if leader, _ := e.Settle(); leader != e.Servers[1] {
			t.Fatalf("%v took the lead", leader)
		}
	}}
}

func (l layout) startWithObserver(t *testing.T, config cluster.Config) *deployment {
	port := cluster.SparePort(t)
	config.Settings = append([]string{fmt.Sprint("observerMasterPort=", port)}, config.Settings...)
	e := cluster.NewPeers(t, 2, 1, config)
	master, leader := e.Voters[0], e.Voters[1]
	await := func() {
		if elected, _ := e.Settle(); elected != leader {
			t.Fatalf("%v took the lead", elected)
		}
		zktest.WaitFor(t, "the observer to use "+master.String(), func() bool { return master.AcceptedOn(port) == 1 })
	}
	e.StartInTurn(l.serving, l.leader, l.serving)
	await()
	return &deployment{Server: e.Observers[0], servers: []*cluster.Server{e.Observers[0], master, leader}, await: await}
}

func (d *deployment) leader() *cluster.Server { return d.servers[len(d.servers)-1] }

func (d *deployment) epoch() jute.Epoch { return d.leader().Status().Zxid.Epoch() }

// restart kills the servers, which must be at rest, and waits until they serve again.
func (d *deployment) restart() {
	for _, s := range d.servers {
		s.Kill()
	}
	for _, s := range d.servers {
		s.Start(s.Kind)
	}
	d.await()
}
