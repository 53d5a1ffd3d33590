//go:build linux && interop

package interop

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// startSlowToCommit starts an ensemble in which, with server 1 down, each commit waits some 20 ms for a Java member's log.
func startSlowToCommit(t *testing.T, leading cluster.Kind) *cluster.Ensemble {
	return cluster.StartLedBy(t, cluster.Config{Settings: []string{"flushDelay=60"}}, leading, cluster.Rookery, leading.Other())
}

// rejoinOverOpenProposal restarts server 1 as plain Java while one proposal at a time is open.
// Java throws if a proposal from before NEWLEADER is committed just after it (ZOOKEEPER-4394).
func rejoinOverOpenProposal(t *testing.T, e *cluster.Ensemble) (brokeOff bool) {
	follower, c := e.Servers[0], e.Servers[2].Connect()
	follower.Kill()
	writing, stop := context.WithCancel(t.Context())
	defer stop()
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for err == nil && writing.Err() == nil {
			_, err = c.DoAll(zktest.Create("/n", nil, jute.PersistentSequential))
		}
		return err
	})
	follower.Config.PlainJava = true
	follower.Start(cluster.Java)
	zktest.WaitFor(t, "a sync to end", func() bool {
		serving := follower.Status().Mode != ""
		brokeOff = strings.Contains(follower.Log(), "Learner.syncWithLeader")
		return serving || brokeOff
	})
	stop()
	if err := writer.Wait(); err != nil {
		t.Fatal(err)
	}
	e.Settle()
	last := fmt.Sprint("/last", c.LastZxid)
	c.Create(last, "", jute.Persistent)
	zktest.WaitFor(t, follower.String()+" to log every txn", func() bool { return follower.HasLogged(last) })
	return brokeOff
}

func TestJavaJoinsABusyRookeryLeaderAtTheFirstTry(t *testing.T) {
	t.Parallel()
	e := startSlowToCommit(t, cluster.Rookery)
	if rejoinOverOpenProposal(t, e) {
		t.Errorf("%v gave up a sync", e.Servers[0])
	}
}

func TestRookeryReplacesAJavaFollowerThatLoggedTxnsTwice(t *testing.T) {
	e := startSlowToCommit(t, cluster.Java)
	follower := e.Servers[0]
	follower.MismatchExpected = true // Java replays both copies.
	provoke(t, "Java to log a txn again", func() bool {
		return rejoinOverOpenProposal(t, e) && strings.Contains(follower.Log(), "FileTxnLog - Current zxid")
	})

	follower.Kill()
	follower.Start(cluster.Rookery)
	e.Tree()
	wantNoMismatch(t, follower)
	if syncs := follower.Syncs(); !strings.Contains(follower.Log(), "logged twice") || !slices.Equal(syncs, []string{"DIFF"}) {
		t.Errorf("%v was synced by %q; want a DIFF, onto a log that holds txns twice", follower, syncs)
	}
}
