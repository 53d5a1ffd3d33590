package server

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rookery/internal/testing/memfs"
	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

type object = map[string]any

const superLogin = "digest super:test"

func withHTTP(extra settings) settings {
	all := settings{
		"admin.serverAddress": "127.0.0.1", "admin.serverPort": "0",
		"metricsProvider.className": "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider",
		"metricsProvider.httpHost":  "127.0.0.1", "metricsProvider.httpPort": "0",
		"DigestAuthenticationProvider.superDigest": zktest.DigestID("super:test"),
	}
	maps.Copy(all, extra)
	return all
}

type response struct {
	*http.Response
	body string
}

// request posts body, or with nil gets. secure is nil for plain HTTP.
func request(t *testing.T, secure *tls.Config, url, login string, body []byte) (response, error) {
	t.Helper()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	r, err := http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("Authorization", login)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}}
	answer, err := client.Do(r)
	if err != nil {
		return response{}, err
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	return response{answer, string(text)}, err
}

func (f *fixture) wantHTTP(status int, path, login string, body []byte) response {
	f.t.Helper()
	answer, err := request(f.t.(*testing.T), nil, "http://"+f.http.admin.Addr()+path, login, body)
	if err != nil {
		f.t.Fatal(err)
	}
	if answer.StatusCode != status {
		f.t.Fatalf("%s: got %s, %.300q; want %d", path, answer.Status, answer.body, status)
	}
	return answer
}

func (f *fixture) command(name string) (answer object) {
	f.t.Helper()
	if err := json.Unmarshal([]byte(f.wantHTTP(http.StatusOK, "/commands/"+name, "", nil).body), &answer); err != nil {
		f.t.Fatal(err)
	}
	return answer
}

func TestEveryCommandAnswersAndShowsNoSecret(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	links := regexp.MustCompile(`<a href="/commands/(\w+)">`).FindAllStringSubmatch(f.wantHTTP(http.StatusOK, "/commands", "", nil).body, -1)
	if len(links) != 28 {
		t.Errorf("%d commands, and Java has 28", len(links))
	}
	for _, link := range links {
		if name := link[1]; name != "snapshot" && name != "restore" {
			answer := f.command(name + "?traceMask=1")
			if answer["command"] != name || (answer["error"] != nil) != (name == "leader") || strings.Contains(fmt.Sprint(answer), zktest.DigestID("super:test")) {
				t.Errorf("%s: got %v", name, answer)
			}
		}
	}
	wantMatch(t, "ruok", f.wantHTTP(http.StatusOK, "/commands/ruok", "", nil).body, `\{\n  "command" : "ruok",\n  "error" : null\n\}\n`)
	wantMatch(t, "an unknown command", f.command("nonesuch")["error"].(string), "Unknown command: nonesuch")
	wantMatch(t, "a bad argument", f.command("stmk?traceMask=x")["error"].(string), `traceMask must be a whole number, not "x"`)
	f.wantHTTP(http.StatusMethodNotAllowed, "/commands/restore", superLogin, nil)
	f.wantHTTP(http.StatusNotFound, "/debug/pprof/heap", "", nil)
	if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, "/debug/pprof/", nil)); pattern != "" {
		t.Error("a program that embeds a server would serve profiles")
	}
}

func TestCommandURLAndProfiles(t *testing.T) {
	f := startWith(t, withHTTP(settings{"admin.commandURL": "/zk/admin/", "rookery.pprof": "true"}))
	f.wantHTTP(http.StatusOK, "/zk/admin/ruok", "", nil)
	f.wantHTTP(http.StatusNotFound, "/commands/ruok", "", nil)
	wantMatch(t, "goroutines", f.wantHTTP(http.StatusOK, "/debug/pprof/goroutine?debug=1", superLogin, nil).body, `(?s)goroutine profile.*reactor.*`)
	wantMatch(t, "CPU", f.wantHTTP(http.StatusOK, "/debug/pprof/profile?seconds=1", superLogin, nil).body[:1], "\x1f")
	f.wantHTTP(http.StatusBadRequest, "/debug/pprof/profile?seconds=0", superLogin, nil)
}

func TestBusyAdminPort(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	c := readSettings(t, withHTTP(nil))
	c.Admin.Address = taken.Addr().String()
	if _, err := start(c, memfs.New(), slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "admin.serverPort") {
		t.Errorf("a port that was asked for: got %v", err)
	}
	c.Admin.Asked = false
	if f := startOn(t, memfs.New(), c); !strings.Contains(f.log.String(), "without the AdminServer") {
		t.Error("no warning about the default port")
	}
}

func TestReadyOnlyWithAQuorum(t *testing.T) {
	e := startEnsemble(t, withHTTP(settings{"readonlymode.enabled": "true"}), nil)
	leader := e.inMode("leader")
	for _, f := range e.members {
		f.wantHTTP(http.StatusOK, "/ready", "", nil)
	}
	leader.waitForMetric("synced_followers", 2)
	leader.waitForMetric("synced_observers", 1)
	wantMatch(t, "srvr", leader.ask("srvr"), `(?s).*Node count: 5\nProposal sizes last/min/max: -1/-1/-1\n`)
	wantMatch(t, "conf", e.members[3].ask("conf"), `(?s).*\nelectionPort=3804\nquorumPort=2804\npeerType=1\nmembership: \n(server\.\d=[^\n]*\n){4}version=0`)
	leader.wantHTTP(http.StatusConflict, "/commands/restore", superLogin, []byte("x"))

	survivor := e.inMode("follower")
	restart := e.cutPower(1, slices.DeleteFunc(slices.Clone(e.members[:3]), func(f *fixture) bool { return f == survivor })...)
	zktest.WaitFor(t, "service to stop", func() bool { return survivor.ask("isro") != "rw" })
	// Read-only mode begins after two seconds, which a busy machine may have taken by now.
	mntr, ruok := survivor.ask("mntr"), survivor.command("ruok")
	if survivor.ask("isro") == "null" && (mntr != notServingText+"\n" || ruok["error"] != notServingText) {
		t.Errorf("without a quorum: got %q and %v", mntr, ruok)
	}
	survivor.wantHTTP(http.StatusServiceUnavailable, "/ready", "", nil)
	zktest.WaitFor(t, "read-only mode", func() bool { return survivor.ask("isro") == "ro" })
	survivor.wantHTTP(http.StatusServiceUnavailable, "/ready", "", nil)
	survivor.wantHTTP(http.StatusInternalServerError, "/commands/snapshot?streaming=false", superLogin, nil)
	scrape, err := request(t, nil, "http://"+survivor.http.metrics.Addr()+"/metrics", "", nil)
	if err != nil || !strings.Contains(scrape.body, "\nrookery_ready 0\n") {
		t.Errorf("metrics without a quorum: %v\n%s", err, scrape.body)
	}
	restart()
	survivor.waitForMetric("rookery_ready", 1)
}

func TestSnapshotNeedsEveryPermissionOnTheRoot(t *testing.T) {
	f := startWith(t, withHTTP(settings{"admin.rateLimiterIntervalInMS": "0"}))
	for _, tt := range []struct {
		name, login string
		acl         jute.ACL
		want        int
	}{
		{"no login", "", jute.ACL{Perms: jute.PermAll, Scheme: "ip", ID: "127.0.0.1"}, http.StatusUnauthorized},
		{"an unknown scheme", "Basic b3A6cHc=", jute.ACL{Perms: jute.PermAll, Scheme: "ip", ID: "127.0.0.1"}, http.StatusUnauthorized},
		{"an open root", "digest op:pw", jute.ACL{Perms: jute.PermAll, Scheme: "world", ID: "anyone"}, http.StatusForbidden},
		{"a wrong password", "digest op:other", jute.ACL{Perms: jute.PermAll, Scheme: "digest", ID: zktest.DigestID("op:pw")}, http.StatusForbidden},
		{"one permission short", "digest op:pw", jute.ACL{Perms: jute.PermAll &^ jute.PermAdmin, Scheme: "digest", ID: zktest.DigestID("op:pw")}, http.StatusForbidden},
		{"the root's owner", "digest op:pw", jute.ACL{Perms: jute.PermAll, Scheme: "digest", ID: zktest.DigestID("op:pw")}, http.StatusOK},
		{"the owner's address", "ip", jute.ACL{Perms: jute.PermAll, Scheme: "ip", ID: "127.0.0.1"}, http.StatusOK},
	} {
		t.Log(tt.name)
		f.connect().AllOK(zktest.Auth("digest", "super:test"), zktest.SetACL("/", []jute.ACL{tt.acl}, -1))
		f.wantHTTP(tt.want, "/commands/snapshot", tt.login, nil)
		if tt.want != http.StatusOK {
			f.wantHTTP(tt.want, "/commands/restore", tt.login, []byte("x"))
		}
	}
	off := startWith(t, withHTTP(settings{"admin.snapshot.enabled": "false", "admin.restore.enabled": "false"}))
	off.wantHTTP(http.StatusServiceUnavailable, "/commands/snapshot", superLogin, nil)
	off.wantHTTP(http.StatusServiceUnavailable, "/commands/restore", superLogin, []byte("x"))
}

func TestSnapshotToDiskIsRateLimited(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	f.connect().Create("/a", "", jute.Persistent)
	if got := f.wantHTTP(http.StatusOK, "/commands/snapshot?streaming=false", superLogin, nil).Header.Get("last_zxid"); got != "0x2" {
		t.Errorf("last_zxid is %q", got)
	}
	if names, _ := f.disk.List("/data/version-2"); !slices.Contains(names, "snapshot.2") {
		t.Errorf("the files are %q", names)
	}
	f.wantHTTP(http.StatusTooManyRequests, "/commands/snapshot", superLogin, nil)
}

func TestRestoreIsWholeOrNothingAndDurable(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	c := f.connect()
	c.Create("/kept", "old", jute.Persistent)
	c.Create("/owned", "", jute.Ephemeral)
	want, file := c.Tree(), []byte(f.wantHTTP(http.StatusOK, "/commands/snapshot", superLogin, nil).body)
	c.Set("/kept", "new")
	c.Create("/later", "", jute.Persistent)

	flipped := bytes.Replace(file, []byte("old"), []byte("olD"), 1)
	for _, bad := range [][]byte{{}, []byte("text"), file[:len(file)/2], file[:len(file)-1], flipped} {
		f.wantHTTP(http.StatusBadRequest, "/commands/restore", superLogin, bad)
	}
	if got := c.Get("/kept"); got != "new" {
		t.Fatalf("a refused restore left %q", got)
	}

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if _, err := packer.Write(file); err != nil || packer.Close() != nil {
		t.Fatal(err)
	}
	wantMatch(t, "restore", f.wantHTTP(http.StatusOK, "/commands/restore", superLogin, packed.Bytes()).body, `(?s).*"last_zxid" : 3\n.*`)
	c.WantClosed()
	f.wantHTTP(http.StatusTooManyRequests, "/commands/restore", superLogin, file)
	c = f.connect()
	got := c.Tree()
	if diff := got.Diff(want.Restored(got)); diff != "" {
		t.Errorf("after the restore:\n%s", diff)
	}
	f.waitForMetric("ephemerals_count", 0)
	c.Set("/kept", "newest")
	want = c.Tree()
	if diff := startOn(t, f.disk.Crash(1), readSettings(t, nil)).connect().Tree().Diff(want); diff != "" {
		t.Errorf("after a power cut:\n%s", diff)
	}
}

func TestAdminServerOverTLS(t *testing.T) {
	authority := tlstest.NewAuthority(t)
	stores := authority.Settings(t, "ssl.quorum.", authority.Issue(t, "server", "127.0.0.1"))
	known, stranger := authority.Issue(t, "operator", "127.0.0.1"), tlstest.NewAuthority(t).Issue(t, "operator", "127.0.0.1")
	for _, tt := range []struct {
		settings                  string
		plain, anonymous, unknown bool
	}{
		{"admin.forceHttps", false, true, true},
		{"admin.forceHttps admin.needClientAuth", false, false, false},
		{"admin.portUnification", true, true, true},
	} {
		all := withHTTP(stores)
		for key := range strings.FieldsSeq(tt.settings) {
			all[key] = "true"
		}
		address := startWith(t, all).http.admin.Addr()
		silent, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		served := func(scheme string, certificates ...tls.Certificate) bool {
			answer, err := request(t, authority.ClientConfig(certificates...), scheme+"://"+address+"/ready", "", nil)
			return err == nil && answer.StatusCode == http.StatusOK
		}
		got := []bool{served("https", known), served("http"), served("https"), served("https", stranger)}
		if want := []bool{true, tt.plain, tt.anonymous, tt.unknown}; !slices.Equal(got, want) {
			t.Errorf("%s: served %v, want %v", tt.settings, got, want)
		}
		silent.Close()
	}
}
