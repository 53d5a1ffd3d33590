//go:build linux && interop

package differential

import (
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// Scripts for local sessions and read-only mode. See plays.

func keepSessionsLocal(t *testing.T, s *deployment) {
	writer := s.leader().Connect()
	before := writer.OK(zktest.Create2("/local", nil, zktest.OpenACL, jute.Persistent)).Stat.Czxid
	s.Connect().OK(zktest.CloseSession())
	s.leader().Connect().OK(zktest.CloseSession())

	c := s.Connect()
	c.AllOK(zktest.Sync("/local"), zktest.GetData("/local", true))
	if taken := writer.Set("/local", "").Mzxid - before - 1; taken != 0 {
		t.Errorf("local sessions took %d zxids", taken)
	}
	wantEvent(t, c, jute.NodeDataChanged, "/local")
	c.Set("/local", "a local session may write")
	for _, local := range []*zktest.Client{c, writer} {
		local.Want(jute.EphemeralOnLocalSession, zktest.Create("/local/ephemeral", nil, jute.Ephemeral))
	}
	before = c.Set("/local", "").Mzxid
	c.Want(jute.EphemeralOnLocalSession, zktest.Create("/local/ephemeral", nil, jute.Ephemeral))
	if taken := c.Set("/local", "").Mzxid - before - 1; (taken == 0) != (s.Kind == cluster.Rookery) {
		t.Errorf("the refusal took %d zxids, want none on Rookery and one on Java", taken)
	}

	s.leader().AwaitZxid(c.LastZxid)
	wantExpired(t, s.leader(), c)
	zktest.ConnectWith(t, s.Addr, c.Resume()).OK(zktest.CloseSession())
	c.WantClosed()
	wantExpired(t, s.Server, c)
}

func expireLocalSession(t *testing.T, s *deployment) {
	silent := zktest.ConnectWith(t, s.Addr, zktest.Options{Timeout: time.Second})
	silent.WantClosed()
	wantExpired(t, s.Server, silent)
}

func upgradeSessions(t *testing.T, s *deployment) {
	alone, inMulti, atLeader, local := s.Connect(), s.Connect(), s.leader().Connect(), s.Connect()
	owners := map[string]*zktest.Client{"/alone": alone, "/inMulti": inMulti, "/atLeader": atLeader}
	atLeader.Create("/atLeader", "", jute.Ephemeral)
	alone.AllOK(zktest.Create("/plain", nil, jute.Persistent), zktest.Create("/alone", nil, jute.Ephemeral), zktest.GetData("/alone", false))
	inMulti.OK(zktest.Multi(zktest.Create("/inMulti", nil, jute.Ephemeral), zktest.SetData("/inMulti", nil, 0)))
	local.Set("/plain", "this needs no upgrade")
	s.leader().AwaitZxid(alone.LastZxid)
	zktest.ConnectWith(t, s.leader().Addr, alone.Resume()).Set("/alone", "moved")

	s.restart()
	wantExpired(t, s.Server, local)
	witness := s.Connect()
	for path, owner := range owners {
		if got := witness.OK(zktest.Exists(path, true)).Stat.EphemeralOwner; got != owner.Session {
			t.Errorf("%s belongs to %v, want %v", path, got, owner.Session)
		}
		zktest.ConnectWith(t, s.Addr, owner.Resume()).OK(zktest.CloseSession())
		wantEvent(t, witness, jute.NodeDeleted, path)
	}
}

func serveReadOnly(t *testing.T, s *deployment) {
	wantWord := func(want string) {
		t.Helper()
		if got, err := zktest.FourLetter(s.Addr, "isro"); got != want {
			t.Errorf("isro: %q, %v; want %q", got, err, want)
		}
	}
	willing := zktest.Options{ReadOnly: true}
	before := zktest.ConnectWith(t, s.Addr, willing)
	if before.ReadOnly {
		t.Error("a server with a quorum says that it is read-only")
	}
	before.Create("/kept", "value", jute.Persistent)
	s.leader().Kill()
	for _, restarts := range []bool{false, true} {
		if restarts {
			s.Kill()
			s.Start(s.Kind)
		}
		zktest.WaitFor(t, "read-only mode", func() bool { return s.Status().Mode == "read-only" })
		wantWord("ro")
		for _, unwilling := range []zktest.Options{{}, {OmitReadOnly: true}} {
			if _, err := zktest.Dial(s.Addr, unwilling); !zktest.IsClosed(err) {
				t.Errorf("a client that needs writes: %v, want a close with no reply", err)
			}
		}
		c := zktest.ConnectWith(t, s.Addr, willing)
		if got := c.Get("/kept"); !c.ReadOnly || got != "value" {
			t.Errorf("read-only is %t and the data %q", c.ReadOnly, got)
		}
		for _, write := range []zktest.Request{
			zktest.Create("/new", nil, jute.Persistent), zktest.Create2("/new", nil, zktest.OpenACL, jute.Ephemeral),
			zktest.CreateContainer("/new", nil), zktest.CreateTTL("/new", nil, zktest.OpenACL, jute.TTL, 1),
			zktest.SetData("/kept", nil, 0), zktest.SetACL("/kept", zktest.OpenACL, 0), zktest.Delete("/kept", 0),
			zktest.Multi(zktest.Check("/kept", 0)), zktest.Sync("/kept"), zktest.Reconfig("", "2", "", -1),
		} {
			c.Want(jute.NotReadOnly, write)
		}
		c.AllOK(zktest.Exists("/kept", true), zktest.GetChildren2("/", true), zktest.GetACL("/kept"), zktest.GetAllChildrenNumber("/"),
			zktest.MultiRead(zktest.GetData("/kept", false)), zktest.AddWatch("/", zktest.Recursive), zktest.Ping(), zktest.CloseSession())
	}
	before.WantClosed()

	last := zktest.ConnectWith(t, s.Addr, willing)
	s.leader().Start(s.leader().Kind)
	s.await()
	last.WantClosed()
	wantWord("rw")
	if version := s.Connect().Set("/kept", "changed").Version; version != 1 {
		t.Errorf("the version is %d: a refused write took effect", version)
	}
}
