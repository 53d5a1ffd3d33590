package sequence

import (
	"testing"

	"rookery/internal/model/membership"
	"rookery/internal/model/tree"
	"rookery/internal/replication"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/shared"
)

// Where a request has two faults, the case says which of them Java reports.
func TestARequestBecomesATxnOrARefusal(t *testing.T) {
	type requests = []zktest.Request
	noACL := func(path string, mode jute.CreateMode) zktest.Request { return zktest.Create2(path, nil, nil, mode) }
	withTTL := func(mode jute.CreateMode, millis int64) zktest.Request {
		return zktest.CreateTTL("/t", nil, zktest.OpenACL, mode, millis)
	}
	numbered := zktest.Create("/a/b/n", nil, jute.PersistentSequential)
	extended := func(r *rig) { r.options.ExtendedTypes = true }
	noRoom := func(r *rig) { r.state.Budget.Total = shared.BaseBytes }
	quota := func(r *rig) {
		r.options.EnforceQuota = true
		limits, stats := stagetest.Create("/zookeeper/quota/q/zookeeper_limits"), stagetest.Create("/zookeeper/quota/q/zookeeper_stats")
		limits.Data, stats.Data = []byte("count=-1,bytes=-1=;byteHardLimit=2;countHardLimit=2"), []byte("count=0,bytes=0")
		stagetest.Apply(r.t, r.state, stagetest.Next(r.state, stagetest.Create("/q"), stagetest.Create("/zookeeper/quota/q"), limits, stats))
	}
	tests := []struct {
		name  string
		setUp func(*rig)
		send  requests
		want  string
	}{
		{"unknown flags come before the ACL", nil, requests{noACL("/x", 7)}, "BadArguments"},
		{"a path with no parent comes before the ACL", nil, requests{noACL("x", 0)}, "BadArguments"},
		{"an empty ACL comes before a missing parent", nil, requests{noACL("/none/x", 0)}, "InvalidACL"},
		{"a missing parent comes before a bad name", nil, requests{create("/none/..")}, "NoNode"},
		{"the parent's ACL comes before a bad name", nil, requests{create("/private/..")}, "NoAuth"},
		{"the parent's ACL comes before an existing node", nil, requests{create("/private/x")}, "NoAuth"},
		{"a bad name comes before an ephemeral parent", nil, requests{create("/e/..")}, "BadArguments"},
		{"an ephemeral has no children", nil, requests{create("/e/x")}, "NoChildrenForEphemerals"},
		{"an existing node comes before the memory budget", noRoom, requests{create("/a"), create("/x")}, "NodeExists, SystemError"},
		{"a TTL needs extended types before its range is looked at", nil, requests{withTTL(jute.TTL, 0)}, "Unimplemented"},
		{"createTTL needs the flags of a TTL", nil, requests{withTTL(jute.Persistent, 1)}, "BadArguments"},
		{"a TTL must be in range", extended, requests{withTTL(jute.TTL, 0), withTTL(jute.TTL, tree.MaxTTLMillis+1), withTTL(jute.TTL, tree.MaxTTLMillis)},
			"BadArguments, BadArguments, createTTL /t"},

		{"a built-in node cannot be deleted", nil, requests{zktest.Delete("/zookeeper", 9)}, "BadArguments"},
		{"the parent's ACL comes before a missing node", nil, requests{zktest.Delete("/private/none", -1), zktest.Delete("/none", 9)}, "NoAuth, NoNode"},
		{"the version comes before the children", nil, requests{zktest.Delete("/a", 9), zktest.Delete("/a", 0)}, "BadVersion, NotEmpty"},
		{"setData checks the path, the node, the ACL and the version", nil,
			requests{zktest.SetData("/none/", nil, 9), zktest.SetData("/none", nil, 9), zktest.SetData("/private", nil, 9), zktest.SetData("/a", nil, 9)},
			"BadArguments, NoNode, NoAuth, BadVersion"},
		{"setACL checks the new ACL, the node, the old ACL and the version", nil,
			requests{zktest.SetACL("/none", nil, 9), zktest.SetACL("/none", zktest.OpenACL, 9), zktest.SetACL("/private", zktest.OpenACL, 9), zktest.SetACL("/a", zktest.OpenACL, 9)},
			"InvalidACL, NoNode, NoAuth, BadVersion"},
		{"a quota comes before the version", quota, requests{zktest.SetData("/q", []byte("abc"), 9), zktest.SetData("/q", []byte("ab"), 9)}, "QuotaExceeded, BadVersion"},
		{"a quota counts the writes in flight", quota, requests{create("/q/1"), create("/q/2")}, "create /q/1, QuotaExceeded"},
		{"a full budget lets the tree keep its size or shrink", noRoom,
			requests{zktest.SetData("/a", make([]byte, 1000), -1), zktest.SetData("/a", nil, -1), zktest.Delete("/a/b", -1)}, "SystemError, set /a, delete /a/b"},
		{"a body that is cut short is a txn too", nil, requests{{Op: jute.OpSetData}, {Op: jute.OpMulti}}, "MarshallingError, MarshallingError"},

		{"a write sees those in flight", nil, requests{create("/x"), create("/x"), zktest.SetData("/x", nil, 0), zktest.Delete("/x", 0), zktest.Delete("/x", 1)},
			"create /x, NodeExists, set /x, BadVersion, delete /x"},
		{"sequence numbers count the creates in flight", nil, requests{numbered, numbered}, "create /a/b/n0000000000, create /a/b/n0000000001"},
		{"a multi that fails leaves nothing behind", nil, requests{zktest.Multi(create("/x"), zktest.Check("/a", 9), create("/y")), create("/x")},
			"create /x + BadVersion + RuntimeInconsistency, create /x"},
		{"a multi sees its own entries", nil, requests{zktest.Multi(create("/x"), create("/x/y")), create("/x/y")}, "create /x + create /x/y, NodeExists"},
		{"reads make no txn", nil, requests{zktest.GetData("/a", false), create("/x"), zktest.Ping()}, "create /x"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			if tt.setUp != nil {
				tt.setUp(r)
			}
			r.start(stagetest.Create("/a"), stagetest.Create("/a/b"), stagetest.Ephemeral("/e"), stagetest.Private("/private"), stagetest.Create("/private/x"))
			r.send(tt.send...)
			r.want(tt.want)
		})
	}
}

func TestOnlyCreatesAreRefusedAtTheMostZnodes(t *testing.T) {
	v := validator{room: 1 << 50}
	create, largerValue := tree.Size{Nodes: 1, Bytes: 128}, tree.Size{Bytes: 128}
	for _, tt := range []struct {
		nodes   int64
		growth  tree.Size
		refused bool
	}{
		{tree.MaxNodes - 1, create, false},
		{tree.MaxNodes, create, true},
		{tree.MaxNodes + 1, create, true},
		{tree.MaxNodes, largerValue, false},
	} {
		if reason := v.whyNoRoom(tree.Size{Nodes: tt.nodes, Bytes: tt.nodes * 128}, tt.growth); (reason != "") != tt.refused {
			t.Errorf("with %d znodes, growth by %+v got %q", tt.nodes, tt.growth, reason)
		}
	}
}

func TestAFullHeapRefusesAllButShrinkingUntilItEmpties(t *testing.T) {
	r := newRig(t)
	live := r.state.Budget.Total
	r.state.Budget.Heap = func() (int64, int64) { return live, r.state.Budget.Total }
	r.start(stagetest.Create("/a"), stagetest.SetData("/a", "ab"))
	r.until(slot)
	stagetest.Equal(t, "HeapIsFull", r.out.HeapIsFull, true)
	r.send(create("/x"), zktest.SetData("/a", []byte("cd"), -1), zktest.SetData("/a", []byte("c"), -1))
	r.want("SystemError, SystemError, set /a")

	live = 0
	r.until(2 * slot)
	stagetest.Equal(t, "HeapIsFull", r.out.HeapIsFull, false)
	r.send(create("/x"))
	r.want("create /x")
}

// quorum answers only Roster. The stage lists every other call in its Out.
type quorum struct {
	replication.Reconfigurer
	roster replication.Roster
}

func (q *quorum) Roster() replication.Roster { return q.roster }

func TestReconfig(t *testing.T) {
	members, err := membership.ParseList("server.1=192.0.2.1:1:2,server.2=192.0.2.2:1:2,server.3=192.0.2.3:1:2")
	stagetest.Must(t, err)
	remove3 := zktest.Reconfig("", "3", "", -1)
	start := func(t *testing.T, change func(*rig, *quorum)) (*rig, *quorum) {
		r, q := newRig(t), &quorum{roster: replication.Roster{Members: members.WithVersion(1), InSync: []membership.ServerID{1, 2}}}
		r.options.Reconfig, r.service.Leader = true, q
		open := stagetest.Create(tree.ConfigPath)
		open.Type = jute.OpSetACL
		if change != nil {
			change(r, q)
		}
		return r.start(open), q
	}
	for _, tt := range []struct {
		name   string
		change func(*rig, *quorum)
		send   zktest.Request
		want   string
	}{
		{"it is disabled", func(r *rig, _ *quorum) { r.options.Reconfig, r.service.Leader = false, nil }, remove3, "ReconfigDisabled"},
		{"a standalone server has none", func(r *rig, _ *quorum) { r.service.Leader = nil }, remove3, "Unimplemented"},
		{"the version comes before the lists", nil, zktest.Reconfig("nonsense", "", "", 2), "BadVersion"},
		{"a list does not parse", nil, zktest.Reconfig("nonsense", "", "", 1), "BadArguments"},
		{"too few voters are left", nil, zktest.Reconfig("", "2,3", "", -1), "BadArguments"},
		{"those in sync are no quorum of the new members", nil, zktest.Reconfig("", "2", "", -1), "NewConfigNoQuorum"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r, _ := start(t, tt.change)
			r.send(tt.send)
			r.want(tt.want)
		})
	}
	t.Run("one is in progress until the quorum has the new members", func(t *testing.T) {
		r, q := start(t, nil)
		r.send(remove3, zktest.Reconfig("", "3", "", 9))
		r.want("reconfigure to [1 2] at 0x100000001", "reconfig /zookeeper/config, ReconfigInProgress")
		q.roster.Members = r.out.ToQuorum[0].Members
		r.send(zktest.Reconfig("server.3=192.0.2.3:1:2;3", "", "", jute.NewZxid(1, 1)))
		r.want("reconfigure to [1 2 3] at 0x100000003", "reconfig /zookeeper/config")
	})
}
