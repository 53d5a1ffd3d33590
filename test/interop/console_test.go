//go:build linux && interop

package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"rookery/internal/monitor/top"
	"rookery/internal/testing/soak"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func containing(parts ...string) func(string) bool {
	return func(text string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	}
}

func (b *browser) logIn(user, password string) {
	b.run(fmt.Sprintf("(user.value = %q, password.value = %q, document.querySelector('#login button').click())", user, password))
}

// keepAsking has each client send its requests once in every interval, until the test ends.
func keepAsking(t *testing.T, clients []*zktest.Client, interval time.Duration, requests func(client int) []zktest.Request) {
	ctx, stop := context.WithCancel(t.Context())
	var asking sync.WaitGroup
	t.Cleanup(func() { stop(); asking.Wait() })
	const senders = 20
	for first := range min(senders, len(clients)) {
		asking.Go(func() {
			for turns := time.Tick(interval); ctx.Err() == nil; {
				for i := first; i < len(clients) && ctx.Err() == nil; i += senders {
					if _, err := clients[i].DoAll(requests(i)...); err != nil {
						t.Error(err)
						return
					}
				}
				select {
				case <-turns:
				case <-ctx.Done():
				}
			}
		})
	}
}

// The noisy client is on another member than the one that is asked, and its path and name are markup and terminal codes.
func TestTopAndTheConsoleNameANoisyClient(t *testing.T) {
	t.Parallel()
	const (
		noisyPath = "/<img src=x onerror=document.title='owned'>\"&amp;\u202e"
		shownPath = `/<img src=x onerror=document.title='owned'>"&amp;\u202e`
		noisyUser = "<script>\x1b[2J"
	)
	e := cluster.NewPeers(t, 3, 0, cluster.Config{})
	asked := startMonitored(t, e.Servers[0], cluster.Rookery)
	for _, s := range e.Servers[1:] {
		s.Start(cluster.Rookery)
	}
	e.Settle()
	e.AwaitKeyedPasswords()
	noisy := e.Servers[1].Connect()
	noisy.OK(zktest.Auth("digest", noisyUser+":secret"))
	noisy.Create(noisyPath, "value", jute.Persistent)

	crowd := make([]*zktest.Client, soak.Size(150, 10_000))
	for i := range crowd {
		crowd[i] = e.Servers[i%3].Connect()
	}
	keepAsking(t, crowd, time.Second, func(i int) []zktest.Request { return []zktest.Request{zktest.Exists(fmt.Sprint("/hosts/", i), true)} })

	b, root := startBrowser(t), fmt.Sprintf("http://127.0.0.1:%d/", asked.adminPort)
	b.call("Page.navigate", parameters{"url": root}, new(any))
	b.await("#members", func(text string) bool {
		return strings.Count(text, "follower") == 2 && strings.Contains(text, "leader")
	})
	b.await("#elections", containing("leads epoch"))
	b.await("#rates .legend", func(text string) bool { return strings.HasPrefix(text, "reads") && !strings.Contains(text, "–") })
	if text := b.run("document.body.textContent") + asked.get(asked.adminPort, "/rookery/overview"); strings.Contains(text, "127.") {
		t.Errorf("an address is shown without a login: %s", text)
	}
	b.logIn("super", "wrong")
	b.await("#refusal", containing("Not a super user"))
	b.logIn("super", "test")
	b.await("#paths", containing("/hosts/*"))

	began := time.Now()
	keepAsking(t, []*zktest.Client{noisy}, 20*time.Millisecond, func(int) []zktest.Request {
		return slices.Repeat([]zktest.Request{zktest.GetData(noisyPath, false)}, 16)
	})
	named := func(by string) {
		took := time.Since(began)
		t.Logf("%s has named the noisy client among %d after %v", by, len(crowd), took.Round(time.Millisecond))
		if took > soak.Size(4*zktest.Patience, 5*time.Second) { // Only a soak has the machine to itself.
			t.Error("that is too late")
		}
	}
	runTop := func(flags ...string) []byte {
		out, err := exec.Command(cluster.Binary(t), append(flags, "--once", "--config", filepath.Join(filepath.Dir(asked.DataDir), "zoo.cfg"))...).Output()
		asked.must(err)
		return out
	}
	zktest.WaitFor(t, "top to name the noisy client", func() bool {
		var report top.Report
		asked.must(json.Unmarshal(runTop("top", "--json"), &report))
		return len(report.Sessions) > 0 && report.Sessions[0].Name == noisy.Session.String() && report.Sessions[0].Path == noisyPath &&
			slices.ContainsFunc(report.Paths, func(r top.Row) bool { return r.Name == noisyPath })
	})
	named("top")
	b.await("#clients tr:nth-child(2)", containing(noisy.Session.String(), noisy.LocalAddr().String(), `digest:<script>\u001b[2J`, shownPath))
	named("the console")
	b.await("#paths", containing(shownPath))

	if text := string(runTop("top")); !containing(shownPath, `digest:<script>\x1b[2J`)(text) || strings.ContainsAny(text, "\x1b\u202e") {
		t.Errorf("top prints %q", text)
	}
	if got := b.run("[document.title, document.querySelectorAll('img, script').length]"); got != "Rookery: server 1,1" || len(b.faults) > 0 {
		t.Errorf("the title and the count of images and scripts are %s; faults: %s", got, b.faults)
	}
	for _, url := range b.requested {
		if !slices.Contains([]string{root, root + "rookery/overview", root + "rookery/top", "data:,"}, url) {
			t.Errorf("the page has fetched %s", url)
		}
	}
	b.run("logout.click()")
	if text := b.run("document.body.textContent"); strings.Contains(text, noisy.Session.String()) {
		t.Errorf("after a logout the page still has: %s", text)
	}
	if got := b.run("(() => { try { members.innerHTML = '<i>' } catch (refusal) { return refusal.name } })()"); got != "TypeError" {
		t.Errorf("the page's policy lets a script write markup: %s", got)
	}
}

func TestFiguresForEachNamespaceAreJavas(t *testing.T) {
	t.Parallel()
	config := cluster.Config{Properties: []string{"zookeeper.enforceQuota=true"}}
	var figures []map[string]string
	for _, s := range []*cluster.Server{cluster.Standalone(t, cluster.Rookery, config), cluster.Standalone(t, cluster.Java, config)} {
		c := s.Connect()
		c.Create("/app", "value", jute.Persistent)
		c.Create("/zookeeper/quota/app", "", jute.Persistent)
		c.Create("/zookeeper/quota/app/zookeeper_limits", "count=-1,bytes=900=;countHardLimit=3", jute.Persistent)
		c.Create("/zookeeper/quota/app/zookeeper_stats", "count=0,bytes=0", jute.Persistent)
		c.OK(zktest.Multi(zktest.Create("/app/a", []byte("12"), jute.Persistent), zktest.Create("/app/bb", nil, jute.Ephemeral), zktest.Check("/app", 0)))
		c.Want(jute.QuotaExceeded, zktest.Create("/app/c", nil, jute.Persistent))
		c.Want(jute.BadVersion, zktest.SetData("/app/a", nil, 7))
		c.Want(jute.NoNode, zktest.GetData("/app/none", false))
		c.AllOK(zktest.GetData("/app/a", false), zktest.GetData("/app/bb", false), zktest.Exists("/app", false), zktest.GetChildren("/app", false),
			zktest.SetData("/app/a", []byte("1234"), 0), zktest.Delete("/app/bb", 0), zktest.GetData("/app/a", false))
		mntr, err := zktest.FourLetter(s.Addr, "mntr")
		if err != nil {
			t.Fatal(err)
		}
		figures = append(figures, pairs(mntr))
	}
	compared := 0
	for key, javas := range figures[1] {
		if ours := figures[0][key]; strings.Contains(key, "app_") && !strings.HasPrefix(key, "avg_") {
			compared++
			if ours != javas {
				t.Errorf("%s is %q, and %s in Java", key, ours, javas)
			}
		}
	}
	if compared != 13 {
		t.Errorf("Java has %d figures of the namespace", compared)
	}
}

func TestCloseASessionUnderAJavaLeader(t *testing.T) {
	t.Parallel()
	e := cluster.StartLedBy(t, cluster.Config{}, cluster.Java, cluster.Rookery, cluster.Rookery)
	leader, followers := e.Settle()
	holder := leader.Connect()
	holder.Create("/lock", "", jute.Ephemeral)
	followers[0].Connect().OK(zktest.Sync("/"))
	socket := filepath.Join(followers[0].DataDir, "admin.sock")
	wantOutput(t, exec.Command(cluster.Binary(t), "admin", "close-session", "/lock", "--socket", socket), "Closed session "+holder.Session.String())
	holder.WantClosed()
	wantOutput(t, exec.Command(cluster.Binary(t), "top", "--once", "--socket", socket), "is not shown: it runs Java ZooKeeper")

	// Java leaves the socket of a killed server alone.
	followers[0].Kill()
	followers[0].Start(cluster.Java)
	followers[0].AwaitServing()
	if followers[0].Connect().Has("/lock") {
		t.Error("the lock is still held")
	}
}
