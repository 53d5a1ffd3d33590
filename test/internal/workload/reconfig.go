//go:build linux

package workload

import (
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// GrowAndShrink takes three servers under load to five and back to three, removing
// the leader each time. Servers 3 and 4 are of the first kind, and the rest of the second.
// The survivors then restart as each other's kind, on the config files that they wrote.
func GrowAndShrink(t *testing.T, leads, other cluster.Kind) {
	e := cluster.StartLedBy(t, cluster.Reconfigurable, leads, other, other)
	watcher := e.Servers[0].Connect()
	watcher.OK(zktest.GetData(cluster.ConfigPath, true))
	joiners := []*cluster.Server{e.StartJoiner(leads, 4), e.StartJoiner(other, 5)}
	holder := Hold(t, e.Addrs(), "/held", 0)
	load := Start(t, e.Addrs(), 20*time.Millisecond)
	load.AwaitProgress()

	e.Reconfigure(e.Servers[0], joiners[0].As("participant")+","+joiners[1].As("participant"), "", "")
	e.Voters = append(e.Voters, joiners...)
	if event := watcher.NextEvent(); event.Event != jute.NodeDataChanged || event.Path != cluster.ConfigPath {
		t.Errorf("the watch on the membership got %v", event)
	}
	e.WantMembers(e.Lines()...)
	for round := range 2 {
		load.AwaitProgress()
		leader, followers := e.Settle()
		t.Logf("removing the leader, %v", leader)
		e.Remove([]*cluster.Server{followers[0], leader}[round], leader)
		e.WantMembers(e.Lines()...)
	}

	for _, s := range e.Servers {
		load.AwaitProgress()
		s.Kill()
		s.Restart(map[cluster.Kind]cluster.Kind{other: leads, leads: other}[s.Kind])
		e.Settle()
	}
	e.WantMembers(e.Lines()...)
	load.Stop()
	load.Check(e.Tree())
	holder.Check(e.Servers[0].Connect())
}

// ChangeRolesAndPorts makes each kind of change to a member that stays, under load. Server 3, of the first kind, leads at first.
func ChangeRolesAndPorts(t *testing.T, leads, other cluster.Kind) {
	e := cluster.StartLedBy(t, cluster.Reconfigurable, leads, other, other)
	wantRefusals(t, e)
	one, two, three := e.Servers[0], e.Servers[1], e.Servers[2]
	load := Start(t, []string{two.Addr}, 20*time.Millisecond)
	change := func(joining, members string, voters, observers []*cluster.Server) {
		t.Helper()
		load.AwaitProgress()
		e.Reconfigure(two, joining, "", members)
		e.Voters, e.Observers = voters, observers
	}
	all := slices.Clone(e.Servers)

	change(one.As("observer"), "", all[1:], all[:1])
	e.WantMembers(e.Lines()...)
	change(one.As("participant"), "", all, nil) // It hears of this one as an observer.
	e.WantMembers(e.Lines()...)
	for _, s := range []*cluster.Server{one, three} {
		s.MovePorts()
		change(s.As("participant"), "", all, nil)
		e.WantMembers(e.Lines()...)
	}

	groups := []string{"group.1=1:2:3", "weight.1=1", "weight.2=3", "weight.3=1"}
	change("", strings.Join(append(e.Lines(), groups...), ","), all, nil)
	e.Settle()
	two.ConnectAsSuper().Want(jute.BadArguments, zktest.Reconfig("", "1", "", -1))
	one.Kill()
	three.Kill()
	load.AwaitProgress() // Server 2 alone has most of the weight.
	one.Restart(leads)
	three.Restart(other)
	e.Settle()
	load.Stop()
	load.Check(e.Tree())
}

// wantRefusals has each request break two rules where it can, to show which is checked first.
func wantRefusals(t *testing.T, e *cluster.Ensemble) {
	const absent = "server.7=127.0.0.1:1:2;3,server.8=127.0.0.1:4:5;6,server.9=127.0.0.1:7:8;9"
	plain, super := e.Servers[0].Connect(), e.Servers[2].ConnectAsSuper()
	for _, tt := range []struct {
		name    string
		request zktest.Request
		want    jute.Code
	}{
		{"an old version, and a bad line", zktest.Reconfig("nonsense", "", "", 5), jute.BadVersion},
		{"a bad line", zktest.Reconfig("nonsense", "", "", -1), jute.BadArguments},
		{"no client port", zktest.Reconfig("server.4=127.0.0.1:1:2", "", "", -1), jute.BadArguments},
		{"one port twice", zktest.Reconfig("server.4=127.0.0.1:1:1;3", "", "", -1), jute.BadArguments},
		{"an unknown key", zktest.Reconfig("", "", absent+",tickTime=1", -1), jute.BadArguments},
		{"one voter left", zktest.Reconfig("", "1,2", "", -1), jute.BadArguments},
		{"most new voters absent", zktest.Reconfig(absent, "", "", -1), jute.NewConfigNoQuorum},
		{"every new voter absent", zktest.Reconfig("", "", absent, -1), jute.NewConfigNoQuorum},
		{"no permission", zktest.Reconfig("", "1", "", -1), jute.NoAuth},
	} {
		if got := plain.Call(tt.request).Code; got != tt.want {
			t.Errorf("%s: got %v, want %v", tt.name, got, tt.want)
		}
	}
	e.WantMembers(e.Lines()...)

	// A grant on the znode lets others reconfigure, and removing a server that is no member changes only the version.
	super.OK(zktest.SetACL(cluster.ConfigPath, []jute.ACL{{Perms: jute.PermRead | jute.PermWrite, Scheme: "world", ID: "anyone"}}, jute.AnyVersion))
	r := plain.OK(zktest.Reconfig("", "9", "", -1))
	if r.Stat.Version != -1 || r.Stat.Mzxid != r.Zxid || string(r.Data) != plain.Get(cluster.ConfigPath) {
		t.Errorf("a reconfig returned %v", r)
	}
}

// GroupsDecide shows that a quorum is most of the groups in zoo.cfg, and not most of the servers.
func GroupsDecide(t *testing.T, kinds ...cluster.Kind) {
	e := cluster.NewPeers(t, 5, 0, cluster.Config{Settings: []string{"group.1=1:2:3", "group.2=4", "group.3=5", "syncLimit=15"}})
	e.StartInTurn(kinds...)
	large, small := e.Servers[:3], e.Servers[3:]
	load := Start(t, e.Addrs(), 20*time.Millisecond)
	restart := func(servers []*cluster.Server) {
		for _, s := range servers {
			s.Start(s.Kind)
		}
		e.Settle()
	}

	for _, s := range large {
		s.Kill()
	}
	load.AwaitProgress()
	restart(large)

	for _, s := range small {
		s.Kill()
	}
	for _, s := range large {
		zktest.WaitFor(t, s.String()+" to stop serving", func() bool { return s.Status().Mode == "" })
	}
	restart(small[:1])
	load.Stop()
	load.Check(e.Tree())
}
