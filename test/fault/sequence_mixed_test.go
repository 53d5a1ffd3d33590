//go:build linux && interop

package fault

import (
	"math"
	"slices"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func TestSequenceNumbersStopWhileAMemberIsJava(t *testing.T) {
	t.Parallel()
	e := cluster.StartLedBy(t, cluster.Config{}, cluster.Rookery, cluster.Rookery, cluster.Java)
	leader, followers := e.Settle()
	java := followers[slices.IndexFunc(followers, func(s *cluster.Server) bool { return s.Kind == cluster.Java })]
	restartWithCount(t, leader.Connect(), math.MaxInt32-2, append(followers, leader)...)
	leader, _ = e.Settle()
	if leader == java {
		java.Kill()
		leader, _ = e.Settle()
		java.Start(cluster.Java)
		e.Settle()
	}
	c := leader.Connect()
	if got, want := takeNumbers(c, 4), []string{"2147483645", "2147483646", "SystemError", "SystemError"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	c.Create("/p/plain", "", jute.Persistent)
	e.Tree()
	client := java.Connect()
	client.OK(zktest.Sync("/"))
	client.Want(jute.SystemError, zktest.Create("/p/", nil, jute.PersistentSequential))
	if count := java.DigestMismatches(); count > 0 {
		t.Errorf("Java found %d digest mismatches", count)
	}
}
