//go:build linux

package tools

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rookery/client"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

var withTTLs = cluster.Config{Properties: []string{"zookeeper.extendedTypesEnabled=true"}, Settings: []string{"snapCount=300"}}

func zooCfg(s *cluster.Server) string { return filepath.Join(filepath.Dir(s.DataDir), "zoo.cfg") }

// as runs the command with a digest login.
func as(t *testing.T, credentials string, args ...string) outcome {
	t.Helper()
	user, password, _ := strings.Cut(credentials, ":")
	cmd := tool(t, append(args, "--digest-user", user)...)
	cmd.Env = append(cmd.Env, "ROOKERY_PASSWORD="+password)
	return capture(t, cmd, "")
}

// exported returns a subtree as the server's files have it, once they have all that the ensemble has committed.
func exported(t *testing.T, s *cluster.Server, path string) string {
	t.Helper()
	c := s.Connect()
	c.Want(jute.NoNode, zktest.Delete("/missing", 0))
	result := rookery(t, "export", path, "--config", zooCfg(s))
	result.want(t, 0)
	return result.stdout
}

func saved(t *testing.T, content string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "export.jsonl")
	must(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func sameExport(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("the subtree is\n%.3000s\nwant\n%.3000s", got, want)
	}
}

var bobOnly = []jute.ACL{{Perms: jute.PermAll, Scheme: "digest", ID: zktest.DigestID("bob:pw")}}

func TestASubtreeDeletedUnderLoadComesBack(t *testing.T) {
	testASubtreeDeletedUnderLoadComesBack(t, cluster.Rookery)
}

func testASubtreeDeletedUnderLoadComesBack(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	e := cluster.StartEnsemble(t, kind, 3, 0, cluster.Config{Settings: []string{"snapCount=100"}})
	leader, followers := e.Settle()
	c := leader.Connect()
	paths := []string{"/app/a", "/app/b", "/app/b/c", "/elsewhere"}
	c.Create("/app", "", jute.Persistent)
	for _, path := range paths {
		c.Create(path, "0", jute.Persistent)
	}

	// Each writer counts upwards in its znode, and notes the time that the leader gave each write.
	var mu sync.Mutex
	var writers sync.WaitGroup
	var stop atomic.Bool
	written := map[string][]int64{}
	defer writers.Wait()
	defer stop.Store(true)
	bystander := connect(t, followers[0].Addr, client.Options{SessionTimeout: zktest.Patience})
	for _, path := range paths {
		writers.Go(func() {
			for n, pace := 1, time.Tick(5*time.Millisecond); !stop.Load(); n++ {
				<-pace
				stat, err := bystander.Set(t.Context(), path, []byte(strconv.Itoa(n)), client.AnyVersion)
				if err != nil {
					return
				}
				mu.Lock()
				written[path] = append(written[path], stat.Mtime)
				mu.Unlock()
			}
		})
	}
	timesOf := func(path string) []int64 {
		mu.Lock()
		defer mu.Unlock()
		return written[path]
	}
	zktest.WaitFor(t, "over a second of load", func() bool {
		times := timesOf("/app/a")
		return len(times) > 50 && times[len(times)-1]-times[0] > 1200
	})
	secondBefore := time.Now().Add(-time.Second).Truncate(time.Millisecond)
	c.OK(zktest.Multi(zktest.Delete("/app/b/c", -1), zktest.Delete("/app/b", -1), zktest.Delete("/app/a", -1), zktest.Delete("/app", -1)))
	loadBefore := len(timesOf("/elsewhere"))
	zktest.WaitFor(t, "the load to go on", func() bool { return len(timesOf("/elsewhere")) > loadBefore+10 })

	file := filepath.Join(t.TempDir(), "app.jsonl")
	rookery(t, "export", "/app", "--config", zooCfg(leader), "--at", secondBefore.Format(time.RFC3339Nano), "--out", file).want(t, 0, "Exported 4 znodes")
	servers := strings.Join(e.Addrs(), ",")
	rookery(t, "import", file, "--server", servers).want(t, 1, "create   /app/b/c", "create 4 znodes", "add --yes")
	rookery(t, "import", file, "--server", servers, "--dry-run").want(t, 0, "create 4 znodes")
	equal(t, c.Has("/app"), false)
	rookery(t, "import", file, "--server", servers, "--yes").want(t, 0, "Imported.")

	c.OK(zktest.Sync("/"))
	for _, path := range paths[:3] {
		want := 0
		for _, at := range timesOf(path) {
			if at <= secondBefore.UnixMilli() {
				want++
			}
		}
		equal(t, path+"="+c.Get(path), fmt.Sprint(path, "=", want))
	}
	loadBefore = len(timesOf("/elsewhere"))
	zktest.WaitFor(t, "the load to go on", func() bool { return len(timesOf("/elsewhere")) > loadBefore })
	info, err := os.Stat(file)
	must(t, err)
	equal(t, info.Mode().Perm(), 0o600)
	rookery(t, "export", "/app", "--config", zooCfg(leader), "--at", "240h").want(t, 1, "the logs do not go back to")
}

func TestEveryKindOfZnodeIsImported(t *testing.T) { testEveryKindOfZnodeIsImported(t, cluster.Rookery) }

func testEveryKindOfZnodeIsImported(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	s := cluster.Standalone(t, kind, withTTLs)
	c := s.ConnectAsSuper()
	c.Create("/app", "<a> \"é\"\r\n\x1b", jute.Persistent)
	c.Create("/app/binary", "\xff\x00", jute.Persistent)
	c.Create("/app/empty", "", jute.Persistent)
	c.Create("/app/large", "", jute.Persistent)
	c.Set("/app/large", strings.Repeat("x", 1<<20-1-40)) // It fits in a setData, and not in a create.
	c.Create("/app/queue", "", jute.Persistent)
	for range 300 {
		c.Create("/app/queue/item-", "job", jute.PersistentSequential)
	}
	for n := range 298 {
		c.OK(zktest.Delete(fmt.Sprintf("/app/queue/item-%010d", n), -1))
	}
	open := []jute.ACL{{Perms: jute.PermAll, Scheme: "world", ID: "anyone"}}
	c.AllOK(
		zktest.Create("/app/null", nil, jute.Persistent),
		zktest.CreateContainer("/app/box", nil), zktest.Create("/app/box/thing", nil, jute.Persistent),
		zktest.CreateTTL("/app/brief", nil, open, jute.TTL, 3_600_000),
		zktest.Create2("/app/private", []byte("secret"), bobOnly, jute.Persistent),
		zktest.Create2("/app/private/inner", nil, bobOnly, jute.Persistent),
		zktest.Create2("/app/private/inner/leaf", nil, bobOnly, jute.Persistent),
		zktest.Create("/app/queue/lock", nil, jute.Ephemeral),
	)
	want := exported(t, s, "/app")
	for _, part := range []string{`"type":"container"`, `"type":"ttl","ttlMillis":3600000`, `"type":"ephemeral"`, `"sequence":301`, `"dataBase64":"/wA="`} {
		equal(t, strings.Contains(want, part), true)
	}
	rookery(t, "export", "/app", "--server", s.Addr).want(t, 1, "the ACL of /app/private does not let")
	asClientsSee := strings.NewReplacer(`"type":"container",`, "", `"type":"ttl","ttlMillis":3600000,`, "").Replace(want)
	sameExport(t, as(t, cluster.SuperCredentials, "export", "/app", "--server", s.Addr).stdout, asClientsSee)

	// Neither importer is in the ACL of /app/private.
	file := saved(t, want)
	rookery(t, "import", file, "--server", s.Addr, "--to", "/copy1", "--yes").want(t, 0, "Leaves out 1 ephemeral")
	as(t, "ann:pw", "import", file, "--server", s.Addr, "--to", "/copy2", "--yes").want(t, 0)
	lock := `{"path":"/app/queue/lock","type":"ephemeral","acl":["world:anyone:cdrwa"]}` + "\n"
	for _, root := range []string{"/copy1", "/copy2"} {
		// The counter was moved past the two items before they were created.
		sameExport(t, exported(t, s, root), strings.NewReplacer(lock, "", `"/app`, `"`+root, `"sequence":301`, `"sequence":302`).Replace(want))
		equal(t, c.Create(root+"/queue/item-", "", jute.PersistentSequential), root+"/queue/item-0000000302")
	}
	as(t, "bob:pw", "import", file, "--server", s.Addr, "--to", "/copy1").want(t, 0, "nothing to change")
	rookery(t, "import", file, "--server", s.Addr, "--to", "/copy1").want(t, 1, "/copy1/private exists, and its ACL")
	rookery(t, "import", file, "--server", s.Addr, "--to", "/copy3", "--max-sequence-steps", "10", "--yes").want(t, 1, "must move by 300", "nothing was changed")
	rookery(t, "import", file, "--server", s.Addr, "--to", "/no/parent", "--yes").want(t, 1, "the parent /no does not exist")
	start, _, _ := strings.Cut(want, lock)
	rookery(t, "import", saved(t, start), "--server", s.Addr, "--prune", "--yes").want(t, 1, "cut short")
	equal(t, c.Has("/copy3"), false)
}

func TestImportOverAChangedSubtree(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	c := s.Connect()
	for _, path := range []string{"/app", "/app/changed", "/app/deleted", "/app/shut"} {
		c.Create(path, "old", jute.Persistent)
	}
	file := saved(t, exported(t, s, "/"))
	c.Set("/app/changed", "newer")
	c.OK(zktest.Delete("/app/deleted", -1))
	c.OK(zktest.SetACL("/app/shut", []jute.ACL{{Perms: jute.PermRead | jute.PermAdmin, Scheme: "world", ID: "anyone"}}, -1))
	for _, path := range []string{"/app/added", "/app/added/below", "/app/locks"} {
		c.Create(path, "", jute.Persistent)
	}
	c.Create("/app/locks/held", "", jute.Ephemeral)
	run := func(flags ...string) outcome {
		return rookery(t, append([]string{"import", file, "--server", s.Addr, "--yes"}, flags...)...)
	}

	run("--keep-existing").want(t, 0, "In /: create 1 znode;")
	equal(t, c.Get("/app/changed")+" "+c.Get("/app/deleted"), "newer old")
	run().want(t, 0, "set      /app/changed  5 B -> 3 B", "overwrite 1 value, set 1 ACL;")
	equal(t, c.Get("/app/changed"), "old")
	c.Set("/app/shut", "old")
	equal(t, c.Has("/app/added"), true)
	run("--prune").want(t, 0, "delete 2 znodes", "keeps 2 znodes")
	equal(t, []bool{c.Has("/app/added"), c.Has("/app/locks/held"), c.Has("/zookeeper/quota")}, []bool{false, true, true})
}

// cutAfter returns an address whose first connection leads to a server, until the client has sent size bytes.
func cutAfter(t *testing.T, s *cluster.Server, size int64) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		listener.Close()
		if far, err := net.Dial("tcp", s.Addr); err == nil {
			defer far.Close()
			go func() { _, _ = io.Copy(near, far) }()
			_, _ = io.CopyN(far, near, size)
		}
	}()
	return listener.Addr().String()
}

func TestAnInterruptedImportIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	c := s.ConnectAsSuper()
	path := ""
	for level := range 10 {
		path += "/d"
		c.OK(zktest.Create2(path, []byte(strings.Repeat(strconv.Itoa(level), 400_000)), bobOnly, jute.Persistent))
	}
	want := exported(t, s, "/d")
	args := []string{"import", saved(t, want), "--to", "/copy", "--keep-existing", "--yes", "--server"}

	rookery(t, append(args, cutAfter(t, s, 1<<20))...).want(t, 1, "run it again")
	if acl := c.OK(zktest.GetACL("/copy")).ACL; len(acl) != 2 || acl[1].Scheme != "ip" {
		t.Fatalf("the ACL of a znode that is being filled is %v", acl)
	}
	rookery(t, append(args, s.Addr)...).want(t, 0, "create 8 znodes, set 2 ACLs", "Imported.")
	sameExport(t, exported(t, s, "/copy"), strings.ReplaceAll(want, `"path":"/d`, `"path":"/copy`))
}

func TestImportNamesAnItemWhoseNumberWasTaken(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	c := s.Connect()
	c.Create("/queue", "", jute.Persistent)
	first, second := c.Create("/queue/", "old", jute.PersistentSequential), c.Create("/queue/", "old", jute.PersistentSequential)
	file := saved(t, exported(t, s, "/queue"))
	c.AllOK(zktest.Delete(first, -1), zktest.Delete(second, -1), zktest.Delete("/queue", -1))
	c.Create("/queue", "", jute.Persistent)
	c.Create("/queue/", "new", jute.PersistentSequential)
	rookery(t, "import", file, "--server", s.Addr, "--keep-existing", "--yes").want(t, 0, first+" has other data now", "sequence /queue  +1")
	equal(t, c.Get(first)+" "+c.Get(second), "new old")
}
