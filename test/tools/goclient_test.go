//go:build linux

package tools

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"rookery/client"
	"rookery/internal/testing/zktest"
	"rookery/test/internal/cluster"
)

func TestClient(t *testing.T) { testClient(t, cluster.Rookery) }

// stage is a chroot of one test's own, on a shared server.
type stage struct {
	server, root string
	// other is a session there, which no fault touches.
	other *session
}

// behindProxy opens a session on the stage whose connection the test can break.
func (s stage) behindProxy(t *testing.T, options client.Options) (*session, *proxy) {
	p := startProxy(t, s.server, nil)
	return connect(t, p.addr+s.root, options), p
}

var ann = client.Credentials{User: "ann", Password: "sécret"}

func testClient(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	jaas := filepath.Join(t.TempDir(), "jaas.conf")
	must(t, os.WriteFile(jaas, []byte(`Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_ann="sécret"; };`), 0o600))
	server := cluster.Standalone(t, kind, cluster.Config{
		Settings:   []string{"authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider", "extendedTypesEnabled=true"},
		Properties: []string{"java.security.auth.login.config=" + jaas},
	})
	outside := connect(t, server.Addr, client.Options{})
	for name, test := range map[string]func(*testing.T, stage){
		"operations": testOperations, "refusals": testRefusals, "multi": testMulti, "pipeline": testPipeline,
		"watches": testWatches, "logins": testLogins, "TLS": testTLS,
		"reconnect": testReconnect, "many watches": testManyWatches, "silence": testSilence, "expiry": testExpiry, "close": testClose,
		"lost create": testLostCreate, "abandoned lock": testAbandonedLock, "lapsed lock": testLapsedLock, "election": testElection,
	} {
		outside.create("/" + name)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, stage{server: server.Addr, root: "/" + name, other: connect(t, server.Addr+"/"+name, client.Options{})})
		})
	}
}

func testOperations(t *testing.T, s stage) {
	ctx, c := patient(t), s.other
	for _, tt := range []struct {
		path, want string
		options    client.CreateOptions
	}{
		{"/", "/0000000000", client.CreateOptions{Sequential: true}},
		{"/box", "/box", client.CreateOptions{Container: true}},
		{"/box/e-", "/box/e-0000000000", client.CreateOptions{Ephemeral: true, Sequential: true}},
		{"/box/", "/box/0000000001", client.CreateOptions{TTL: time.Hour, Sequential: true}},
		{"/é", "/é", client.CreateOptions{Ephemeral: true}},
		{"/ttl", "/ttl", client.CreateOptions{TTL: time.Hour}},
	} {
		path, stat, err := c.Create(ctx, tt.path, []byte("x"), tt.options)
		if path != tt.want || err != nil || stat.DataLength != 1 || (stat.EphemeralOwner == c.SessionID()) != tt.options.Ephemeral {
			t.Errorf("Create(%q, %+v) = %q, %+v, %v", tt.path, tt.options, path, stat, err)
		}
	}
	equal(t, connect(t, s.server, client.Options{}).get(s.root+"/é", nil), "x")
	equal(t, slices.Sorted(slices.Values(c.children("/", nil))), []string{"0000000000", "box", "ttl", "é"})
	count, err := c.CountDescendants(ctx, "/")
	must(t, err)
	equal(t, count, 6)
	ephemerals, err := c.Ephemerals(ctx, "/b")
	must(t, err)
	equal(t, ephemerals, []string{"/box/e-0000000000"})

	for _, value := range [][]byte{nil, {}, bytes.Repeat([]byte{0xff}, 1_000_000)} {
		written, err := c.Set(ctx, "/ttl", value, client.AnyVersion)
		must(t, err)
		data, stat, err := c.Get(ctx, "/ttl", nil)
		if !bytes.Equal(data, value) || (data == nil) != (value == nil) || stat != written || err != nil {
			t.Errorf("Get after a Set of %d bytes = %d bytes, %+v, %v", len(value), len(data), stat, err)
		}
	}
	readable := []client.ACL{{Perms: client.PermRead, Scheme: "world", ID: "anyone"}}
	_, err = c.SetACL(ctx, "/ttl", readable, 0)
	must(t, err)
	acl, stat, err := c.GetACL(ctx, "/ttl")
	must(t, err)
	equal(t, acl, readable)
	equal(t, stat.Aversion, 1)
	must(t, c.Delete(ctx, "/ttl", 3))
	must(t, c.Sync(ctx, "/"))
	equal(t, c.exists("/ttl", nil), false)
	_, _, err = c.Config(ctx, nil)
	must(t, err)
}

func testRefusals(t *testing.T, s stage) {
	ctx, c := patient(t), s.other
	c.create("/a", "/a/b")
	run := func(op client.Op) error {
		_, err := c.Pipeline(ctx, op)
		return err
	}
	wantErr(t, run(client.GetOp("/missing")), client.ErrNoNode)
	wantErr(t, run(client.CreateOp("/a", nil, client.CreateOptions{})), client.ErrNodeExists)
	wantErr(t, run(client.CreateOp("/c", nil, client.CreateOptions{ACL: []client.ACL{}})), client.ErrInvalidACL)
	wantErr(t, run(client.CreateOp("/c", nil, client.CreateOptions{Container: true, Ephemeral: true})), client.ErrBadArguments)
	wantErr(t, run(client.SetOp("/a", nil, 7)), client.ErrBadVersion)
	wantErr(t, run(client.DeleteOp("/a", 0)), client.ErrNotEmpty)
	for _, op := range []client.Op{{}, client.CheckOp("/a", 0), client.GetOp(""), client.GetOp("a"), client.GetOp("/a/"), client.GetOp("/../a")} {
		wantErr(t, run(op), client.ErrBadArguments)
	}
	wantErr(t, c.AddWatch(ctx, "/a", client.DataWatch, func(client.Event) {}), client.ErrBadArguments)
	_, _, err := c.Reconfig(ctx, client.ReconfigOptions{Leaving: []string{"1"}})
	if err == nil {
		t.Error("a standalone server was reconfigured")
	}
	fits := 1<<20 - 1 - 20 - len(s.root+"/a")
	must(t, run(client.SetOp("/a", make([]byte, fits), client.AnyVersion)))
	wantErr(t, run(client.SetOp("/a", make([]byte, fits+1), client.AnyVersion)), client.ErrTooLarge)
	must(t, c.Close())
	c.states.want(t, "Closed") // None of them has cost the connection.
}

func testMulti(t *testing.T, s stage) {
	ctx, c := patient(t), s.other
	results, err := c.Multi(ctx,
		client.CreateOp("/a", nil, client.CreateOptions{Container: true}),
		client.CreateOp("/a/n", nil, client.CreateOptions{Sequential: true}),
		client.SetOp("/a", []byte("x"), 0), client.CheckOp("/a", 1))
	must(t, err)
	equal(t, results[1].Path, "/a/n0000000000")
	equal(t, results[2].Stat.Version, 1)

	results, err = c.Multi(ctx, client.DeleteOp("/a/n0000000000", 0), client.CheckOp("/a", 0), client.DeleteOp("/a", 1))
	wantErr(t, err, client.ErrBadVersion)
	equal(t, results, []client.Result{{}, {Err: err}, {}})

	results, err = c.MultiRead(ctx, client.GetOp("/a"), client.GetOp("/missing"), client.ChildrenOp("/a"))
	must(t, err)
	equal(t, string(results[0].Data), "x")
	wantErr(t, results[1].Err, client.ErrNoNode)
	equal(t, results[2].Children, []string{"n0000000000"})
	_, err = c.Multi(ctx, client.GetOp("/a"))
	wantErr(t, err, client.ErrBadArguments)
}

func testPipeline(t *testing.T, s stage) {
	var ops []client.Op
	for version := range int32(3000) {
		ops = append(ops, client.SetOp("/", fmt.Append(nil, version), version), client.GetOp("/"))
	}
	results, err := s.other.Pipeline(patient(t), ops...)
	must(t, err)
	for i := 1; i < len(results); i += 2 {
		equal(t, string(results[i].Data), strconv.Itoa(i/2))
	}
}

func testWatches(t *testing.T, s stage) {
	ctx, c, events := patient(t), s.other, newRecorder()
	equal(t, c.exists("/a", events.watch), false)
	c.create("/a")
	c.get("/a", events.watch)
	c.children("/a", events.watch)
	c.create("/a/b", "/a/c")
	c.set("/a", "1")
	c.set("/a", "2")
	events.want(t, "NodeCreated /a", "NodeChildrenChanged /a", "NodeDataChanged /a")

	c.get("/a", events.watch)
	must(t, c.CheckWatches(ctx, "/a", client.DataWatch))
	must(t, c.RemoveWatches(ctx, "/a", client.DataWatch))
	wantErr(t, c.CheckWatches(ctx, "/a", client.AnyWatch), client.ErrNoWatcher)

	deep := newRecorder()
	must(t, c.AddWatch(ctx, "/a", client.PersistentWatch, events.watch))
	must(t, c.AddWatch(ctx, "/", client.RecursiveWatch, func(e client.Event) {
		_ = c.Sync(ctx, "/") // A watcher may use its client.
		deep.watch(e)
	}))
	c.set("/a", "3")
	must(t, c.Delete(ctx, "/a/b", 0))
	c.set("/", "4")
	must(t, c.RemoveWatches(ctx, "/a", client.AnyWatch))
	c.set("/a", "5")
	must(t, c.Close())
	events.want(t, "NodeDataChanged /a", "NodeChildrenChanged /a")
	deep.want(t, "NodeDataChanged /a", "NodeDeleted /a/b", "NodeDataChanged /", "NodeDataChanged /a", "Closed")
	equal(t, len(events), 0)
}

func testLogins(t *testing.T, s stage) {
	ctx := patient(t)
	c, p := s.behindProxy(t, client.Options{SASL: ann, Digest: client.Credentials{User: "bob", Password: "b"}})
	must(t, c.AddAuth(ctx, "digest", []byte("cy:c")))
	_, _, err := c.Create(ctx, "/private", nil, client.CreateOptions{ACL: []client.ACL{{Perms: client.PermAll, Scheme: "sasl", ID: "ann"}}})
	must(t, err)
	_, _, err = s.other.Get(ctx, "/private", nil)
	wantErr(t, err, client.ErrNoAuth)

	p.switchTo(s.server)
	c.states.want(t, "Disconnected", "Connected")
	identities, err := c.WhoAmI(ctx)
	must(t, err)
	for _, want := range []client.Identity{{Scheme: "sasl", User: "ann"}, {Scheme: "digest", User: "bob"}, {Scheme: "digest", User: "cy"}} {
		if !slices.Contains(identities, want) {
			t.Errorf("after a reconnect the identities are %v, without %v", identities, want)
		}
	}

	wantErr(t, c.AddAuth(ctx, "no such scheme", nil), client.ErrAuthFailed)
	c.states.want(t, "Disconnected", "Connected")
	c.get("/private", nil)
	_, err = client.Connect(ctx, s.server, client.Options{SASL: client.Credentials{User: "ann", Password: "wrong"}})
	wantErr(t, err, client.ErrAuthFailed)
}

func testTLS(t *testing.T, s stage) {
	lender := httptest.NewTLSServer(nil) // Only its certificate is used.
	lender.Close()
	p := startProxy(t, s.server, &tls.Config{Certificates: lender.TLS.Certificates})
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	connect(t, p.addr+s.root, client.Options{TLS: &tls.Config{RootCAs: roots}}).create("/secret")

	ctx, cancel := context.WithCancel(t.Context())
	failed, before := make(chan error), p.attempts()
	go func() {
		_, err := client.Connect(ctx, p.addr, client.Options{TLS: &tls.Config{RootCAs: roots, ServerName: "another.test"}})
		failed <- err
	}()
	zktest.WaitFor(t, "a second attempt", func() bool { return p.attempts() >= before+2 })
	cancel()
	if err := receive(t, failed); !bytes.Contains(fmt.Append(nil, err), []byte("not another.test")) {
		t.Errorf("with the wrong name: %v", err)
	}
}
