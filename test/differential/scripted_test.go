//go:build linux && interop

package differential

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/soak"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// play is a set of scripts that run one after another on the same servers.
type play struct {
	name    string
	config  cluster.Config
	fits    func(layout) bool
	scripts []func(*testing.T, *deployment)
}

func anyLayout(layout) bool { return true }

var plays = []play{
	{
		name: "clocks and handshakes", fits: anyLayout,
		config:  cluster.Config{Settings: []string{"extendedTypesEnabled=true"}, Properties: []string{"znode.container.checkIntervalMs=50"}},
		scripts: []func(*testing.T, *deployment){sweepContainers, sweepTTLNodes, expireSilentSession, shakeHands, listMegabytesOfChildren, sweepAfterRestart, keepAuthACL},
	},
	{
		name: "the sweep's settings", fits: func(l layout) bool { return !l.isEnsemble() || l.serving == l.leader },
		config: cluster.Config{Properties: []string{
			"znode.container.checkIntervalMs=50", "znode.container.maxNeverUsedIntervalMs=100", fmt.Sprint("znode.container.maxPerMinute=", int(time.Minute/sweepPause)),
		}},
		scripts: []func(*testing.T, *deployment){sweepUnusedContainer, paceTheSweep},
	},
	{
		name: "snapshot.trust.empty", fits: func(l layout) bool { return !l.isEnsemble() },
		scripts: []func(*testing.T, *deployment){loadWithoutASnapshot},
	},
	{
		name: "local sessions and read-only mode", fits: layout.isEnsemble,
		config:  cluster.Config{Settings: []string{"localSessionsEnabled=true"}, Properties: []string{"readonlymode.enabled=true"}},
		scripts: []func(*testing.T, *deployment){keepSessionsLocal, expireLocalSession, serveReadOnly},
	},
	{
		name: "local sessions that upgrade", fits: layout.isEnsemble,
		config:  cluster.Config{Settings: []string{"localSessionsEnabled=true", "localSessionsUpgradingEnabled=true"}},
		scripts: []func(*testing.T, *deployment){upgradeSessions, expireSilentSession},
	},
	{
		name: "reconfig's refusals", fits: anyLayout,
		config:  cluster.Config{Settings: []string{"reconfigEnabled=true"}},
		scripts: []func(*testing.T, *deployment){refuseReconfigs},
	},
}

// These cases depend on clocks, ports or the handshake, so two sides cannot run
// them in lockstep. Java alone and every layout with Rookery pass the same scripts instead.
func TestScriptsPassOnBothKinds(t *testing.T) {
	t.Parallel()
	// The references check only the scripts, and an ensemble of Java servers is slow to start.
	references := []layout{{serving: cluster.Java}, {serving: cluster.Java, leader: cluster.Java}}[:soak.Size(1, 2)]
	for _, l := range slices.Concat(references, layouts) {
		for _, p := range plays {
			if !p.fits(l) {
				continue
			}
			t.Run(l.String()+"/"+p.name, func(t *testing.T) {
				t.Parallel()
				d := l.start(t, p.config)
				for _, script := range p.scripts {
					script(t, d)
				}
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

func wantExpired(t *testing.T, s *cluster.Server, c *zktest.Client) {
	t.Helper()
	if _, err := zktest.Dial(s.Addr, c.Resume()); !errors.Is(err, zktest.ErrSessionExpired) {
		t.Errorf("resuming at %v: %v, want the session expired", s, err)
	}
}

func sweepContainers(t *testing.T, s *deployment) {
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

func sweepTTLNodes(t *testing.T, s *deployment) {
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

func expireSilentSession(t *testing.T, s *deployment) {
	witness := s.Connect()
	witness.OK(zktest.AddWatch("/lock", zktest.Persistent))
	silent := zktest.ConnectWith(t, s.Addr, zktest.Options{Timeout: 2 * time.Second})
	silent.Create("/lock", "", jute.Ephemeral)
	wantEvent(t, witness, jute.NodeCreated, "/lock")
	wantEvent(t, witness, jute.NodeDeleted, "/lock")
	silent.WantClosed()
	wantExpired(t, s.Server, silent)
}

func shakeHands(t *testing.T, s *deployment) {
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

func sweepUnusedContainer(t *testing.T, s *deployment) {
	c := s.Connect()
	c.AllOK(zktest.AddWatch("/unused", zktest.Persistent), zktest.CreateContainer("/unused", nil))
	wantEvent(t, c, jute.NodeCreated, "/unused")
	wantEvent(t, c, jute.NodeDeleted, "/unused")
}

const sweepPause = 200 * time.Millisecond

// paceTheSweep sets only a lower bound, which a slow machine cannot break.
func paceTheSweep(t *testing.T, s *deployment) {
	const containers = 5
	c := s.Connect()
	c.Create("/paced", "", jute.Persistent)
	var creates []zktest.Request
	for i := range containers {
		creates = append(creates, zktest.CreateContainer(fmt.Sprint("/paced/", i), nil))
	}
	began := time.Now()
	c.OK(zktest.Multi(creates...))
	zktest.WaitFor(t, "the sweep", func() bool { return c.OK(zktest.Exists("/paced", false)).Stat.NumChildren == 0 })
	if took, least := time.Since(began), (containers-1)*sweepPause; took < least {
		t.Errorf("%d containers went in %v, want at least %v", containers, took, least)
	}
}

func sweepAfterRestart(t *testing.T, s *deployment) {
	s.Connect().OK(zktest.Multi(
		zktest.CreateContainer("/box", nil), zktest.Create("/box/child", nil, jute.Persistent),
		zktest.CreateTTL("/overdue", nil, zktest.OpenACL, jute.TTL, 1), zktest.Create("/overdue/child", nil, jute.Persistent)))
	s.restart()
	c := s.Connect()
	for _, path := range []string{"/box", "/overdue"} {
		c.AllOK(zktest.Exists(path, true), zktest.Delete(path+"/child", 0))
		wantEvent(t, c, jute.NodeDeleted, path)
	}
}

func keepAuthACL(t *testing.T, s *deployment) {
	s.Connect().AllOK(zktest.Auth("digest", "u:p"), zktest.Create2("/mine", nil, []jute.ACL{{Perms: jute.PermAll, Scheme: "auth"}}, jute.Persistent))
	want := []jute.ACL{{Perms: jute.PermAll, Scheme: "digest", ID: zktest.DigestID("u:p")}}
	for _, restarts := range []bool{false, true} {
		if restarts {
			s.restart()
		}
		for _, replica := range s.servers {
			if got := replica.ConnectAsSuper().OK(zktest.GetACL("/mine")).ACL; !slices.Equal(got, want) {
				t.Errorf("%v has the ACL %v, want %v", replica, got, want)
			}
		}
	}
}

func listMegabytesOfChildren(t *testing.T, s *deployment) {
	const children = 30
	c := s.Connect()
	c.Create("/wide", "", jute.Persistent)
	c.AllOK(slices.Repeat([]zktest.Request{zktest.Create("/wide/"+strings.Repeat("n", 50<<10), nil, jute.PersistentSequential)}, children)...)
	if got := len(c.OK(zktest.GetChildren("/wide", false)).Children); got != children {
		t.Errorf("%d children are listed, want %d", got, children)
	}
}

func loadWithoutASnapshot(t *testing.T, s *deployment) {
	s.Connect().Create("/logged", "only in the log", jute.Persistent)
	s.Kill()
	for _, snapshot := range s.Snapshots(0) {
		if err := os.Remove(snapshot.File); err != nil {
			t.Fatal(err)
		}
	}
	s.Start(s.Kind)
	s.AwaitRefusal()
	s.Config.Settings = []string{"snapshot.trust.empty=true"}
	s.Start(s.Kind)
	s.AwaitServing()
	if got := s.Connect().Get("/logged"); got != "only in the log" {
		t.Errorf("the data is %q", got)
	}
}

func refuseReconfigs(t *testing.T, s *deployment) {
	const anyVersion = -1
	c := s.ConnectAsSuper()
	if len(s.servers) == 1 {
		c.Want(jute.Unimplemented, zktest.Reconfig("", "1", "", anyVersion))
		return
	}
	// These have ports of their own, and never start.
	absent := func(id int) string { return cluster.NewServer(t, s.Config).Line(id, "participant") }
	before := c.Get("/zookeeper/config")
	for name, refusal := range map[string]struct {
		request zktest.Request
		want    jute.Code
	}{
		"from another version":     {zktest.Reconfig(absent(3), "", "", 7), jute.BadVersion},
		"a line without a value":   {zktest.Reconfig("server.3", "", "", anyVersion), jute.BadArguments},
		"a line without ports":     {zktest.Reconfig("server.3=127.0.0.1", "", "", anyVersion), jute.BadArguments},
		"no client port":           {zktest.Reconfig(strings.Split(absent(3), ";")[0], "", "", anyVersion), jute.BadArguments},
		"one voter left":           {zktest.Reconfig("", "1", "", anyVersion), jute.BadArguments},
		"a new list that is none":  {zktest.Reconfig("", "", "nonsense", anyVersion), jute.BadArguments},
		"half the voters are down": {zktest.Reconfig(absent(3)+","+absent(4), "", "", anyVersion), jute.NewConfigNoQuorum},
		"a new list of strangers":  {zktest.Reconfig("", "", absent(3)+","+absent(4), anyVersion), jute.NewConfigNoQuorum},
	} {
		if got := c.Call(refusal.request).Code; got != refusal.want {
			t.Errorf("%s: %v, want %v", name, got, refusal.want)
		}
	}
	s.Connect().Want(jute.NoAuth, zktest.Reconfig(absent(3), "", "", anyVersion))
	if after := c.Get("/zookeeper/config"); after != before {
		t.Errorf("the refusals changed the membership from %q to %q", before, after)
	}
}
