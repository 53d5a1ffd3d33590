package server

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/config"
	"rookery/internal/monitor/top"
	"rookery/internal/testing/memfs"
	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/internal/tools/adminclient"
	"rookery/jute"
)

// awaitTop asks until the report is as wanted, since a report is shared for a moment.
func (f *fixture) awaitTop(what string, isRight func(*top.Report) bool) (report *top.Report) {
	f.t.Helper()
	defer func() {
		if f.t.Failed() && report != nil {
			f.t.Log("\n" + report.Text(0, top.MaxRows))
		}
	}()
	zktest.WaitFor(f.t, "top to show "+what, func() bool {
		var said struct{ Top *top.Report }
		if err := json.Unmarshal(f.mustAct("top", "").JSON, &said); err != nil {
			f.t.Fatal(err)
		}
		report = said.Top
		return isRight(report)
	})
	return report
}

func rowOf(rows []top.Row, name string) top.Row {
	if index := slices.IndexFunc(rows, func(r top.Row) bool { return r.Name == name }); index >= 0 {
		return rows[index]
	}
	return top.Row{}
}

func TestTopOnOneMemberShowsTheClientsOfAnother(t *testing.T) {
	t.Parallel()
	e := startEnsemble(t, withHTTP(nil), func(c *config.Config) {
		host, _, _ := strings.Cut(c.Ensemble.Members.Members[0].QuorumAddr, ":")
		c.ClientAddress = fmt.Sprint(host, ":", 2100+c.ServerID)
		for i := range c.Ensemble.Members.Members {
			c.Ensemble.Members.Members[i].ClientHost, c.Ensemble.Members.Members[i].ClientPort = "0.0.0.0", 2101+i
		}
	})
	asked, busy := e.inMode("observer"), e.inMode("follower")
	c := busy.connect()
	c.OK(zktest.Auth("digest", "ann:secret"))
	c.Create("/locks", "", jute.Persistent)
	for i := range 100 {
		c.OK(zktest.GetChildren(c.Create(fmt.Sprint("/locks/", i), "", jute.Ephemeral), true))
	}
	report := asked.awaitTop("the client", func(r *top.Report) bool {
		for range 10 {
			c.Want(jute.BadVersion, zktest.SetData("/locks", nil, 99))
			c.Call(zktest.Multi(zktest.Check("/locks", 0), zktest.Check("/locks", 99)))
			c.Want(jute.NoNode, zktest.Exists("/locks/none", false))
		}
		s := rowOf(r.Sessions, c.Session.String())
		return s.Watches == 100 && s.Ephemerals == 100 && s.Error == "BadVersion" && s.Server == int64(busy.settings.ServerID) &&
			s.Address == c.LocalAddr().String() && s.Identity == "digest:ann" && rowOf(r.Identities, "digest:ann").Ephemerals == 100 &&
			rowOf(r.Paths, "/locks/*").Ephemerals == 100 && rowOf(r.Paths, "/locks").Errors > 0 && rowOf(r.Paths, "/locks/none").Requests > 0 &&
			len(r.Members) == 4 && !slices.ContainsFunc(r.Members, func(m top.Member) bool { return m.Error != "" })
	})
	if text := fmt.Sprint(report); rowOf(report.Paths, "/locks/none").Errors > 0 || strings.Contains(text, zktest.DigestID("ann:secret")) {
		t.Errorf("exists has failed, or a hash is shown: %s", text)
	}

	if answer := busy.ask("rtop" + strings.Repeat("x", 28)); !strings.HasPrefix(answer, "rtop is only for the members") {
		t.Errorf("a stranger gets %q", answer)
	}
	if leader := e.inMode("leader"); leader.metric("cnt_quorum_ack_latency") == "0" || busy.metric("cnt_quorum_ack_latency") != "0" || busy.metric("cnt_propagation_latency") == "0" {
		t.Error("quorum_ack_latency is not the leader's alone, or a follower has no propagation_latency")
	}
}

func TestTopShowsWhereASlowWriteHasWaited(t *testing.T) {
	t.Parallel()
	const stall = 200 * time.Millisecond
	f := startWith(t, withHTTP(nil))
	c := f.connect()
	stalled, release := f.stallSyncs()
	send(t, c, zktest.Create("/slow", make([]byte, 5000), jute.Persistent), zktest.GetData("/slow", false))
	<-stalled
	time.AfterFunc(stall, release)
	receive(t, c)
	receive(t, c)
	f.awaitTop("the write", func(r *top.Report) bool {
		return len(r.Subtrees) > 0 && r.Subtrees[0] == top.Subtree{Path: "/slow", Znodes: 1, Bytes: 5005} &&
			slices.ContainsFunc(r.Slowest, func(s top.Slow) bool {
				return s.Op == "create" && s.Path == "/slow" && s.Stages.Log >= float64(stall.Milliseconds()) && s.Millis >= s.Stages.Log
			})
	})
}

func (f *fixture) scrape() string {
	f.t.Helper()
	answer, err := http.Get("http://" + f.http.metrics.Addr() + "/metrics")
	if err != nil {
		f.t.Fatal(err)
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	if err != nil {
		f.t.Fatal(err)
	}
	return string(text)
}

func TestNamespaceFiguresAreBoundedAndStayText(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	c := f.connect()
	c.Create(`/a "b\`, "12345", jute.Persistent)
	c.Get(`/a "b\`)
	c.Has("/never-made")
	wantLines := func(text string, lines ...string) {
		t.Helper()
		for _, line := range lines {
			if !strings.Contains(text, "\n"+line+"\n") {
				t.Errorf("no line %q in:\n%s", line, text)
			}
		}
	}
	wantLines(f.ask("mntr"), "zk_sum_a_x20_x22b_x5c_write_per_namespace\t11", "zk_sum_a_x20_x22b_x5c_read_per_namespace\t79")
	wantLines(f.scrape(), `read_per_namespace_count{key="a \"b\\"} 1`, `rookery_read_latency_seconds_bucket{le="+Inf"} 2`, `rookery_read_latency_seconds_bucket{le="16.777216"} 2`)

	for i := range 150 {
		c.Create(fmt.Sprint("/n", i), "", jute.Persistent)
	}
	text := f.scrape()
	if count := strings.Count(text, "\nwrite_per_namespace_count"); count != 101 || strings.Contains(text, "never-made") {
		t.Errorf("%d namespaces, or one that does not exist", count)
	}
	wantLines(text, `write_per_namespace_count{key="_other_"} 51`)

	c.OK(zktest.SetACL("/", []jute.ACL{{Perms: jute.PermRead, Scheme: "ip", ID: "10.0.0.1"}}, jute.AnyVersion))
	if strings.Contains(f.scrape()+f.ask("mntr"), "per_namespace") {
		t.Error("the figures give away the children of a root that not everyone may read")
	}
}

// The members' lines name no client port, so each takes the others to have the same as its own.
func TestTopWhereEveryPortNeedsACertificate(t *testing.T) {
	t.Parallel()
	authority := tlstest.NewAuthority(t)
	own := authority.Issue(t, "server", "127.0.0.1")
	all := withHTTP(authority.Settings(t, "ssl.quorum.", own))
	maps.Copy(all, authority.Settings(t, "ssl.", own))
	maps.Copy(all, settings{"secureClientPort": "0", "admin.forceHttps": "true", "admin.needClientAuth": "true", "X509AuthenticationProvider.superUser": "CN=operator"})
	maps.Copy(all, settings{"tickTime": "1000", "initLimit": "30", "syncLimit": "30"})
	hosts := []string{freeHost(), freeHost(), freeHost()}
	for i, host := range hosts {
		all[fmt.Sprint("server.", i+1)] = host + ":2800:3800"
	}
	var asked *fixture
	for i, host := range hosts {
		all["dataDir"] = t.TempDir()
		if err := os.WriteFile(filepath.Join(all["dataDir"], "myid"), number(i+1), 0o600); err != nil {
			t.Fatal(err)
		}
		c := readSettings(t, all)
		c.ClientAddress, c.SecureClientAddress = "", host+":2281"
		asked = startOn(t, memfs.New(), c)
	}
	server, err := adminclient.Remote(asked.http.admin.Addr(), "x509", authority.ClientConfig(authority.Issue(t, "operator")))
	if err != nil {
		t.Fatal(err)
	}
	zktest.WaitFor(t, "top to show every member", func() bool {
		answer, err := server.Do(t.Context(), "top", nil)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Count(string(answer.JSON), `"role" : "follower"`) == 2 && strings.Contains(string(answer.JSON), `"leader"`)
	})
	if _, err := server.Do(t.Context(), "log-level", url.Values{"level": {"info"}}); err != nil || !strings.Contains(asked.log.String(), `user="CN=operator"`) {
		t.Errorf("got %v, or the log does not name the certificate", err)
	}
}
