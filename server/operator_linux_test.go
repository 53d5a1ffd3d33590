package server

import (
	"fmt"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

func TestAnyMemberClosesTheSessionOfAnother(t *testing.T) {
	t.Parallel()
	e := startEnsemble(t, withHTTP(nil), nil)
	for i, asked := range e.members {
		for j, home := range e.members {
			holder, waiter, path := home.connect(), asked.connect(), fmt.Sprint("/lock", i, j)
			holder.Create(path, "", jute.Ephemeral)
			waiter.OK(zktest.Sync("/"))
			waiter.OK(zktest.Exists(path, true))
			named := []string{path, holder.Session.String()}[j%2]
			if got, want := asked.mustAct("close-session", "session="+named).Message, fmt.Sprintf("Closed session %v, which had 1 ephemeral.", holder.Session); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			waiter.NextEvent()
			holder.WantClosed()
			asked.wantRefusal("close-session", "session="+holder.Session.String(), "there is no session")
		}
	}
	e.members[0].wantRefusal("close-session", "session=/zookeeper", "is not ephemeral")
	e.members[0].wantRefusal("close-session", "session=/none", "there is no znode")
	e.members[0].wantRefusal("close-session", "session=17", "is not a session's id")
}

func TestCloseALocalSession(t *testing.T) {
	t.Parallel()
	f := startEnsemble(t, withHTTP(settings{"localSessionsEnabled": "true"}), nil).inMode("follower")
	c := f.connect()
	f.mustAct("close-session", "session="+c.Session.String())
	c.WantClosed()
}

func TestDisconnectClosesOnlyItsTargetAndKeepsTheSession(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	ann, other := f.connect(), f.connect()
	ann.OK(zktest.Auth("digest", "ann:secret"))
	ann.Create("/held", "", jute.Ephemeral)
	wantMatch(t, "the answer", f.mustAct("disconnect", "target=digest:ann").Message, `Closed 1 connection of digest:ann\.`)
	ann.WantClosed()
	other.Get("/held")
	zktest.ConnectWith(t, f.Addr(), ann.Resume()).Get("/held")
	wantMatch(t, "the answer", f.mustAct("disconnect", "target=127.0.0.0/8").Message, `Closed 2 connections of 127.0.0.0/8\.`)
	f.waitForMetric("rookery_disconnects_total_operator", 3)
	f.wantRefusal("disconnect", "target=/held", "a path has no connections")
}

func TestARateLimitFromTheSettingsHoldsUntilItIsLifted(t *testing.T) {
	f := startWith(t, withHTTP(settings{"rookery.rateLimit.jobs": "1 /jobs"}))
	slowed, other := f.connect(), f.connect()
	const requests = 1000
	for range requests {
		send(t, slowed, zktest.Exists("/jobs/a", false))
	}
	f.waitForMetric("rookery_paused_connections_rate_limit", 1)
	other.Create("/other", "", jute.Persistent)
	wantMatch(t, "the list", f.mustAct("slow", "").Message, `/jobs is limited to 1 request a second\.`)
	f.wantRefusal("slow", "target=/jobs", "off lifts a limit")
	wantMatch(t, "the list", f.mustAct("slow", "target=/jobs&rate=off").Message, `There are no rate limits\.`)
	for range requests {
		if reply := receive(t, slowed); reply.Code != jute.NoNode {
			t.Fatalf("got %v", reply.Code)
		}
	}
}

func TestLimitsChangeWithoutARestart(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	f.mustAct("limit", "name=maxSessionTimeout&value=7000")
	first := f.connect()
	if first.TimeoutMillis != 7000 || !strings.Contains(f.ask("conf"), "maxSessionTimeout=7000\n") {
		t.Errorf("the session's timeout is %d, or conf has the old one", first.TimeoutMillis)
	}
	wantMatch(t, "the answer", f.mustAct("limit", "name=maxClientCnxns&value=1").Message, `maxClientCnxns=1 \(it started with 0\)`)
	if conn, err := zktest.Dial(f.Addr(), zktest.Options{}); err == nil {
		conn.Close()
		t.Error("a second connection was let in")
	}
	first.OK(zktest.Ping())
	f.wantRefusal("limit", "name=tickTime&value=1", "cannot change while the server runs")
	f.wantRefusal("limit", "name=maxCnxns&value=many", "want a whole number")
	f.wantRefusal("limit", "name=minSessionTimeout&value=8000", "maxSessionTimeout only 7000")
}
