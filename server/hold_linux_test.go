package server

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

const persistentRecursive zktest.WatchMode = 1

// connectPatiently asks for a session whose connection is held for longer than any test waits.
func (f *fixture) connectPatiently() *zktest.Client {
	return zktest.ConnectWith(f.t, f.Addr(), zktest.Options{Timeout: 10 * time.Minute})
}

// stopLeader stops the leader and waits for the voters to elect another, which it returns.
func (e *ensemble) stopLeader() (next *fixture) {
	e.cutPower(0, e.leaderAmongVoters())
	return e.leaderAmongVoters()
}

func (e *ensemble) leaderAmongVoters() *fixture {
	voters := ensemble{t: e.t, members: e.members[:3]}
	return voters.inMode("leader")
}

func describe(events []zktest.Reply) (described []string) {
	for _, e := range events {
		described = append(described, fmt.Sprint(e.Event, " ", e.Path))
	}
	return described
}

func event(kind jute.EventType, path string) string { return fmt.Sprint(kind, " ", path) }

func wantEvents(t *testing.T, c *zktest.Client, want ...string) {
	t.Helper()
	if got := describe(c.Events()); !slices.Equal(got, want) {
		t.Errorf("events are %q, want %q", got, want)
	}
}

func TestHeldConnectionsHearWhatChangedDuringAnElection(t *testing.T) {
	for _, test := range []struct{ sync, reactors string }{{"DIFF", "1"}, {"DIFF", "2"}, {"DIFF", "8"}, {"SNAP", "1"}, {"SNAP", "2"}, {"SNAP", "8"}} {
		t.Run(test.sync+" with "+test.reactors+" reactors", func(t *testing.T) {
			e := startEnsemble(t, settings{"snapCount": "20", "rookery.reactors": test.reactors}, nil)
			observer := e.inMode("observer")
			owner := observer.connectPatiently()
			for _, path := range []string{"/set", "/gone", "/again", "/parent", "/calm", "/tree", "/brief"} {
				owner.Create(path, "old", jute.Persistent)
			}
			oneShot, recursive, absent, ended := observer.connectPatiently(), observer.connectPatiently(), observer.connectPatiently(), observer.connectPatiently()
			oneShot.AllOK(zktest.GetData("/set", true), zktest.GetData("/gone", true), zktest.GetChildren("/gone", true),
				zktest.GetData("/again", true), zktest.GetChildren("/parent", true), zktest.GetData("/calm", true), zktest.AddWatch("/calm", 0))
			oneShot.Want(jute.NoNode, zktest.Exists("/new", true))
			oneShot.Want(jute.NoNode, zktest.Exists("/calm/never", true))
			recursive.OK(zktest.AddWatch("/tree", persistentRecursive))
			absent.Want(jute.NoNode, zktest.Exists("/brief/node", true))

			stalled, release := observer.stallSyncs()
			restart := e.cutPower(0, e.leaderAmongVoters())
			<-stalled
			send(t, owner, zktest.GetData("/set", false))
			leader := e.leaderAmongVoters()
			writer := leader.connect()
			writer.AllOK(zktest.SetData("/set", []byte("new"), -1), zktest.Create("/parent/child", nil, jute.Persistent),
				zktest.Delete("/again", -1), zktest.Create("/again", nil, jute.Persistent), zktest.Create("/new", nil, jute.Persistent), zktest.Delete("/gone", -1),
				zktest.Create("/tree/a", nil, jute.Persistent), zktest.Delete("/tree/a", -1),
				zktest.Create("/brief/node", nil, jute.Persistent), zktest.Delete("/brief/node", -1))
			zktest.ConnectWith(t, leader.Addr(), ended.Resume()).OK(zktest.CloseSession())
			restart()
			if test.sync == "SNAP" {
				e.forgetHistory()
			}
			release()

			if got := string(receive(t, owner).Data); got != "new" {
				t.Errorf("a read sent during the election returned %q", got)
			}
			wantEvents(t, oneShot, event(jute.NodeDataChanged, "/set"), event(jute.NodeChildrenChanged, "/parent"),
				event(jute.NodeDeleted, "/again"), event(jute.NodeCreated, "/new"), event(jute.NodeDeleted, "/gone"))
			ended.WantClosed()
			if test.sync == "SNAP" {
				recursive.WantClosed()
				absent.WantClosed()
			} else {
				wantEvents(t, recursive, event(jute.NodeCreated, "/tree/a"), event(jute.NodeDeleted, "/tree/a"))
				wantEvents(t, absent, event(jute.NodeCreated, "/brief/node"))
			}
			observer.connect().AllOK(zktest.SetData("/set", nil, -1), zktest.SetData("/calm", nil, -1))
			wantEvents(t, oneShot, event(jute.NodeDataChanged, "/calm"))
		})
	}
}

// forgetHistory restarts the voters from snapshots, so that only a SNAP can bring a learner up to date.
func (e *ensemble) forgetHistory() {
	c := e.leaderAmongVoters().connect()
	for _, f := range e.members[:3] {
		before := strings.Count(f.log.String(), "wrote a snapshot")
		zktest.WaitFor(e.t, "snapshots", func() bool {
			c.Set("/", "")
			return strings.Count(f.log.String(), "wrote a snapshot") >= before+2
		})
	}
	e.cutPower(0, slices.Clone(e.members[:3])...)()
	e.leaderAmongVoters()
}

func TestHeldConnectionCannotTakeBackItsSession(t *testing.T) {
	for name, request := range map[string]zktest.Request{"write": zktest.SetData("/", []byte("stale"), -1), "sync": zktest.Sync("/")} {
		t.Run(name, func(t *testing.T) {
			e := startEnsemble(t, nil, nil)
			left := e.inMode("observer").connectPatiently()
			moved := zktest.ConnectWith(t, e.inMode("follower").Addr(), left.Resume())
			leader := e.stopLeader()
			_ = left.Send(request) // It fails only if the server has already hung up.
			left.WantClosed()
			if got := moved.Get("/"); got != "" {
				t.Errorf("the root holds %q", got)
			}
			zktest.ConnectWith(t, leader.Addr(), moved.Resume()).Set("/", "fresh")
		})
	}
}

func TestHeldConnectionMayCloseItsSession(t *testing.T) {
	e := startEnsemble(t, nil, nil)
	c := e.inMode("follower").connectPatiently()
	c.Create("/lock", "", jute.Ephemeral)
	leader := e.stopLeader()
	c.OK(zktest.CloseSession())
	if leader.connect().Has("/lock") {
		t.Error("the lock outlived its session")
	}
}

func TestWithoutAQuorumHeldConnectionsAreClosed(t *testing.T) {
	e := startEnsemble(t, settings{"minSessionTimeout": "1000"}, nil)
	observer := e.inMode("observer")
	brief := zktest.Options{Timeout: 4 * time.Second}
	writing, idle := zktest.ConnectWith(t, observer.Addr(), brief), zktest.ConnectWith(t, observer.Addr(), brief)
	stalled, release := observer.stallSyncs()
	send(t, writing, zktest.SetData("/", nil, -1))
	<-stalled
	e.cutPower(0, slices.Clone(e.members[:3])...)
	writing.WantClosed()
	release()
	send(t, idle, zktest.GetData("/", false))
	idle.WantClosed()
}

func TestStoppingLeaderAnswersTheWritesThatItHasTaken(t *testing.T) {
	e := startEnsemble(t, settings{"rookery.drainTimeMs": "60000"}, nil)
	leader, idle := e.inMode("leader"), e.inMode("follower").connectPatiently()
	idle.OK(zktest.GetData("/", true))
	c := leader.connect()
	stalled, release := leader.stallSyncs()
	send(t, c, zktest.SetData("/", []byte("last"), -1))
	<-stalled
	leader.stop(nil)
	release()
	if reply := receive(t, c); reply.Code != jute.OK {
		t.Errorf("got %v", reply)
	}
	_ = leader.Close()
	if got := idle.Get("/"); got != "last" {
		t.Errorf("the root holds %q", got)
	}
	wantEvents(t, idle, event(jute.NodeDataChanged, "/"))
}
