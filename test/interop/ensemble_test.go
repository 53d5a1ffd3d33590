//go:build linux && interop

package interop

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

// loaded is three servers with clients that write, hold a lock and hold a watch throughout.
type loaded struct {
	*cluster.Ensemble
	t       *testing.T
	load    *workload.Load
	holders []*workload.Holder
}

func startLoaded(t *testing.T, kind cluster.Kind) *loaded {
	return startLoadedWith(t, kind, cluster.Config{})
}

func startLoadedWith(t *testing.T, kind cluster.Kind, config cluster.Config) *loaded {
	e := &loaded{t: t, Ensemble: cluster.StartEnsemble(t, kind, 3, 0, config)}
	addrs := e.Addrs()
	for i := range addrs {
		e.holders = append(e.holders, workload.Hold(t, slices.Concat(addrs[i:], addrs[:i]), fmt.Sprint("/held", i), 0))
	}
	e.load = workload.Start(t, addrs, 40*time.Millisecond)
	e.load.AwaitProgress()
	return e
}

func (e *loaded) verify() zktest.Tree {
	e.Settle()
	e.load.Stop()
	tree := e.Tree()
	e.load.Check(tree)
	for i, holder := range e.holders {
		holder.Check(e.Servers[i].Connect())
	}
	wantNoMismatch(e.t, e.Servers...)
	return tree
}

// replace is "Replace one server" in docs/ensemble.md.
func (e *loaded) replace(s *cluster.Server, kind cluster.Kind) {
	wantNoMismatch(e.t, s)
	s.Stop()
	s.Start(kind)
	leader, _ := e.Settle()
	s.AwaitZxid(leader.Status().Zxid)
	e.load.AwaitProgress()
}

// replaceAll takes the leader last.
func (e *loaded) replaceAll(kind cluster.Kind) {
	leader, followers := e.Settle()
	for _, s := range followers {
		e.replace(s, kind)
	}
	if now, _ := e.Settle(); now != leader {
		e.t.Errorf("replacing followers moved the lead from %v to %v", leader, now)
	}
	e.replace(leader, kind)
}

// TestRollingSwapFromJavaAndBack follows "Move from Java ZooKeeper" and "Move back" in docs/ensemble.md.
func TestRollingSwapFromJavaAndBack(t *testing.T) {
	t.Parallel()
	e := startLoaded(t, cluster.Java)
	e.replaceAll(cluster.Rookery)
	e.AwaitKeyedPasswords()
	e.WantNoTakeover()
	keyed := workload.Hold(t, e.Addrs(), "/keyed", 0)

	for _, s := range e.Servers {
		s.Config.RookerySettings = []string{"rookery.sessionPasswords=java"}
	}
	e.replaceAll(cluster.Rookery)
	keyed.Check(e.Servers[0].Connect())
	e.replaceAll(cluster.Java)
	keyed.AwaitAnswer()
	if _, held := e.verify()["/keyed"]; !held {
		t.Error("a session that began with a keyed password has lost its node")
	}
}

func TestPasswordsStayJavasWhileAMemberIsJava(t *testing.T) {
	t.Parallel()
	for _, leading := range kinds {
		t.Run(string(leading)+" leads", func(t *testing.T) {
			t.Parallel()
			e := cluster.StartLedBy(t, cluster.Config{}, leading, cluster.Rookery, leading.Other())
			rookery := e.Servers[0]
			owner := rookery.Connect()
			for _, s := range e.Servers {
				zktest.ConnectWith(t, s.Addr, owner.Resume())
			}
			if keyed := rookery.Figure("rookery_keyed_passwords"); keyed != "0" {
				t.Errorf("rookery_keyed_passwords is %q", keyed)
			}
		})
	}
}

func TestEachKindSyncsTheOther(t *testing.T) {
	t.Parallel()
	for _, leading := range kinds {
		t.Run(string(leading)+" leads", func(t *testing.T) {
			t.Parallel()
			// Java joins while sessions are open, and could not check passwords that Rookery had keyed.
			e := startLoadedWith(t, leading, cluster.Config{RookerySettings: []string{"rookery.sessionPasswords=java"}})
			learner := e.strandProposal("/stranded", leading)
			rejoin := func(want string) {
				t.Helper()
				learner.Start(leading.Other())
				if leader, _ := e.Settle(); leader == learner {
					t.Fatalf("%v took the lead", learner)
				}
				if syncs := learner.Syncs(); len(syncs) != 1 || syncs[0] != want {
					t.Fatalf("%v was synced by %q, want %s", learner, syncs, want)
				}
			}
			leave := func() {
				t.Helper()
				e.load.AwaitProgress()
				wantNoMismatch(t, learner)
				learner.Kill()
			}

			rejoin("TRUNC")
			e.goOn()
			leave()

			// At rest, the gap stays within what any leader keeps in memory.
			e.load.Pause()
			leader, _ := e.Settle()
			leader.Connect().Create("/missed", "", jute.Persistent)
			rejoin("DIFF")
			if learner.Kind == cluster.Java { // It may serve before its log thread has written a DIFF (ZOOKEEPER-4646).
				zktest.WaitFor(t, "Java to log what it missed", func() bool { return learner.HasLogged("/missed") })
			} else if !learner.HasLogged("/missed") {
				t.Errorf("%v has not logged what it missed", learner)
			}
			e.goOn()

			// When the load moves on first, the learner has branched off an older epoch.
			e.giveLeadTo(learner)
			e.strandProposal("/stranded-again", leading)
			e.goOn()
			e.load.AwaitProgress()
			rejoin("SNAP")
			leave()

			// What the SNAP left on disk must load, and be fit to lead from.
			learner.Start(leading.Other())
			e.giveLeadTo(learner)
			for path := range e.verify() {
				if strings.HasPrefix(path, "/stranded") {
					t.Errorf("%s was never committed, and is back", path)
				}
			}
		})
	}
}

// strandProposal leaves a txn in the leader's log alone, and has the other two
// elect a leader without it. It returns the old leader, stopped, and leaves the
// load paused: after a txn of the new epoch, Java would send SNAP for TRUNC.
func (e *loaded) strandProposal(path string, kind cluster.Kind) *cluster.Server {
	e.load.Pause()
	for _, holder := range e.holders {
		holder.PutOffResumes(true)
	}
	leader, followers := e.Settle()
	c := leader.Connect()
	last := leader.Status().Zxid
	for _, s := range followers {
		zktest.WaitFor(e.t, s.String()+" to catch up", func() bool { return s.Status().Zxid == last })
		s.Pause()
	}
	if err := c.Send(zktest.Create(path, nil, jute.Persistent)); err != nil {
		e.t.Fatal(err)
	}
	zktest.WaitFor(e.t, "the leader to log the proposal", func() bool { return leader.HasLogged(path) })
	leader.Kill()
	c.WantClosed()
	for _, s := range followers {
		s.Kill()
	}
	for _, s := range followers {
		s.Start(kind)
	}
	e.Settle()
	return leader
}

// goOn ends the pause that strandProposal has left.
func (e *loaded) goOn() {
	for _, holder := range e.holders {
		holder.PutOffResumes(false)
	}
	e.load.Continue()
}

// giveLeadTo makes s the only server with the newest txns, and then forces an election.
func (e *loaded) giveLeadTo(s *cluster.Server) {
	leader, followers := e.Settle()
	if leader == s {
		return
	}
	behind := followers[1-slices.Index(followers, s)]
	wantNoMismatch(e.t, leader, behind)
	behind.Kill()
	e.load.AwaitProgress()
	leader.Kill()
	behind.Start(behind.Kind)
	if now, _ := e.Settle(); now != s {
		e.t.Fatalf("%v won the election against %v, which had more txns", now, s)
	}
	e.load.AwaitProgress()
	leader.Start(leader.Kind)
}

// mixedPair starts an ensemble in which one follower is of the other kind.
func mixedPair(t *testing.T, leading cluster.Kind) (e *cluster.Ensemble, leader, follower *cluster.Server) {
	e = cluster.StartLedBy(t, cluster.Config{}, leading, leading.Other(), leading)
	return e, e.Servers[2], e.Servers[0]
}

// A follower whose tree is planted with a difference must notice it in the other kind's proposals.
func TestFollowerChecksTheOtherKindsDigests(t *testing.T) {
	t.Parallel()
	for _, leading := range kinds {
		t.Run(string(leading)+" leads", func(t *testing.T) {
			t.Parallel()
			e, leader, follower := mixedPair(t, leading)
			follower.MismatchExpected = true
			c := leader.Connect()
			c.Create("/planted", "true value", jute.Persistent)
			zktest.WaitFor(t, "the follower to log the txn", func() bool { return follower.HasLogged("true value") })
			wantNoMismatch(t, follower)

			// With an unknown digest version the altered txn loads in silence, so only a later one can be noticed.
			follower.Kill()
			follower.Tamper("true value", func(txn []byte) {
				const digestVersionAndValue = 12
				copy(txn, bytes.ReplaceAll(txn, []byte("true value"), []byte("fake value")))
				copy(txn[len(txn)-digestVersionAndValue:], []byte{0, 0, 0, 1})
			})
			follower.Start(follower.Kind)
			e.Settle()
			before := follower.DigestMismatches()
			c.Create("/later", "", jute.Persistent)
			zktest.WaitFor(t, follower.String()+" to notice", func() bool { return follower.DigestMismatches() > before })
			wantNoMismatch(t, leader)
		})
	}
}

// closeWithMegabytesOfEphemerals closes a session at s whose ephemerals have 5 MB of paths.
func closeWithMegabytesOfEphemerals(s *cluster.Server) {
	c := s.Connect()
	c.Create("/many", "", jute.Persistent)
	c.AllOK(slices.Repeat([]zktest.Request{zktest.Create("/many/"+strings.Repeat("n", 10000), nil, jute.EphemeralSequential)}, 500)...)
	c.OK(zktest.CloseSession())
}

func wantNoEphemeralsLeft(t *testing.T, e *cluster.Ensemble) {
	t.Helper()
	if many, ok := e.Tree()["/many"]; !ok || many.Stat.NumChildren != 0 {
		t.Errorf("the ephemerals' parent exists: %t, and has %d children", ok, many.Stat.NumChildren)
	}
}

// Java cannot read a txn that lists this many paths, and would leave the ensemble for good.
func TestClosingASessionWithMegabytesOfEphemeralsSparesAJavaFollower(t *testing.T) {
	t.Parallel()
	e, leader, follower := mixedPair(t, cluster.Rookery)
	closeWithMegabytesOfEphemerals(follower)
	if syncs := follower.Syncs(); len(syncs) != 1 {
		t.Errorf("%v had to rejoin: %q", follower, syncs)
	}
	wantNoMismatch(t, follower, leader)
	follower.Kill()
	follower.Start(cluster.Java)
	wantNoEphemeralsLeft(t, e)
}

// Rookery must take such a txn from Java, load it again, and not pass it on to Java when it leads.
func TestRookeryTakesJavasOversizedCloseSession(t *testing.T) {
	t.Parallel()
	e := cluster.StartLedBy(t, cluster.Config{}, cluster.Java, cluster.Java, cluster.Rookery)
	absent, rookery, leader := e.Servers[0], e.Servers[1], e.Servers[2]
	absent.Kill()
	closeWithMegabytesOfEphemerals(rookery)
	if syncs := rookery.Syncs(); len(syncs) != 1 {
		t.Errorf("%v had to rejoin: %q", rookery, syncs)
	}
	wantNoEphemeralsLeft(t, e)

	leader.Kill()
	rookery.Kill()
	rookery.Start(cluster.Rookery)
	absent.Start(cluster.Java)
	wantNoEphemeralsLeft(t, e)
	wantNoMismatch(t, rookery, absent)
}
