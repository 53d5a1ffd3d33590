package server

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

func TestStartServesFromARealDirectoryAndNamesBadSettings(t *testing.T) {
	options := Options{Settings: settings{"dataDir": t.TempDir(), "clientPortAddress": "127.0.0.1", "clientPort": "0"}}
	for _, want := range []jute.Code{jute.OK, jute.NodeExists} {
		s, err := Start(options)
		if err != nil {
			t.Fatal(err)
		}
		if err := s.WaitServing(t.Context()); err != nil {
			t.Fatal(err)
		}
		zktest.Connect(t, s.Addr()).Want(want, zktest.Create("/p", nil, jute.Persistent))
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
	}
	options.Settings["tickTime"] = "soon"
	if _, err := Start(options); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), "tickTime") {
		t.Errorf("got %v", err)
	}
}

func TestFourLetterWordsFollowTheWhitelist(t *testing.T) {
	f := startWith(t, settings{"4lw.commands.whitelist": "ruok, isro"})
	f.connect().Create("/p", "", jute.Persistent)
	for word, want := range map[string]string{
		"ruok": "imok", "isro": "rw", "srvr": "Zxid: 0x2\nMode: standalone\nNode count: 6\n",
		"mntr": "mntr is not executed because it is not in the whitelist.\n",
	} {
		for range 20 { // Each caller half-closes before it reads.
			if got := f.ask(word); !strings.HasSuffix(got, want) {
				t.Fatalf("%s gives %q, want %q", word, got, want)
			}
		}
	}
}

func TestHandshakes(t *testing.T) {
	f := startWith(t, settings{"tickTime": "3000", "maxSessionTimeout": "60000"})
	for asked, want := range map[time.Duration]int32{time.Millisecond: 6000, 7 * time.Second: 7000, time.Hour: 60000} {
		c := zktest.ConnectWith(t, f.Addr(), zktest.Options{Timeout: asked, OmitReadOnly: want == 7000})
		if c.TimeoutMillis != want || c.HasReadOnly == (want == 7000) {
			t.Errorf("asked for %v, got %+v", asked, c.ConnectReply)
		}
	}
	if _, err := zktest.Dial(f.Addr(), zktest.Options{LastZxidSeen: 1000}); !zktest.IsClosed(err) {
		t.Errorf("a client from the future got %v", err)
	}

	rightful := f.connect()
	thief := rightful.Resume()
	thief.Password = make([]byte, 16)
	if _, err := zktest.Dial(f.Addr(), thief); !errors.Is(err, zktest.ErrSessionExpired) {
		t.Errorf("a wrong password got %v", err)
	}
	rightful.OK(zktest.CloseSession())
	rightful.WantClosed()
	if _, err := zktest.Dial(f.Addr(), rightful.Resume()); !errors.Is(err, zktest.ErrSessionExpired) {
		t.Errorf("a closed session got %v", err)
	}
}

func TestASilentSessionExpiresAndItsConnectionCloses(t *testing.T) {
	f := startWith(t, settings{"tickTime": "50"})
	observer, silent := f.connect(), f.connect()
	silent.Create("/e", "", jute.Ephemeral)
	observer.OK(zktest.Exists("/e", true))
	short := silent.Resume()
	short.Timeout = time.Millisecond
	zktest.ConnectWith(t, f.Addr(), short).WantClosed()
	if event := observer.NextEvent(); event.Event != jute.NodeDeleted {
		t.Errorf("got %v", event)
	}
}

func TestAFrameAtTheLimitIsTakenAndOneByteMoreCloses(t *testing.T) {
	const limit = 1<<20 - 1
	c := startWith(t, nil).connect()
	overhead := len(zktest.SetData("/", []byte{}, -1).AppendFrame(nil)) - 4
	c.OK(zktest.SetData("/", make([]byte, limit-overhead), -1))
	_ = c.Send(zktest.SetData("/", make([]byte, limit-overhead+1), -1)) // The server may close before it is all sent.
	c.WantClosed()
}

func TestRequestsCutAtEveryByteChangeNothing(t *testing.T) {
	c := startWith(t, nil).connect()
	c.Create("/p", "v", jute.Persistent)
	before := c.Tree()
	for _, request := range []zktest.Request{
		zktest.Create("/q", []byte("v"), jute.Persistent), zktest.CreateTTL("/q", nil, zktest.OpenACL, jute.TTL, 5),
		zktest.Delete("/p", -1), zktest.SetData("/p", []byte("w"), -1), zktest.SetACL("/p", zktest.OpenACL, -1),
		zktest.Multi(zktest.Check("/p", 0), zktest.Delete("/p", -1)), zktest.MultiRead(zktest.GetData("/p", false)),
		zktest.GetData("/p", true), zktest.GetACL("/p"), zktest.Sync("/p"), zktest.AddWatch("/p", 1), zktest.RemoveWatches("/p", 3),
		zktest.SetWatches2(0, zktest.Watches{Data: []string{"/p"}, Recursive: []string{"/"}}), zktest.GetEphemerals("/"),
		zktest.GetAllChildrenNumber("/"), zktest.Reconfig("a", "b", "c", -1),
	} {
		for size := range len(request.Body) {
			c.Want(jute.MarshallingError, zktest.Request{Op: request.Op, Body: request.Body[:size]})
		}
	}
	if after := c.Tree(); fmt.Sprint(after) != fmt.Sprint(before) || len(c.Events()) > 0 {
		t.Errorf("the tree is now %v", after)
	}
}

func TestASessionWithMegabytesOfEphemeralsCloses(t *testing.T) {
	f := startWith(t, nil)
	c := f.connect()
	creates := make([]zktest.Request, 5000)
	for i := range creates {
		creates[i] = zktest.Create("/"+strings.Repeat("e", 1000), nil, jute.EphemeralSequential)
	}
	c.AllOK(append(creates, zktest.CloseSession())...)
	for _, f := range []*fixture{f, startOn(t, f.disk.Crash(0), readSettings(t, nil))} {
		if left := f.connect().OK(zktest.GetChildren("/", false)).Children; len(left) != 1 {
			t.Errorf("%d nodes are left", len(left))
		}
	}
}

func TestAListOfChildrenPastTheLimitIsAnsweredWithAWarning(t *testing.T) {
	f := startWith(t, settings{"jute.maxbuffer": "8192"})
	c := f.connect()
	c.Create("/many", "", jute.Persistent)
	for range 10 {
		c.Create("/many/"+strings.Repeat("c", 1000), "", jute.PersistentSequential)
	}
	for range 100 {
		if got := c.OK(zktest.GetChildren("/many", false)).Children; len(got) != 10 {
			t.Fatalf("got %d children", len(got))
		}
	}
	if warnings := strings.Count(f.log.String(), "path=/many bytes=10144"); warnings == 0 || warnings > 20 {
		t.Errorf("%d warnings", warnings)
	}
}

func TestWatchesGoWithTheirConnection(t *testing.T) {
	withEachReactorCount(t, func(_ *testing.T, f *fixture) {
		c := f.connect()
		c.AllOK(zktest.SetData("/", nil, -1), zktest.GetData("/", true), zktest.GetData("/", true), zktest.GetChildren("/", true),
			zktest.AddWatch("/", 0), zktest.AddWatch("/", 1))
		f.waitForMetric("watch_count", 5) // As in Java, the persistent one counts twice.
		c.Set("/", "fires the data watch")
		f.waitForMetric("watch_count", 4)
		c.OK(zktest.CloseSession())
		f.waitForMetric("watch_count", 0)
	})
}

func TestPipelinedRequestsUseTheIdentitiesAndACLsBeforeThem(t *testing.T) {
	f := startWith(t, nil)
	c := f.connect()
	mine := []jute.ACL{{Perms: jute.PermAll, Scheme: "auth"}}
	readOnly := []jute.ACL{{Perms: jute.PermRead, Scheme: "world", ID: "anyone"}}
	send(t, c, zktest.Create2("/early", nil, mine, jute.Persistent), zktest.Auth("digest", "u:p"),
		zktest.Create2("/mine", nil, mine, jute.Persistent), zktest.Create("/open", nil, jute.Persistent),
		zktest.SetACL("/open", readOnly, -1), zktest.SetData("/open", nil, -1))
	var got []jute.Code
	for range 6 {
		if reply := receive(t, c); reply.Xid != jute.XidAuth {
			got = append(got, reply.Code)
		}
	}
	if want := []jute.Code{jute.InvalidACL, jute.OK, jute.OK, jute.OK, jute.NoAuth}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	c = startOn(t, f.disk.Crash(0), readSettings(t, nil)).connect()
	c.Want(jute.NoAuth, zktest.GetACL("/mine"))
	c.OK(zktest.Auth("digest", "u:p"))
	if acl := c.OK(zktest.GetACL("/mine")).ACL; len(acl) != 1 || acl[0].ID != zktest.DigestID("u:p") {
		t.Errorf("after a restart the ACL is %v", acl)
	}
}

func TestAnEphemeralCreatedAndSetInOneMultiGoesWithItsSession(t *testing.T) {
	f := startWith(t, nil)
	f.connect().AllOK(zktest.Multi(zktest.Create("/e", nil, jute.Ephemeral), zktest.SetData("/e", []byte("v"), 0)), zktest.CloseSession())
	if f.connect().Has("/e") {
		t.Error("the ephemeral outlived its session")
	}
}

func TestTheSweepTakesOnlyEmptiedContainersAndExpiredTTLNodes(t *testing.T) {
	c := startWith(t, settings{"znode.container.checkIntervalMs": "5", "extendedTypesEnabled": "true"}).connect()
	c.AllOK(zktest.CreateContainer("/unused", nil), zktest.CreateContainer("/full", nil), zktest.Create("/full/c", nil, jute.Persistent),
		zktest.CreateContainer("/outer", nil), zktest.CreateContainer("/outer/inner", nil), zktest.Create("/outer/inner/c", nil, jute.Persistent),
		zktest.CreateTTL("/long", nil, zktest.OpenACL, jute.TTL, 3_600_000), zktest.CreateTTL("/short", nil, zktest.OpenACL, jute.TTL, 1),
		zktest.Delete("/outer/inner/c", -1))
	zktest.WaitFor(t, "the sweep", func() bool { return !c.Has("/outer") && !c.Has("/short") })
	if got := c.OK(zktest.GetChildren("/", false)).Children; !slices.Equal(got, []string{"full", "long", "unused", "zookeeper"}) {
		t.Errorf("left %v", got)
	}
}
