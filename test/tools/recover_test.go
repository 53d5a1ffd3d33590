//go:build linux

package tools

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// loseQuorum leaves every member stopped. The survivor has /kept, and only the other two have /lost.
func loseQuorum(t *testing.T, e *cluster.Ensemble, survivor *cluster.Server, others []*cluster.Server) (holder *zktest.Client, fence jute.Zxid) {
	holder = survivor.Connect()
	holder.Create("/kept", "", jute.Persistent)
	holder.Create("/lock", "", jute.Ephemeral)
	survivor.Kill()
	leader, _ := e.Settle()
	fence = leader.Connect().OK(zktest.Create("/lost", nil, jute.Persistent)).Zxid
	rookery(t, "recover", zooCfg(survivor), "--yes").want(t, 1, "a quorum answers", "nothing was changed")
	for _, s := range others {
		s.Kill()
	}
	return holder, fence
}

// replacementsFor returns empty servers with the ids of others, on other ports, and makes them the survivor's members.
func replacementsFor(t *testing.T, survivor *cluster.Server, others []*cluster.Server) *cluster.Ensemble {
	fresh := cluster.NewPeers(t, 3, 0, survivor.Config)
	fresh.Servers[survivor.ID-1] = survivor
	fresh.Voters = fresh.Servers
	var lines []string
	for _, s := range fresh.Servers {
		lines = append(lines, s.Line(s.ID, "participant"))
	}
	for _, s := range fresh.Servers {
		s.Config.Settings = append(append([]string{}, others[0].Config.Settings...), lines...)
	}
	return fresh
}

func wantRecovered(t *testing.T, e *cluster.Ensemble, fence jute.Zxid, paths ...string) {
	t.Helper()
	leader, followers := e.Settle()
	equal(t, len(followers), 2)
	if next := leader.Connect().OK(zktest.Create("/fence-", nil, jute.PersistentSequential)).Zxid; next <= fence {
		t.Errorf("zxid %v comes after %v", next, fence)
	}
	tree := e.Tree()
	for _, path := range append(paths, "/kept", "/lost", "/lock") {
		_, has := tree[path]
		equal(t, fmt.Sprint(path, has), fmt.Sprint(path, path != "/lost" && path != "/lock"))
	}
}

func wantLeftBehind(t *testing.T, s *cluster.Server) {
	t.Helper()
	s.AwaitLog("the ensemble was recovered without this server")
	s.AwaitRefusal()
}

func TestTwoOfThreeAreDestroyed(t *testing.T) { testTwoOfThreeAreDestroyed(t, cluster.Rookery) }

func testTwoOfThreeAreDestroyed(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	e := cluster.StartEnsemble(t, kind, 3, 0, cluster.Config{})
	survivor, others := e.Servers[0], e.Servers[1:]
	holder, fence := loseQuorum(t, e, survivor, others)
	for _, s := range others {
		s.Wipe()
	}
	rookery(t, "recover", zooCfg(others[0]), "--yes").want(t, 1, "nothing was changed", "recover another survivor")
	rookery(t, "recover", zooCfg(survivor)).want(t, 1, "Every later write is lost", "their 1 ephemerals", "add --yes")
	rookery(t, "recover", zooCfg(survivor), "--dry-run").want(t, 0)
	equal(t, survivor.Files("replaced.*"), nil)
	rookery(t, "recover", zooCfg(survivor), "--yes").want(t, 0, "Recovered the state of")
	rookery(t, "recover", zooCfg(survivor), "--join", "--yes").want(t, 1, "just start it")

	survivor.Start(cluster.Rookery)
	others[0].Start(kind)
	leader, _ := e.Settle()
	leader.Connect().Create("/with-two", "", jute.Persistent)
	others[1].Start(kind)
	wantRecovered(t, e, fence, "/with-two")
	wantExpired(t, survivor, holder)
}

func TestOldMembersThatReturnStopAndThenJoin(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{})
	survivor, others := e.Servers[0], e.Servers[1:]
	_, fence := loseQuorum(t, e, survivor, others)
	rookery(t, "recover", zooCfg(survivor), "--yes").want(t, 0)
	survivor.Start(cluster.Rookery)
	for _, s := range others {
		s.Start(cluster.Rookery)
	}
	for _, s := range others {
		wantLeftBehind(t, s)
	}

	// They remember it, so they make no quorum even where the survivor cannot tell them again.
	survivor.Stop()
	for _, s := range others {
		s.Start(cluster.Rookery)
		wantLeftBehind(t, s)
		equal(t, strings.Contains(s.Log(), "role="), false)
	}
	rookery(t, "check", zooCfg(others[0])).want(t, 1, "recovered without this server")
	rookery(t, "recover", zooCfg(others[0]), "--dry-run").want(t, 0, "has been recovered since this state")

	found := ""
	for _, s := range others {
		joined := rookery(t, "recover", zooCfg(s), "--join", "--yes")
		joined.want(t, 0)
		found += rookery(t, "export", "/", "--from", regexp.MustCompile(`--from (\S+)`).FindStringSubmatch(joined.stdout)[1]).stdout
		s.Start(cluster.Rookery)
	}
	equal(t, strings.Count(found, `"/lost"`), 2)
	survivor.Start(cluster.Rookery)
	wantRecovered(t, e, fence)
}

// The new ensemble has other addresses, so it never calls the old members. With the highest id, the survivor does not
// even call them back.
func TestASecondEnsembleEndsWhenItReachesTheRecoveredOne(t *testing.T) {
	t.Parallel()
	for _, id := range []int{1, 3} {
		t.Run(fmt.Sprint("server ", id, " survives"), func(t *testing.T) {
			t.Parallel()
			old := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{})
			survivor, others := old.Servers[id-1], []*cluster.Server{old.Servers[1], old.Servers[3-id]}
			_, fence := loseQuorum(t, old, survivor, others)
			rookery(t, "recover", zooCfg(survivor), "--yes").want(t, 0)
			fresh := replacementsFor(t, survivor, others)
			survivor.Start(cluster.Rookery)
			survivor.AwaitLog("role=looking")
			for _, s := range fresh.Servers {
				if s != survivor {
					s.Start(cluster.Rookery)
					s.AwaitServing()
				}
			}
			survivor.Connect().Create("/since", "", jute.Persistent)

			survivor.Stop()
			for _, s := range others {
				s.Start(cluster.Rookery)
			}
			oldLeader, oldFollowers := old.Settle()
			survivor.Start(cluster.Rookery)
			wantLeftBehind(t, oldLeader)
			wantLeftBehind(t, oldFollowers[0])
			wantRecovered(t, fresh, fence, "/since")
		})
	}
}

func TestARecoveredMembershipOutranksTheOldOne(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{Settings: []string{"reconfigEnabled=true"}})
	survivor, others := e.Servers[0], e.Servers[1:]
	_, fence := loseQuorum(t, e, survivor, others)
	rookery(t, "recover", zooCfg(survivor), "--yes").want(t, 0)
	survivor.Restart(cluster.Rookery)
	for _, s := range others {
		s.Wipe()
		s.Start(cluster.Rookery)
		s.AwaitServing()
	}
	wantRecovered(t, e, fence)
	for _, s := range e.Servers {
		var version jute.Zxid
		_, text, _ := strings.Cut(s.Connect().Get("/zookeeper/config"), "version=")
		if _, err := fmt.Sscanf(text, "%x", &version); err != nil || version <= fence {
			t.Errorf("%v has the version %q, and the old ensemble had reached %v", s, text, fence)
		}
	}
}

func TestAStrayRecoveredMemberDoesNotStopAnotherEnsemble(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{})
	stray, others := e.Servers[0], e.Servers[1:]
	loseQuorum(t, e, stray, others)
	rookery(t, "recover", zooCfg(stray), "--yes").want(t, 0)
	for _, s := range others {
		s.Wipe()
		s.Start(cluster.Rookery)
	}
	leader, _ := e.Settle()
	c := leader.Connect()
	c.Create("/new", "", jute.Persistent)
	stray.Start(cluster.Rookery)
	stray.AwaitLog("level=ERROR.*second ensemble")
	c.Create("/new/still-serving", "", jute.Persistent)
	equal(t, stray.Status().Mode, "")
}
