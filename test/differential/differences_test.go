//go:build linux && interop

package differential

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// differences lists the cases in which a standalone Rookery server answers
// otherwise than Java 3.8.0. Each runs on both, so an entry cannot outlive its reason.
var differences = []struct {
	name string
	// observe gets a new session and a znode of its own, and describes what the server did.
	observe       func(s *cluster.Server, c *zktest.Client, path string) string
	java, rookery string
}{
	{
		name: "a notification carries the zxid of its write", // See maskEventZxid.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			c.OK(zktest.GetData(path, true))
			write := c.Set(path, "x").Mzxid
			live := c.NextEvent().Zxid
			c.OK(zktest.SetWatches(write-1, zktest.Watches{Data: []string{path}}))
			return fmt.Sprintf("live: is the write's %t, is -1 %t; replayed: %d", live == write, live == -1, c.NextEvent().Zxid)
		},
		java:    "live: is the write's false, is -1 true; replayed: -1",
		rookery: "live: is the write's true, is -1 false; replayed: -1",
	},
	{
		name: "exists needs READ", // See existsAfterProbe.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			c.OK(zktest.SetACL(path, world(jute.PermAdmin), jute.AnyVersion))
			return codes(c, zktest.Exists(path, true), zktest.RemoveWatches(path, zktest.DataWatch))
		},
		java: "OK OK", rookery: "NoAuth NoWatcher",
	},
	{
		name: "watch modes coexist on one path", // See watchModes.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			c.AllOK(zktest.AddWatch(path, zktest.Recursive), zktest.AddWatch(path, zktest.Persistent), zktest.GetData(path, true))
			c.Set(path, "1")
			c.Set(path, "2")
			c.Create(path+"/child", "", jute.Persistent)
			var types []jute.EventType
			for _, event := range c.Events() {
				types = append(types, event.Event)
			}
			return fmt.Sprint(types)
		},
		java:    fmt.Sprint([]jute.EventType{jute.NodeDataChanged, jute.NodeChildrenChanged}),
		rookery: fmt.Sprint([]jute.EventType{jute.NodeDataChanged, jute.NodeDataChanged, jute.NodeCreated, jute.NodeChildrenChanged}),
	},
	{
		name: "the child and data kinds match only one-shot watches", // See checkAndRemoveWatches.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			c.OK(zktest.AddWatch(path, zktest.Persistent))
			return codes(c, zktest.CheckWatches(path, zktest.ChildWatch), zktest.RemoveWatches(path, zktest.DataWatch), zktest.RemoveWatches(path, zktest.AnyWatch))
		},
		java: "OK OK OK", rookery: "NoWatcher NoWatcher OK",
	},
	{
		name: "the persistent and recursive kinds exist", // The random test sends neither.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			c.AllOK(zktest.AddWatch(path, zktest.Persistent), zktest.AddWatch(path, zktest.Recursive))
			return codes(c, zktest.RemoveWatches(path, zktest.PersistentWatch), zktest.CheckWatches(path, zktest.PersistentWatch),
				zktest.CheckWatches(path, zktest.RecursiveWatch), zktest.RemoveWatches(path, zktest.RecursiveWatch), zktest.CheckWatches(path, zktest.AnyWatch))
		},
		java:    "MarshallingError MarshallingError MarshallingError MarshallingError OK",
		rookery: "OK NoWatcher OK OK NoWatcher",
	},
	{
		name: "checkWatches sees only the caller's watches", // See checkAndRemoveWatches.
		observe: func(s *cluster.Server, c *zktest.Client, path string) string {
			s.Connect().OK(zktest.GetData(path, true))
			return codes(c, zktest.CheckWatches(path, zktest.DataWatch))
		},
		java: "OK", rookery: "NoWatcher",
	},
	{
		name: "create2 in a multi has a Stat", // See createInMulti.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			r := c.OK(zktest.Multi(zktest.Create2(path+"/child", []byte("abc"), zktest.OpenACL, jute.Persistent)))
			return fmt.Sprintf("op %d, length %d", r.Entries[0].Op, r.Entries[0].Stat.DataLength)
		},
		java: "op 1, length 0", rookery: "op 15, length 3",
	},
	{
		name: "bad create flags fail a multi as a whole", // The random test sends them only outside one.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			r := c.Call(zktest.Multi(zktest.Create(path+"/child", nil, 7)))
			return fmt.Sprint(r.Code, " ", r.Outcome())
		},
		java: "OK BadArguments", rookery: "MarshallingError MarshallingError",
	},
	{
		name: "a character above U+FFFF comes back as it was sent", // See astral.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			c.OK(zktest.SetACL(path, append(world(jute.PermAll), jute.ACL{Perms: jute.PermRead, Scheme: "digest", ID: astral + ":x"}), jute.AnyVersion))
			return fmt.Sprintf("%x %x", c.OK(zktest.Sync("/"+astral)).Path, c.OK(zktest.GetACL(path)).ACL[1].ID)
		},
		java: "2feda0bdedb880 eda0bdedb8803a78", rookery: "2ff09f9880 f09f98803a78",
	},
	{
		name: "check outside a multi is refused", // The random test sends none.
		observe: func(s *cluster.Server, c *zktest.Client, path string) string {
			if s.Kind == cluster.Java {
				return "not tried" // It would get no answer, and leave a txn that Java cannot load.
			}
			defer c.WantClosed()
			return codes(c, zktest.Check(path, 0))
		},
		java: "not tried", rookery: "Unimplemented",
	},
	{
		name: "an ip ACL may hold an IPv6 address", // The random test draws none.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			acl := append(world(jute.PermAll), jute.ACL{Perms: jute.PermAll, Scheme: "ip", ID: "2001:db8::/32"})
			return codes(c, zktest.SetACL(path, acl, jute.AnyVersion))
		},
		java: "InvalidACL", rookery: "OK",
	},
	{
		name: "a write that cannot be decoded takes no zxid", // See doMalformed.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			before := c.Set(path, "").Mzxid
			c.Want(jute.MarshallingError, zktest.Request{Op: jute.OpSetData, Body: []byte{0}})
			return fmt.Sprint(int64(c.Set(path, "").Mzxid-before-1), " taken")
		},
		java: "1 taken", rookery: "0 taken",
	},

	// The rest are defects of Java, in 3.9 too unless the entry says otherwise.
	{
		name: "a resume with a wrong password leaves the rightful connection open", // The random test sends none.
		observe: func(s *cluster.Server, c *zktest.Client, _ string) string {
			wrong := c.Resume()
			wrong.Password = []byte("0123456789abcdef")
			_, refusal := zktest.Dial(s.Addr, wrong)
			_, err := c.Do(zktest.Ping())
			return fmt.Sprintf("refused %t, closed %t", errors.Is(refusal, zktest.ErrSessionExpired), zktest.IsClosed(err))
		},
		java: "refused true, closed true", rookery: "refused true, closed false",
	},
	{
		name: "a write pipelined behind a setACL meets the new ACL", // See endWithSetACL.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			for range 100 { // Java gets it right when the setACL happens to be applied first.
				c.OK(zktest.SetACL(path, zktest.OpenACL, jute.AnyVersion))
				if got := codes(c, zktest.SetACL(path, world(jute.PermAdmin), jute.AnyVersion), zktest.SetData(path, nil, jute.AnyVersion)); got != "OK NoAuth" {
					return got
				}
			}
			return "always refused"
		},
		java: "OK OK", rookery: "always refused",
	},
	{
		name: "a hard quota counts the writes in flight, such as a multi's earlier entries", // See withinOneQuotaCheck.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			c.Create("/zookeeper/quota"+path, "", jute.Persistent)
			c.Create("/zookeeper/quota"+path+"/zookeeper_limits", "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=2", jute.Persistent)
			c.Create("/zookeeper/quota"+path+"/zookeeper_stats", "count=0,bytes=0", jute.Persistent)
			return codes(c, zktest.Multi(zktest.Create(path+"/a", nil, jute.Persistent), zktest.Create(path+"/b", nil, jute.Persistent)))
		},
		java: "OK", rookery: "QuotaExceeded",
	},
	{
		name: "the root has as many descendants under either name", // See nameRootWithSlash.
		observe: func(_ *cluster.Server, c *zktest.Client, _ string) string {
			return fmt.Sprint(c.OK(zktest.GetAllChildrenNumber("")).Count-c.OK(zktest.GetAllChildrenNumber("/")).Count, " more")
		},
		java: "1 more", rookery: "0 more",
	},
	{
		name: "a client may not send the sweep's opcode", // The random test sends none.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			code := codes(c, zktest.Request{Op: jute.OpDeleteContainer, Body: jute.AppendString(nil, path)})
			_, err := c.Do(zktest.Ping())
			return fmt.Sprintf("%s, closed %t", code, zktest.IsClosed(err))
		},
		java: "BadArguments, closed false", rookery: "Unimplemented, closed true",
	},
	{
		name: "the reply to a multiRead is bounded", // The random test reads little.
		observe: func(_ *cluster.Server, c *zktest.Client, path string) string {
			c.Set(path, strings.Repeat("x", 1_000_000))
			read := func(times int) zktest.Request {
				return zktest.MultiRead(slices.Repeat([]zktest.Request{zktest.GetData(path, false)}, times)...)
			}
			return codes(c, read(16), read(17))
		},
		java: "OK OK", rookery: "OK BadArguments",
	},
	{
		name: "an unknown SASL user cannot borrow a password, as in 3.8.0 only", // The random test names known users.
		observe: func(s *cluster.Server, c *zktest.Client, _ string) string {
			known, knownErr := c.Login("ann", "ann-secret")
			unknown, unknownErr := s.Connect().Login("nobody", "ann-secret")
			return fmt.Sprint(known, knownErr, unknown, unknownErr)
		},
		java: "OK <nil> OK <nil>", rookery: "OK <nil> AuthFailed <nil>",
	},
}

func TestDeliberateDifferences(t *testing.T) {
	t.Parallel()
	config := cluster.Config{Settings: []string{saslProvider, "enforceQuota=true"}, Properties: []string{jaasProperty(t)}}
	rookery, java := cluster.Standalone(t, cluster.Rookery, config), cluster.Standalone(t, cluster.Java, config)
	for i, d := range differences {
		for s, want := range map[*cluster.Server]string{java: d.java, rookery: d.rookery} {
			c := s.Connect()
			if got := d.observe(s, c, c.Create(fmt.Sprint("/case", i), "", jute.Persistent)); got != want {
				t.Errorf("%s: %s gives %q, want %q", d.name, s.Kind, got, want)
			}
		}
	}
}

func world(perms jute.Perms) []jute.ACL {
	return []jute.ACL{{Perms: perms, Scheme: "world", ID: "anyone"}}
}

// codes pipelines the requests and names their results.
func codes(c *zktest.Client, requests ...zktest.Request) string {
	replies, err := c.DoAll(requests...)
	if err != nil {
		return err.Error()
	}
	var names []string
	for _, r := range replies {
		names = append(names, r.Outcome().String())
	}
	return strings.Join(names, " ")
}

// What follows is how the random test steps around the differences.

func maskEventZxid(r *zktest.Reply) {
	if r.IsEvent() {
		r.Zxid = 0
	}
}

func existsNeedsNoProbe(p profile) bool { return !p.acls }

// existsAfterProbe sends an exists unless a getData shows that READ is lacking.
func (r *run) existsAfterProbe(c *client) {
	path := r.g.readPath()
	if r.do(&c.twin, zktest.GetData(path, false))[0].Code != jute.NoAuth {
		r.do(&c.twin, zktest.Exists(path, c.modes.of(r.g, path) == oneShot))
	}
}

// watchModes holds a connection to one mode for each path.
type watchModes map[string]zktest.WatchMode

const oneShot zktest.WatchMode = -1

func (m watchModes) of(g *generator, path string) zktest.WatchMode {
	if _, ok := m[path]; !ok {
		m[path] = pick(g, oneShot, oneShot, oneShot, zktest.Persistent, zktest.Recursive)
	}
	return m[path]
}

// checkAndRemoveWatches takes Java's answer to the removal as the right answer to the check too.
func (r *run) checkAndRemoveWatches(c *client) {
	path, kind := pick(r.g, r.g.validPath(), r.g.root), zktest.AnyWatch
	if c.modes.of(r.g, path) == oneShot {
		kind = pick(r.g, zktest.ChildWatch, zktest.DataWatch, zktest.AnyWatch)
	}
	got, want := r.exchange(&c.twin, zktest.CheckWatches(path, kind), zktest.RemoveWatches(path, kind))
	if len(want) == 2 && r.rookery.Kind == cluster.Rookery {
		want[0].Code = want[1].Code
	}
	r.agree(&c.twin, got, want)
}

const createInMulti = jute.OpCreate

// doMalformed brings the zxids level again, with a failing write, if only Java
// spent one. A broken multi takes a zxid in every version.
func (r *run) doMalformed(c *client, request zktest.Request) {
	got, want := r.exchange(&c.twin, request)
	if request.Op != jute.OpMulti && len(got) == 1 && len(want) == 1 && got[0].Code == jute.MarshallingError && got[0].Zxid == want[0].Zxid-1 {
		got[0].Zxid++
		filler := zktest.Delete("/missing", jute.AnyVersion)
		filler.Xid = 1 // Leaves the connections' xids level too.
		zktest.Wrap(r.t, r.admin.rookery).Want(jute.NoNode, filler)
	}
	r.agree(&c.twin, got, want)
}

// endWithSetACL puts a setACL where no write is pipelined behind it.
func endWithSetACL(burst []zktest.Request, setACL zktest.Request) []zktest.Request {
	return append(burst, setACL)
}

// withinOneQuotaCheck ends a multi at its first write, if there are hard quotas.
func withinOneQuotaCheck(p profile, entries []zktest.Request) []zktest.Request {
	if first := slices.IndexFunc(entries, func(r zktest.Request) bool { return r.Op != jute.OpCheck }); p.hardQuotas && first >= 0 {
		return entries[:first+1]
	}
	return entries
}

// unlessRefusedLocally avoids the error for an ephemeral on a local session, on which only Java spends a zxid. See keepSessionsLocal.
func unlessRefusedLocally(p profile, mode jute.CreateMode) jute.CreateMode {
	if p.localSessions && !p.upgrades {
		return mode &^ jute.Ephemeral
	}
	return mode
}

func nameRootWithSlash(path string) string { return cmp.Or(path, "/") }

// takesNullPath leaves out addWatch, after which 3.8.0 cannot close the connection.
func takesNullPath(op jute.Op) bool { return op != jute.OpAddWatch }
