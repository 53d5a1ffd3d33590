package server

import (
	"errors"
	"slices"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

var modes = []string{"leader", "follower", "observer"}

func wantExpired(t *testing.T, f *fixture, session zktest.Options) {
	t.Helper()
	session.LastZxidSeen = 0
	if _, err := zktest.Dial(f.Addr(), session); !errors.Is(err, zktest.ErrSessionExpired) {
		t.Errorf("resuming gave %v; want the session expired", err)
	}
}

func TestLocalSessionsCostNoTxnAndStayOnTheirServer(t *testing.T) {
	e := startEnsemble(t, settings{"localSessionsEnabled": "true"}, nil)
	for i, mode := range modes {
		home, away := e.inMode(mode), e.inMode(modes[(i+1)%len(modes)])
		c := home.connect()
		wantExpired(t, away, c.Resume())
		before := c.Set("/", "").Mzxid
		home.connect().OK(zktest.CloseSession())
		c = zktest.ConnectWith(t, home.Addr(), c.Resume())
		c.Want(jute.EphemeralOnLocalSession, zktest.Create("/e", nil, jute.Ephemeral))
		if after := c.Set("/", "").Mzxid; after != before+1 {
			t.Errorf("on the %s, txn %v is followed by %v", mode, before, after)
		}
		if reply := c.Call(zktest.Multi(zktest.Create("/e", nil, jute.Ephemeral))); reply.Outcome() != jute.SessionExpired {
			t.Errorf("on the %s, a multi with an ephemeral got %v", mode, reply)
		}
		c.OK(zktest.CloseSession())
		wantExpired(t, home, c.Resume())
	}
}

func TestFirstEphemeralUpgradesALocalSession(t *testing.T) {
	e := startEnsemble(t, settings{"localSessionsEnabled": "true", "localSessionsUpgradingEnabled": "true"}, nil)
	for i, mode := range modes {
		create := zktest.Create("/e", nil, jute.Ephemeral)
		for _, request := range []zktest.Request{create, zktest.Multi(create)} {
			c := e.inMode(mode).connect()
			replies := c.AllOK(zktest.SetData("/", nil, -1), zktest.GetData("/", false), request, zktest.Exists("/e", false))
			if owner := replies[3].Stat.EphemeralOwner; owner != c.Session {
				t.Errorf("on the %s, the owner is %v, want %v", mode, owner, c.Session)
			}
			zktest.ConnectWith(t, e.inMode(modes[(i+1)%len(modes)]).Addr(), c.Resume()).OK(zktest.CloseSession())
		}
	}
	e.assertIdentical()
}

func TestSilentLocalSessionExpires(t *testing.T) {
	e := startEnsemble(t, settings{"localSessionsEnabled": "true", "minSessionTimeout": "100"}, nil)
	f := e.inMode("follower")
	c := zktest.ConnectWith(t, f.Addr(), zktest.Options{Timeout: 100 * time.Millisecond})
	c.WantClosed()
	wantExpired(t, f, c.Resume())
}

func TestHeldLocalSessionKeepsWriting(t *testing.T) {
	e := startEnsemble(t, settings{"localSessionsEnabled": "true"}, nil)
	c := e.inMode("observer").connectPatiently()
	e.stopLeader()
	e.inMode("observer")
	c.Set("/", "")
}

func TestReadOnlyModeLastsUntilTheQuorumReturns(t *testing.T) {
	e := startEnsemble(t, settings{"readonlymode.enabled": "true", "localSessionsEnabled": "true", "localSessionsUpgradingEnabled": "true"}, nil)
	f := e.inMode("follower")
	global := f.connectPatiently()
	global.Create("/e", "kept", jute.Ephemeral)
	restart := e.cutPower(0, slices.DeleteFunc(slices.Clone(e.members), func(other *fixture) bool { return other == f })...)
	zktest.WaitFor(t, "read-only mode", func() bool { return f.ask("isro") == "ro" })
	global.WantClosed()

	willing := global.Resume()
	willing.ReadOnly = true
	for _, refused := range []zktest.Options{{}, willing} {
		if _, err := zktest.Dial(f.Addr(), refused); !zktest.IsClosed(err) {
			t.Errorf("connecting with %+v gave %v; want the connection closed", refused, err)
		}
	}
	var c *zktest.Client
	zktest.WaitFor(t, "a read-only session", func() bool {
		conn, err := zktest.Dial(f.Addr(), zktest.Options{ReadOnly: true})
		if err == nil {
			c = zktest.Wrap(t, conn)
		}
		return err == nil
	})
	if !c.ReadOnly || c.Get("/e") != "kept" {
		t.Errorf("the handshake gave %+v, and /e holds %q", c.ConnectReply, c.Get("/e"))
	}
	for _, request := range []zktest.Request{zktest.Sync("/"), zktest.Delete("/e", -1), zktest.Create("/f", nil, jute.Ephemeral), zktest.Multi()} {
		c.Want(jute.NotReadOnly, request)
	}
	// No stage runs in this mode, so the reads of a burst must not go on with its write.
	replies, err := c.DoAll(append(slices.Repeat([]zktest.Request{zktest.GetData("/e", false)}, 30), zktest.Delete("/e", -1))...)
	if err != nil || replies[0].Code != jute.OK || replies[30].Code != jute.NotReadOnly {
		t.Errorf("a burst of reads and a write got %v, %v", replies, err)
	}

	restart()
	c.WantClosed()
	zktest.WaitFor(t, "a quorum", func() bool { return f.ask("isro") == "rw" })
	c = zktest.ConnectWith(t, f.Addr(), willing)
	if c.ReadOnly {
		t.Error("the session is still read-only")
	}
	c.OK(zktest.Delete("/e", -1))
}
