//go:build linux && interop

package differential

import (
	"errors"
	"testing"
	"time"

	"rookery/internal/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// These cases depend on clocks or on the handshake, so the servers cannot run
// them in lockstep. Each server must pass the same script instead.
func TestScriptsPassOnBothServers(t *testing.T) {
	t.Parallel()
	scripts := map[string]func(*testing.T, *cluster.Server){
		"the sweep takes emptied containers":        sweepContainers,
		"the sweep takes idle, childless TTL nodes": sweepTTLNodes,
		"a silent session expires":                  expireSilentSession,
		"the handshake":                             shakeHands,
	}
	for _, kind := range []cluster.Kind{cluster.Java, cluster.Rookery} {
		for name, script := range scripts {
			t.Run(string(kind)+"/"+name, func(t *testing.T) {
				t.Parallel()
				script(t, cluster.Standalone(t, kind, cluster.Config{
					Settings:   []string{"extendedTypesEnabled=true"},
					Properties: []string{"znode.container.checkIntervalMs=50"},
				}))
			})
		}
	}
}

func wantEvent(t *testing.T, c *zktest.Client, event jute.EventType, path string) {
	t.Helper()
	if got := c.NextEvent(); got.Event != event || got.Path != path {
		t.Fatalf("got %v, want event %d on %s", got, event, path)
	}
}

func sweepContainers(t *testing.T, s *cluster.Server) {
	c := s.Connect()
	c.AllOK(
		zktest.CreateContainer("/unused", nil),
		zktest.CreateContainer("/occupied", nil), zktest.Create("/occupied/child", nil, jute.Persistent),
		zktest.Create("/plain", nil, jute.Persistent), zktest.Create("/plain/child", nil, jute.Persistent), zktest.Delete("/plain/child", 0),
		zktest.CreateContainer("/outer", nil), zktest.CreateContainer("/outer/inner", nil), zktest.Create("/outer/inner/child", nil, jute.Persistent),
		zktest.AddWatch("/", zktest.Recursive), zktest.Delete("/outer/inner/child", 0))
	for _, path := range []string{"/outer/inner/child", "/outer/inner", "/outer"} {
		wantEvent(t, c, jute.NodeDeleted, path)
	}
	c.AllOK(zktest.Exists("/unused", false), zktest.Exists("/occupied", false), zktest.Exists("/plain", false))
}

func sweepTTLNodes(t *testing.T, s *cluster.Server) {
	c := s.Connect()
	ttl := func(path string, millis int64) zktest.Request {
		return zktest.CreateTTL(path, nil, zktest.OpenACL, jute.TTL, millis)
	}
	c.AllOK(zktest.AddWatch("/idle", zktest.Persistent), ttl("/lasting", time.Hour.Milliseconds()),
		zktest.Multi(ttl("/parent", 1), zktest.Create("/parent/child", nil, jute.Persistent)), ttl("/idle", 100))
	wantEvent(t, c, jute.NodeCreated, "/idle")
	wantEvent(t, c, jute.NodeDeleted, "/idle")
	c.AllOK(zktest.Exists("/lasting", false), zktest.Exists("/parent", true), zktest.Delete("/parent/child", 0))
	wantEvent(t, c, jute.NodeDeleted, "/parent")
}

func expireSilentSession(t *testing.T, s *cluster.Server) {
	witness := s.Connect()
	witness.OK(zktest.AddWatch("/lock", zktest.Persistent))
	silent := zktest.ConnectWith(t, s.Addr, zktest.Options{Timeout: 2 * time.Second})
	silent.Create("/lock", "", jute.Ephemeral)
	wantEvent(t, witness, jute.NodeCreated, "/lock")
	wantEvent(t, witness, jute.NodeDeleted, "/lock")
	silent.WantClosed()
	if _, err := zktest.Dial(s.Addr, silent.Resume()); !errors.Is(err, zktest.ErrSessionExpired) {
		t.Errorf("resuming: %v, want the session expired", err)
	}
}

func shakeHands(t *testing.T, s *cluster.Server) {
	if _, err := zktest.Dial(s.Addr, zktest.Options{LastZxidSeen: 1 << 40}); !zktest.IsClosed(err) {
		t.Errorf("a client from the future: %v, want a close with no reply", err)
	}
	if _, err := zktest.Dial(s.Addr, zktest.Options{Session: 42}); !errors.Is(err, zktest.ErrSessionExpired) {
		t.Errorf("an unknown session: %v, want it expired", err)
	}
	eager, err := zktest.Open(s.Addr, zktest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer eager.Close()
	if err := errors.Join(eager.Send(zktest.Create("/eager", nil, jute.Ephemeral)), eager.AwaitSession()); err != nil {
		t.Fatal(err)
	}
	if r, err := eager.Reply(); err != nil || r.Path != "/eager" {
		t.Errorf("a request right behind the connect request: %v, %v", r, err)
	}
	for word, want := range map[string]string{"ruok": "imok", "isro": "rw"} {
		if got, err := zktest.FourLetter(s.Addr, word); got != want {
			t.Errorf("%s: %q, %v; want %q", word, got, err, want)
		}
	}
}
