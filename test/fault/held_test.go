//go:build linux

package fault

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

func TestHeldConnectionsUnderLoad(t *testing.T) { holdUnderLoad(t, cluster.Rookery) }

// holdUnderLoad ends one leader after another, by kill -9 and by SIGTERM in turn.
// Every Rookery server that survives must keep its readers and their watches.
func holdUnderLoad(t *testing.T, others cluster.Kind) {
	t.Parallel()
	e := cluster.StartLedBy(t, cluster.Config{}, others, cluster.Rookery, cluster.Rookery)
	load := workload.Start(t, e.Addrs(), 10*time.Millisecond)
	for round := range 4 {
		leader, followers := e.Settle()
		var readers []*workload.Reader
		for _, s := range followers {
			if s.Kind == cluster.Rookery {
				readers = append(readers, workload.Read(t, s.Addr))
			}
		}
		load.AwaitProgress()
		if round%2 == 0 {
			leader.Kill()
		} else {
			leader.Stop()
		}
		next, _ := e.Settle()
		load.AwaitProgress()
		for _, r := range readers {
			r.Stop(next.Status().Zxid)
		}
		leader.Start(leader.Kind)
	}
	e.Settle()
	load.Stop()
	load.Check(e.Tree())
}

func TestObserverHoldsConnections(t *testing.T) {
	survive(t, func(e *cluster.Ensemble, load *workload.Load) {
		reader := workload.Read(t, e.Observers[0].Addr)
		for range 3 {
			leader, _ := e.Settle()
			leader.Kill()
			load.AwaitProgress()
			start(leader)
		}
		leader, _ := e.Settle()
		reader.Stop(leader.Status().Zxid)
	})
}

// absence keeps one Rookery server, with its connections held, out of an ensemble that goes on without it.
type absence struct {
	*cluster.Ensemble
	t      *testing.T
	holder *cluster.Server
	others []*cluster.Server
}

func newAbsence(t *testing.T, others cluster.Kind, settings ...string) *absence {
	e := cluster.StartLedBy(t, cluster.Config{Settings: settings}, others, cluster.Rookery, others)
	return &absence{Ensemble: e, t: t, holder: e.Servers[0], others: e.Servers[1:]}
}

func (a *absence) loseQuorum() {
	kill(a.others...)
	awaitNotServing(a.t, a.holder)
}

// goOnWithout freezes the holder and returns the leader that the others then elect.
func (a *absence) goOnWithout() *cluster.Server {
	a.holder.Pause()
	return a.startOthers()
}

func (a *absence) startOthers() *cluster.Server {
	for _, s := range a.others {
		s.Start(s.Kind)
	}
	leader, _ := a.Settle()
	return leader
}

// forgetHistory restarts the others from a snapshot, so that they cannot send a DIFF.
func (a *absence) forgetHistory() {
	for _, s := range a.others {
		s.ForceSnapshot()
	}
	kill(a.others...)
	a.startOthers()
}

func (a *absence) end() {
	a.holder.Continue()
	a.Settle()
}

func TestHeldWatchesFireOnceForWhatWasMissed(t *testing.T) { holdThroughSyncs(t, cluster.Rookery) }

// heldWatch is a watch on a subtree of its own, which begins as root and root/node.
type heldWatch struct {
	name string
	// set, missed and later come before, during and after the absence.
	set, missed, later []zktest.Request
	// The events are listed as "TYPE PATH".
	missedEvents, laterEvents []string
	// uncertain means that a snapshot cannot show what was missed, so the connection must close.
	uncertain bool
}

func heldWatches(root string) []heldWatch {
	node, absent, child := root+"/node", root+"/absent", root+"/node/child"
	do := func(requests ...zktest.Request) []zktest.Request { return requests }
	create := func(path string) zktest.Request { return zktest.Create(path, nil, jute.Persistent) }
	set, remove := zktest.SetData(node, nil, jute.AnyVersion), zktest.Delete(node, jute.AnyVersion)
	data, children := zktest.GetData(node, true), zktest.GetChildren(node, true)
	persistent, recursive := zktest.AddWatch(node, zktest.Persistent), zktest.AddWatch(root, zktest.Recursive)
	changed, deleted := eventName(jute.NodeDataChanged, node), eventName(jute.NodeDeleted, node)
	return []heldWatch{
		{name: "data, changed twice", set: do(data), missed: do(set, set), missedEvents: []string{changed}, later: do(set)},
		{name: "data, unchanged", set: do(data), missed: do(create(child), zktest.SetACL(node, zktest.OpenACL, 0)), later: do(set), laterEvents: []string{changed}},
		{name: "data and children, deleted", set: do(data, children), missed: do(remove), missedEvents: []string{deleted}, later: do(create(node))},
		{name: "data, deleted and made again", set: do(data), missed: do(remove, create(node)), missedEvents: []string{deleted}, later: do(set)},
		{name: "children, changed", set: do(children), missed: do(create(child)), missedEvents: []string{eventName(jute.NodeChildrenChanged, node)}, later: do(create(child + "2"))},
		{name: "children, unchanged", set: do(children), missed: do(set), later: do(create(child)), laterEvents: []string{eventName(jute.NodeChildrenChanged, node)}},
		{name: "exists, created", set: do(zktest.Exists(absent, true)), missed: do(create(absent)), missedEvents: []string{eventName(jute.NodeCreated, absent)}, later: do(zktest.Delete(absent, 0))},
		{name: "exists, still absent", set: do(zktest.Exists(absent, true)), missed: do(set), later: do(create(absent)), laterEvents: []string{eventName(jute.NodeCreated, absent)}},
		{name: "exists, came and went", set: do(zktest.Exists(absent, true)), missed: do(create(absent), zktest.Delete(absent, 0)),
			missedEvents: []string{eventName(jute.NodeCreated, absent)}, later: do(create(absent)), uncertain: true},
		{name: "persistent, unchanged", set: do(persistent), missed: do(create(absent)), later: do(set, set), laterEvents: []string{changed, changed}},
		{name: "persistent, changed twice", set: do(persistent), missed: do(set, set), missedEvents: []string{changed, changed},
			later: do(set), laterEvents: []string{changed}, uncertain: true},
		{name: "recursive", set: do(recursive), missed: do(set, remove, create(absent)), missedEvents: []string{changed, deleted, eventName(jute.NodeCreated, absent)},
			later: do(create(node)), laterEvents: []string{eventName(jute.NodeCreated, node)}, uncertain: true},
	}
}

func eventName(event jute.EventType, path string) string { return fmt.Sprint(event, " ", path) }

func holdThroughSyncs(t *testing.T, others cluster.Kind) {
	t.Parallel()
	for sync, settings := range map[string][]string{"DIFF": nil, "SNAP": {"snapCount=200", "forceSnapshotSync=true"}} {
		t.Run(sync, func(t *testing.T) {
			t.Parallel()
			a := newAbsence(t, others, settings...)
			a.holder.Connect().Create("/fresh", "stale", jute.Persistent)
			watches := map[*zktest.Client]heldWatch{}
			for i := range heldWatches("") {
				root, c := fmt.Sprint("/case", i), a.holder.Connect()
				c.AllOK(zktest.Create(root, nil, jute.Persistent), zktest.Create(root+"/node", nil, jute.Persistent))
				watches[c] = heldWatches(root)[i]
				for _, request := range watches[c].set {
					c.Call(request)
				}
			}

			a.loseQuorum()
			for c := range watches {
				if err := c.Send(zktest.GetData("/fresh", false)); err != nil {
					t.Fatal(err)
				}
			}
			writer := a.goOnWithout().Connect()
			for _, w := range watches {
				writer.AllOK(w.missed...)
			}
			writer.Set("/fresh", "fresh")
			if sync == "SNAP" {
				a.forgetHistory()
			}
			a.end()
			if syncs := a.holder.Syncs(); syncs[len(syncs)-1] != sync {
				t.Fatalf("%v was synced by %q, want %s last", a.holder, syncs, sync)
			}

			writer = a.holder.Connect()
			for c, w := range watches {
				if sync == "SNAP" && w.uncertain {
					c.WantClosed()
					continue
				}
				if r, err := c.Reply(); err != nil || string(r.Data) != "fresh" {
					t.Fatalf("%s: the held read got %v, %v; want the newest data", w.name, r, err)
				}
				wantEvents(t, w.name, c.TakeEvents(), w.missedEvents)
				writer.AllOK(w.later...)
				wantEvents(t, w.name+", later", c.Events(), w.laterEvents)
			}
		})
	}
}

func wantEvents(t *testing.T, name string, events []zktest.Reply, want []string) {
	t.Helper()
	var got []string
	for _, event := range events {
		got = append(got, eventName(event.Event, event.Path))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: got the events %q, want %q", name, got, want)
	}
}

func TestHeldConnectionLosesASessionThatMovedOrEnded(t *testing.T) {
	holdLostSessions(t, cluster.Rookery)
}

func holdLostSessions(t *testing.T, others cluster.Kind) {
	t.Parallel()
	a := newAbsence(t, others)
	moved, ended, stayed := a.holder.Connect(), a.holder.Connect(), a.holder.Connect()
	for i, c := range []*zktest.Client{moved, ended, stayed} {
		c.Create(fmt.Sprint("/lock", i), "", jute.Ephemeral)
	}
	a.loseQuorum()
	leader := a.goOnWithout()
	elsewhere := zktest.ConnectWith(t, leader.Addr, moved.Resume())
	zktest.ConnectWith(t, leader.Addr, ended.Resume()).OK(zktest.CloseSession())
	a.end()

	ended.WantClosed()
	if r, err := moved.Do(zktest.SetData("/lock0", nil, jute.AnyVersion)); !zktest.IsClosed(err) && r.Code != jute.SessionMoved {
		t.Errorf("a write on the old connection got %v, %v; want it closed or SessionMoved", r, err)
	}
	if version := elsewhere.Set("/lock0", "").Version; version != 1 {
		t.Errorf("the version is %d: the old connection has written", version)
	}

	// After a Java leader, the first write costs a held connection, but never its session, and must not happen twice.
	stayed.OK(zktest.Exists("/lock2", false))
	write := zktest.SetData("/lock2", nil, 0)
	if r, err := stayed.Do(write); zktest.IsClosed(err) && others == cluster.Java {
		zktest.ConnectWith(t, a.holder.Addr, stayed.Resume()).OK(write)
	} else if err != nil || r.Code != jute.OK {
		t.Errorf("the first write got %v, %v", r, err)
	}
}

func TestHoldEndsInProportionToTheSessionTimeout(t *testing.T) {
	t.Parallel()
	a := newAbsence(t, cluster.Rookery)
	brief, patient := zktest.ConnectWith(t, a.holder.Addr, zktest.Options{Timeout: 6 * time.Second}), a.holder.Connect()
	a.loseQuorum()
	for _, c := range []*zktest.Client{brief, patient} {
		_ = c.Send(zktest.GetChildren("/", false)) // It fails only if the server has already hung up.
	}
	brief.WantClosed()
	a.startOthers()
	if r, err := patient.Reply(); err != nil || !slices.Equal(r.Children, []string{"zookeeper"}) {
		t.Errorf("a client with a longer timeout got %v, %v", r, err)
	}
}
