package server

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"rookery/internal/config"
	"rookery/internal/testing/memfs"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// ensemble is three voters and an observer in this process.
type ensemble struct {
	t       *testing.T
	configs []*config.Config
	members []*fixture
}

var ensembles atomic.Int32

// freeHost returns a loopback address of this test's own, so that fixed ports cannot collide.
func freeHost() string {
	return net.IPv4(127, byte(1+os.Getpid()>>8%254), byte(os.Getpid()), byte(ensembles.Add(1)%250+1)).String()
}

func startEnsemble(t *testing.T, extra settings, adjust func(*config.Config)) *ensemble {
	e, host := &ensemble{t: t}, freeHost()
	all := settings{"tickTime": "1000", "initLimit": "30", "syncLimit": "30"}
	for key, value := range extra {
		all[key] = value
	}
	for id, role := range []string{"participant", "participant", "participant", "observer"} {
		all[fmt.Sprint("server.", id+1)] = fmt.Sprintf("%s:%d:%d:%s", host, 2801+id, 3801+id, role)
	}
	for id := 1; id <= 4; id++ {
		all["dataDir"] = t.TempDir()
		if err := os.WriteFile(filepath.Join(all["dataDir"], "myid"), number(id), 0o600); err != nil {
			t.Fatal(err)
		}
		c := readSettings(t, all)
		if adjust != nil {
			adjust(c)
		}
		e.configs, e.members = append(e.configs, c), append(e.members, startOn(t, memfs.New(), c))
	}
	e.inMode("leader")
	return e
}

// inMode waits until every running member serves, and returns one in that mode.
func (e *ensemble) inMode(mode string) (found *fixture) {
	e.t.Helper()
	zktest.WaitFor(e.t, "a settled ensemble with a "+mode, func() bool {
		found = nil
		for _, f := range e.members {
			if f == nil {
				continue
			}
			switch f.metric("server_state") {
			case "":
				return false
			case mode:
				found = f
			}
		}
		return found != nil
	})
	return found
}

func (e *ensemble) connectToEach() (clients []*zktest.Client) {
	for _, f := range e.members {
		clients = append(clients, f.connect())
	}
	return clients
}

// cutPower stops members and returns the function that starts them on what their disks kept.
// The disks fail first, so that nothing is acknowledged which the copies lack.
func (e *ensemble) cutPower(seed uint64, victims ...*fixture) (restart func()) {
	disks := map[int]*memfs.FS{}
	for _, f := range victims {
		f.disk.SetHook(func(memfs.Op) error { return syscall.EIO })
	}
	for i, f := range slices.Clone(e.members) {
		if slices.Contains(victims, f) {
			_ = f.Close()
			disks[i], e.members[i] = f.disk.Crash(seed), nil
		}
	}
	return func() {
		for i, disk := range disks {
			e.members[i] = startOn(e.t, disk, e.configs[i])
		}
	}
}

func (e *ensemble) assertIdentical() {
	e.t.Helper()
	e.inMode("leader")
	var first string
	for i, c := range e.connectToEach() {
		c.OK(zktest.Sync("/"))
		tree := c.Tree()
		delete(tree, "/zookeeper/config") // Each member stamps it with its own clock.
		if i == 0 {
			first = fmt.Sprint(tree)
		} else if got := fmt.Sprint(tree); got != first {
			e.t.Fatalf("member %d holds\n%.2000s\nbut the first holds\n%.2000s", i+1, got, first)
		}
	}
}

func TestOrderHoldsOnEveryMemberOfAnEnsemble(t *testing.T) {
	for _, count := range []string{"1", "2", "8"} {
		t.Run(count+" reactors", func(t *testing.T) {
			e := startEnsemble(t, settings{"rookery.reactors": count}, nil)
			checkPipelining(t, e.connectToEach())
			checkEventsPrecedeTheirChange(t, e.inMode("follower").connect(), e.connectToEach())
			e.assertIdentical()
		})
	}
}

func TestIdentitiesTravelWithForwardedWrites(t *testing.T) {
	e := startEnsemble(t, nil, nil)
	c := e.inMode("observer").connect()
	c.AllOK(zktest.Auth("digest", "u:p"), zktest.Create2("/mine", nil, []jute.ACL{{Perms: jute.PermAll, Scheme: "auth"}}, jute.Persistent))
	for _, c := range e.connectToEach() {
		c.Want(jute.NoAuth, zktest.SetData("/mine", nil, -1))
		if acl := c.AllOK(zktest.Auth("digest", "u:p"), zktest.GetACL("/mine"))[1].ACL; len(acl) != 1 || acl[0].ID != zktest.DigestID("u:p") {
			t.Errorf("the ACL is %v", acl)
		}
		if text := c.Get("/zookeeper/config"); !strings.HasSuffix(text, ":observer\nversion=0") {
			t.Errorf("the config is %q", text)
		}
	}
}

func TestRolloverStartsANewEpochAndLosesNothing(t *testing.T) {
	const steps, epochLength = 200, 50
	e := startEnsemble(t, nil, func(c *config.Config) { c.EpochLength = epochLength })
	first := e.members[0].connect()
	first.AllOK(zktest.Create("/n", number(0), jute.Persistent), zktest.Create("/e", nil, jute.Ephemeral))
	session, acknowledged := first.Resume(), 0
	for turn := 0; acknowledged < steps; turn++ {
		e.inMode("leader")
		conn, err := zktest.Dial(e.members[turn%4].Addr(), session)
		if zktest.IsClosed(err) {
			continue
		} else if err != nil {
			t.Fatal(err)
		}
		if reply, err := conn.Do(zktest.GetData("/n", false)); err == nil {
			held := int(reply.Stat.Version)
			if held < acknowledged {
				t.Fatalf("step %d was acknowledged, but only %d is held", acknowledged, held)
			}
			var requests []zktest.Request
			for n := held + 1; n <= held+30; n++ {
				requests = append(requests, step(n))
			}
			replies, _ := conn.DoAll(requests...) // A rollover closes the connection.
			for _, reply := range replies {
				if reply.Outcome() != jute.OK || reply.Zxid.Counter() > epochLength {
					t.Fatalf("got %v", reply)
				}
			}
			acknowledged = held + len(replies)
		}
		session = conn.Resume()
		conn.Close()
	}
	if epoch := session.LastZxidSeen.Epoch(); epoch < steps/epochLength {
		t.Errorf("still in epoch %d", epoch)
	}
	zktest.WaitFor(t, "the session to resume", func() bool {
		conn, err := zktest.Dial(e.members[1].Addr(), session)
		if err != nil {
			return false
		}
		defer conn.Close()
		reply, err := conn.Do(zktest.Exists("/e", false))
		return err == nil && reply.Stat.EphemeralOwner == session.Session
	})
}

func TestPowerCutsUnderLoadLoseNoAcknowledgedWrite(t *testing.T) {
	e := startEnsemble(t, settings{"snapCount": "200"}, nil)
	e.members[0].connect().Create("/n", "0", jute.Persistent)
	acknowledged := 0
	for seed := range uint64(8) {
		leader := e.inMode("leader")
		c := e.members[seed%4].connect()
		held := stepsHeld(t, c)
		if held < acknowledged {
			t.Fatalf("seed %d: step %d was acknowledged, but only %d is held", seed, acknowledged, held)
		}
		for n := 1; n <= 300; n++ {
			send(t, c, step(held+n))
		}
		for acknowledged = held; acknowledged < held+20; acknowledged++ {
			receive(t, c)
		}
		victims := []*fixture{leader}
		if seed%2 == 1 {
			victims = slices.Clone(e.members)
		}
		restart := e.cutPower(seed/2, victims...)
		if len(victims) == 1 {
			e.inMode("leader").connect().Set("/", "moves the others on")
		}
		restart()
		e.assertIdentical()
	}
}
