//go:build linux && interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func TestDataDirGoesBackAndForth(t *testing.T) {
	t.Parallel()
	for _, compression := range []string{"", "gz", "snappy"} {
		t.Run("compression="+compression, func(t *testing.T) {
			t.Parallel()
			s := cluster.Standalone(t, cluster.Java, cluster.Config{
				Settings:   []string{saslProvider, "extendedTypesEnabled=true", "enforceQuota=true", "snapCount=200", "snapshot.compression.method=" + compression},
				Properties: []string{"znode.container.checkIntervalMs=50"},
				// Its sessions are resumed on Java.
				RookerySettings: []string{"rookery.sessionPasswords=java"},
			})
			for turn, next := range []cluster.Kind{cluster.Rookery, cluster.Java, cluster.Rookery} {
				inSnapshot := plant(s, fmt.Sprint("/snapshot", turn))
				snapshot := s.ForceSnapshot()
				if !strings.HasSuffix(snapshot.File, compression) {
					t.Fatalf("%v wrote %s", s, snapshot.File)
				}
				inLog := plant(s, fmt.Sprint("/log", turn))
				want := s.ConnectAsSuper().Tree()
				wantNoMismatch(t, s)

				s.Kill()
				s.KeepOnly(snapshot)
				s.Start(next)
				s.AwaitServing()
				if diff := s.ConnectAsSuper().Tree().Diff(want); diff != "" {
					t.Fatalf("%v reads another tree than was written:\n%s", s, diff)
				}
				inSnapshot.checkBehaviour(t, s)
				inLog.checkBehaviour(t, s)
				wantNoMismatch(t, s)
			}
		})
	}
}

// garden is a subtree with every kind of znode, ACL and txn, and a quota.
type garden struct {
	root  string
	owner *zktest.Client
}

func plant(s *cluster.Server, root string) garden {
	c, departed := s.ConnectAsSuper(), s.Connect()
	acl := func(perms jute.Perms, scheme, id string) []jute.ACL {
		return []jute.ACL{{Perms: perms, Scheme: scheme, ID: id}}
	}
	create := func(name string, mode jute.CreateMode) zktest.Request {
		return zktest.Create(root+name, []byte(name), mode)
	}
	quota := "/zookeeper/quota" + root + "/limited"
	c.AllOK(
		create("", jute.Persistent), create("/é世", jute.Persistent), create("/ephemeral", jute.Ephemeral),
		zktest.Create(root+"/null", nil, jute.Persistent), zktest.Create(root+"/empty", []byte{}, jute.Persistent),
		zktest.Create(root+"/large", []byte(strings.Repeat("large", 200000)), jute.Persistent),
		create("/queue", jute.Persistent), create("/queue/n", jute.PersistentSequential), create("/queue/n", jute.EphemeralSequential),
		zktest.Delete(root+"/queue/n0000000000", 0),
		zktest.CreateContainer(root+"/unused", nil), zktest.CreateContainer(root+"/container", nil), create("/container/child", jute.Persistent),
		zktest.CreateTTL(root+"/lasting", nil, zktest.OpenACL, jute.TTLSequential, 1<<40-1),
		zktest.Multi(zktest.CreateTTL(root+"/overdue", nil, zktest.OpenACL, jute.TTL, 1), create("/overdue/child", jute.Persistent)),
		zktest.Multi(zktest.Create2(root+"/multi", nil, zktest.OpenACL, jute.Persistent), zktest.CreateContainer(root+"/multi/box", nil),
			create("/multi/gone", jute.Ephemeral), zktest.SetData(root+"/multi", []byte("set"), 0), zktest.Check(root+"/multi", 1), zktest.Delete(root+"/multi/gone", 0)),
		zktest.Multi(),
		zktest.Create2(root+"/digest", nil, acl(jute.PermAll, "digest", zktest.DigestID("bob:secret")), jute.Persistent),
		zktest.Create2(root+"/auth", nil, acl(jute.PermRead|jute.PermAdmin, "auth", ""), jute.Persistent),
		zktest.Create2(root+"/ip", nil, acl(jute.PermRead, "ip", "127.0.0.0/8"), jute.Ephemeral),
		zktest.Create2(root+"/sasl", nil, acl(jute.PermAll, "sasl", "ann"), jute.Persistent),
		zktest.SetACL(root+"/empty", append(acl(jute.PermRead, "world", "anyone"), acl(jute.PermWrite, "ip", "192.0.2.1")...), 0),
		create("/limited", jute.Persistent),
		zktest.Create("/zookeeper/quota"+root, nil, jute.Persistent), zktest.Create(quota, nil, jute.Persistent),
		zktest.Create(quota+"/zookeeper_limits", []byte("count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=2"), jute.Persistent),
		zktest.Create(quota+"/zookeeper_stats", []byte("count=0,bytes=0"), jute.Persistent),
		create("/limited/one", jute.Persistent),
	)
	c.Set("/", root) // Not pipelined: behind a create under the root, Java logs a wrong digest for it.
	c.Want(jute.NodeExists, create("", jute.Persistent))
	c.Want(jute.NoNode, zktest.Multi(create("/undone", jute.Persistent), zktest.Delete(root+"/missing", 0), zktest.Check(root, 0)))
	departed.AllOK(create("/departed1", jute.Ephemeral), create("/queue/departed2", jute.Ephemeral), zktest.CloseSession())
	c.AllOK(zktest.CreateContainer(root+"/swept", nil), create("/swept/child", jute.Persistent), zktest.Exists(root+"/swept", true), zktest.Delete(root+"/swept/child", 0))
	c.NextEvent()
	return garden{root: root, owner: c}
}

// checkBehaviour covers what the files hold but no read shows.
func (g garden) checkBehaviour(t *testing.T, s *cluster.Server) {
	t.Helper()
	c := s.Connect()
	if got, want := c.Create(g.root+"/queue/n", "", jute.PersistentSequential), g.root+"/queue/n0000000003"; got != want {
		t.Errorf("%v: the next in sequence is %s, want %s", s, got, want)
	}
	c.Want(jute.QuotaExceeded, zktest.Create(g.root+"/limited/two", nil, jute.Persistent))
	c.Want(jute.NoAuth, zktest.GetData(g.root+"/digest", false))

	zktest.ConnectWith(t, s.Addr, g.owner.Resume()).OK(zktest.CloseSession())
	c.AllOK(zktest.Delete(g.root+"/container/child", 0), zktest.Delete(g.root+"/overdue/child", 0))
	for _, name := range []string{"/ephemeral", "/queue/n0000000001", "/container", "/overdue"} {
		zktest.WaitFor(t, fmt.Sprintf("%v to delete %s", s, g.root+name), func() bool { return !c.Has(g.root + name) })
	}
	c.OK(zktest.Exists(g.root+"/unused", false))
}

// The other tests rest on digests agreeing. This one shows that they can disagree.
func TestPlantedDigestIsNoticed(t *testing.T) {
	t.Parallel()
	for _, writer := range kinds {
		t.Run("written by "+string(writer), func(t *testing.T) {
			t.Parallel()
			s := cluster.Standalone(t, writer, cluster.Config{Settings: []string{"snapCount=200"}})
			s.MismatchExpected = true
			snapshot := s.ForceSnapshot()
			c := s.Connect()
			c.Create("/planted", "", jute.Persistent)
			c.Create("/later", "", jute.Persistent)
			s.Kill()
			s.KeepOnly(snapshot)
			s.Tamper("/planted", func(txn []byte) { txn[len(txn)-1]++ })
			s.Start(writer.Other())
			s.AwaitServing()
			if count := s.DigestMismatches(); count != 1 {
				t.Errorf("%v counts %d digest mismatches, want 1", s, count)
			}
			s.Connect().OK(zktest.Exists("/later", false))
		})
	}
}
