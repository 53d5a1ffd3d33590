//go:build linux

package fault

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/soak"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

func TestNoClientNoticesAnElection(t *testing.T) {
	t.Parallel()
	e := workload.StartElections(t, soak.Size(50, 5000))
	e.Run(soak.Size(3, 100), func() {})
	e.Check()
}

func TestAFrozenLeaderIsGivenUpAfterItsLease(t *testing.T) {
	t.Parallel()
	stock := cluster.Config{Settings: []string{"tickTime=2000", "initLimit=10", "syncLimit=5"}}
	e := cluster.StartLedBy(t, stock, cluster.Rookery, cluster.Rookery, cluster.Rookery)
	leader, followers := e.Settle()
	left := leader.Connect()
	left.Create("/lock", "", jute.Ephemeral)
	var clients []*workload.Steady
	for _, s := range followers {
		clients = append(clients, workload.StartSteady(t, s, fmt.Sprint("/steady", s.ID)))
		clients[len(clients)-1].AwaitProgress()
	}
	began := time.Now()
	leader.Pause()
	for _, c := range clients {
		c.AwaitProgress()
	}
	t.Logf("writes went on %v after SIGSTOP", time.Since(began).Round(time.Millisecond))
	for _, s := range followers {
		if !strings.Contains(s.Log(), "that it has a quorum") {
			t.Errorf("%v did not go by the lease", s)
		}
	}

	// The old leader must not tell its client, on waking, that it still holds the lock.
	zktest.ConnectWith(t, followers[0].Addr, left.Resume()).OK(zktest.CloseSession())
	if err := left.Send(zktest.Exists("/lock", false)); err != nil {
		t.Fatal(err)
	}
	leader.Continue()
	left.WantClosed()
}

func TestLoadAndSnapshotsCauseNoElection(t *testing.T) {
	t.Parallel()
	settings := []string{"tickTime=2000", "initLimit=10", "syncLimit=5", "snapCount=2000", "autopurge.purgeInterval=1"}
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{Settings: settings})
	var clients []*workload.Steady
	for i := range soak.Size(3, 33) {
		clients = append(clients, workload.StartSteady(t, e.Servers[i%3], fmt.Sprint("/steady", i)))
	}
	for snapshots := range soak.Size(2, 200) {
		zktest.WaitFor(t, "a snapshot", func() bool { return strings.Count(e.Servers[0].Log(), "wrote a snapshot") > snapshots })
	}
	for _, c := range clients {
		c.Stop()
	}
	for _, s := range e.Servers {
		if strings.Contains(s.Log(), "stopped serving clients") {
			t.Errorf("%v lost its role", s)
		}
	}
}

func TestARollingRestartAnswersEveryWriteThatItApplies(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 1, cluster.Config{})
	load := workload.Start(t, e.Addrs(), time.Millisecond)
	var holders []*workload.Holder
	for i := range e.Servers {
		addrs := slices.Concat(e.Addrs()[i:], e.Addrs()[:i])
		holders = append(holders, workload.Hold(t, addrs, fmt.Sprint("/held", i), 4*time.Second))
	}
	for range soak.Size(1, 10) {
		for _, s := range e.Servers {
			load.AwaitProgress()
			s.Stop()
			s.Start(cluster.Rookery)
			e.Settle()
		}
	}
	load.Stop()
	tree := e.Tree()
	load.Check(tree)
	load.CheckAllAnswered(tree)
	for _, holder := range holders {
		holder.Check(e.Servers[0].Connect())
	}
}

func TestAStoppingStandaloneServerAnswersEveryWriteThatItApplies(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	load := workload.Start(t, []string{s.Addr}, 0)
	for range 3 {
		load.AwaitProgress()
		s.Stop()
		s.Start(cluster.Rookery)
	}
	load.Stop()
	load.CheckAllAnswered(s.ConnectAsSuper().Tree())
}

func connections(t *testing.T, s *cluster.Server) int {
	count, err := strconv.Atoi(s.Figure("num_alive_connections"))
	if err != nil {
		t.Fatal(err)
	}
	return count - 1 // That of mntr.
}

func TestDrainAndRebalance(t *testing.T) {
	t.Parallel()
	const each = 10
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{})
	var holders []*workload.Holder
	for i := range 3 * each {
		addrs := slices.Concat(e.Addrs()[i%3:], e.Addrs()[:i%3])
		holders = append(holders, workload.Hold(t, addrs, fmt.Sprint("/held", i), 0))
	}
	drained := e.Servers[0]
	if out := drained.MustAdmin("drain", "--rate", "100"); !strings.Contains(out, fmt.Sprintf("Closed %d connections", each)) {
		t.Errorf("drain printed %q", out)
	}
	if _, err := zktest.Dial(drained.Addr, zktest.Options{}); !zktest.IsClosed(err) {
		t.Errorf("a new session on a drained member: %v, want the connection closed", err)
	}
	for _, holder := range holders {
		holder.AwaitAnswer()
	}

	drained.MustAdmin("undrain")
	zktest.WaitFor(t, "a rebalance that knows of every member", func() bool {
		out, _ := drained.Admin("rebalance", "--rate", "50")
		return strings.Contains(out, "3 members")
	})
	zktest.WaitFor(t, "an even spread", func() bool {
		return connections(t, drained) >= each*2/3 && connections(t, e.Servers[1]) <= each*4/3 && connections(t, e.Servers[2]) <= each*4/3
	})
	witness := drained.Connect()
	for _, holder := range holders {
		holder.Check(witness)
	}
}

func TestPlannedWorkIsRefusedWithAReason(t *testing.T) {
	t.Parallel()
	leader, followers := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{}).Settle()
	alone := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	for _, tt := range []struct {
		on   *cluster.Server
		args []string
		want string
	}{
		{followers[0], []string{"step-down"}, fmt.Sprintf("not the leader: server %d is", leader.ID)},
		{leader, []string{"step-down", "9"}, "no follower can take over"},
		{leader, []string{"step-down", strconv.Itoa(leader.ID)}, "is the leader already"},
		{leader, []string{"step-down", "zk2"}, "the successor is a server's id"},
		{leader, []string{"drain", "--rate", "0"}, "the rate is a number"},
		{alone, []string{"drain"}, "nowhere to go"},
		{alone, []string{"rebalance"}, "not a member of an ensemble"},
	} {
		if out, err := tt.on.Admin(tt.args...); err == nil || !strings.Contains(out, tt.want) {
			t.Errorf("%v: %v, %q; want a failure with %q", tt.args, err, out, tt.want)
		}
	}
}
