//go:build linux && interop

package interop

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// monitored is a server with its HTTP ports open. Debian's Java has no Prometheus provider.
type monitored struct {
	*cluster.Server
	t                      *testing.T
	adminPort, metricsPort int
}

func startMonitored(t *testing.T, s *cluster.Server, kind cluster.Kind) *monitored {
	m := &monitored{Server: s, t: t, adminPort: cluster.SparePort(t), metricsPort: cluster.SparePort(t)}
	s.Config.Settings = append(slices.Clone(s.Config.Settings), "admin.enableServer=true", "admin.serverAddress=127.0.0.1", fmt.Sprint("admin.serverPort=", m.adminPort))
	if kind == cluster.Rookery {
		s.Config.Settings = append(s.Config.Settings, "metricsProvider.httpHost=127.0.0.1", fmt.Sprint("metricsProvider.httpPort=", m.metricsPort),
			"metricsProvider.className=org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider")
	}
	s.Start(kind)
	return m
}

func (m *monitored) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("%v: %v", m.Server, err)
	}
}

func (m *monitored) get(port int, path string) string {
	m.t.Helper()
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d%s", port, path))
	m.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	m.must(err)
	return string(body)
}

func (m *monitored) word(word string) string {
	m.t.Helper()
	answer, err := zktest.FourLetter(m.Addr, word)
	m.must(err)
	return answer
}

func (m *monitored) command(name string) (answer map[string]any) {
	m.t.Helper()
	decoder := json.NewDecoder(strings.NewReader(m.get(m.adminPort, "/commands/"+name)))
	decoder.UseNumber()
	m.must(decoder.Decode(&answer))
	return answer
}

// pairs splits each line that is no comment at its first space or tab.
func pairs(text string) map[string]string {
	values := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^([^#\s]\S*)\s(.*)$`).FindAllStringSubmatch(text, -1) {
		values[strings.TrimPrefix(match[1], "zk_")] = match[2]
	}
	return values
}

func monitorWork(s *cluster.Server) {
	for i := range 3 {
		c, dir := s.Connect(), fmt.Sprint("/dir", i)
		c.Create(dir, "value", jute.Persistent)
		c.Create(dir+"/owned", "", jute.Ephemeral)
		for range 50 {
			c.Set(dir, strings.Repeat("x", i))
		}
		c.Create(dir+"/gone", "soon", jute.Ephemeral)
		c.AllOK(zktest.GetData(dir+"/gone", true), zktest.Delete(dir+"/gone", -1))
		c.AllOK(zktest.GetData(dir, true), zktest.GetData("/", true), zktest.GetChildren(dir, true), zktest.AddWatch(dir+"/owned", 0))
		c.Want(jute.NoNode, zktest.Exists("/absent", true))
		if i == 0 {
			c.OK(zktest.CloseSession())
		}
	}
}

var sameCounts = strings.Fields("znode_count watch_count ephemerals_count global_sessions local_sessions approximate_data_size")

// shape gives the path and type of each of a JSON value's leaves, with numeric keys as one.
func shape(path string, value any, into map[string]bool) map[string]bool {
	switch v := value.(type) {
	case map[string]any:
		for key, inner := range v {
			shape(path+"."+digits.ReplaceAllString(key, "N"), inner, into)
		}
	case []any:
		for _, inner := range v {
			shape(path+"[]", inner, into)
		}
	default:
		into[fmt.Sprintf("%s %T", path, v)] = true
	}
	return into
}

var (
	digits = regexp.MustCompile(`0x[0-9a-f]+|-?\d+`)
	// fieldsLeftOut are those of Java's that docs/monitoring.md lists as missing.
	fieldsLeftOut = regexp.MustCompile(`client_response|non_mtls|provider_null|fsync_threshold|expiry_time_to|^initial_conf|` +
		`^zabstate\.(quorum|election)_address\.(empty|one|reach|wild|all_[hpr])`)
)

func wantJavasShapes(t *testing.T, ours, java *monitored, commands, words string) {
	t.Helper()
	for name := range strings.FieldsSeq(commands) {
		got := shape(name, ours.command(name), map[string]bool{})
		for field := range shape(name, java.command(name), map[string]bool{}) {
			if !got[field] && !fieldsLeftOut.MatchString(field) {
				t.Errorf("no %s among %q", field, slices.Sorted(maps.Keys(got)))
			}
		}
	}
	// Numbers and the order of lines may differ. So may the version, the folder, and whether the asker is being read.
	lines := func(answer string) []string {
		answer = regexp.MustCompile(`version: .*|Dir=.*/|\[[01]\]`).ReplaceAllString(answer, "")
		return slices.Compact(slices.Sorted(strings.Lines(digits.ReplaceAllString(answer, "N"))))
	}
	for word := range strings.FieldsSeq(words) {
		if got, want := ours.word(word), java.word(word); !slices.Equal(lines(got), lines(want)) {
			t.Errorf("%s: got\n%s\nand Java gives\n%s", word, got, want)
		}
	}
}

func TestMonitoringAgreesWithItselfAndWithJava(t *testing.T) {
	t.Parallel()
	java := startMonitored(t, cluster.NewServer(t, cluster.Config{}), cluster.Java)
	ours := startMonitored(t, cluster.NewServer(t, cluster.Config{}), cluster.Rookery)
	for _, m := range []*monitored{java, ours} {
		m.AwaitServing()
		monitorWork(m.Server)
		zktest.WaitFor(t, "the closed session's watches to go", func() bool { return pairs(m.word("mntr"))["watch_count"] == "12" })
	}
	want, mntr, monitor, scraped := pairs(java.word("mntr")), pairs(ours.word("mntr")), ours.command("monitor"), pairs(ours.get(ours.metricsPort, "/metrics"))
	for _, key := range sameCounts {
		if got := []string{mntr[key], fmt.Sprint(monitor[key]), scraped[key]}; len(slices.Compact(append(got, want[key]))) != 1 {
			t.Errorf("%s is %q in mntr, %v in the AdminServer, %q in Prometheus and %q in Java", key, mntr[key], monitor[key], scraped[key], want[key])
		}
	}
	for key, value := range mntr {
		if _, found := monitor[key]; !found {
			t.Errorf("the AdminServer has no %s", key)
		}
		if name, isCount := strings.CutPrefix(key, "cnt_"); isCount && !strings.HasSuffix(key, "_per_namespace") && scraped[name+"_count"] != value {
			t.Errorf("%s is %s in mntr and %q in Prometheus", key, value, scraped[name+"_count"])
		}
		// Quantiles and snapshot_error_count are more than 3.8.0 has.
		if javas, found := want[key]; !found && !regexp.MustCompile(`rookery_|^p\d|^snapshot_error`).MatchString(key) {
			t.Errorf("Java has no %s", key)
		} else if found && key != "version" && strings.Contains(javas, ".") != strings.Contains(value, ".") {
			t.Errorf("%s is %s, and %s in Java", key, value, javas)
		}
	}
	if got, want := ours.word("wchs"), java.word("wchs"); got != want {
		t.Errorf("wchs: got %q, and Java gives %q", got, want)
	}
	wantJavasShapes(t, ours, java, "conf cons dirs dump gtmk hash isro lead lsnp obsr ruok srvr stat voting_view wchc wchp wchs zabstate nonesuch",
		"conf cons dirs gtmk hash isro ruok srvr stat wchc wchp crst srst")
}

func TestMonitoringAMixedEnsemble(t *testing.T) {
	t.Parallel()
	e := cluster.NewPeers(t, 3, 0, cluster.Config{})
	leader, ours := startMonitored(t, e.Servers[2], cluster.Rookery), startMonitored(t, e.Servers[1], cluster.Rookery)
	e.Settle()
	java := startMonitored(t, e.Servers[0], cluster.Java)
	e.Settle()
	monitorWork(leader.Server)
	zktest.WaitFor(t, "the members' digests to agree", func() bool {
		return java.word("hash") != "" && java.word("hash") == leader.word("hash") && java.word("hash") == ours.word("hash")
	})
	wantJavasShapes(t, ours, java, "lead obsr srvr voting_view zabstate", "conf srvr")
	for key, want := range map[string]string{"peer_state": "leading - broadcast", "synced_followers": "2", "learners": "2", "quorum_size": "3"} {
		if got := pairs(leader.word("mntr"))[key]; got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}

	t.Run("zkServer.sh status", func(t *testing.T) {
		wantOutput(t, exec.Command("/usr/share/zookeeper/bin/zkServer.sh", "status", filepath.Join(filepath.Dir(leader.DataDir), "zoo.cfg")), "Mode: leader")
	})
	t.Run("kazoo", func(t *testing.T) {
		const script = "import sys, kazoo.client; c = kazoo.client.KazooClient(sys.argv[1]); c.start(60); print(c.server_version()); c.stop()"
		wantOutput(t, exec.Command("/usr/bin/python3", "-c", script, leader.Addr), "(3, 9, 5)")
	})
	t.Run("zktop", func(t *testing.T) {
		// zktop needs a terminal. That takes it out of the process group that the test kills, and it would spin once the terminal had gone.
		cmd := exec.Command("script", "-qfc", "exec setpriv --pdeathsig KILL zktop --servers "+leader.Addr+","+ours.Addr, os.DevNull)
		cmd.Env = append(os.Environ(), "TERM=xterm", "LINES=24", "COLUMNS=120")
		screen := startDialog(t, cmd).process
		_, port, _ := strings.Cut(leader.Addr, ":")
		zktest.WaitFor(t, "zktop to show the leader", func() bool {
			if screen.Exited() {
				t.Fatal("zktop has ended")
			}
			return strings.Contains(screen.Output(), "nodecount:10 ") && strings.Contains(screen.Output(), port+" L")
		})
	})
	t.Run("promtool", func(t *testing.T) {
		for _, m := range []*monitored{leader, ours} {
			cmd := exec.Command("promtool", "check", "metrics")
			cmd.Stdin = strings.NewReader(m.get(m.metricsPort, "/metrics"))
			wantOutput(t, cmd, "")
		}
	})
	t.Run("dashboard and alerts", func(t *testing.T) { wantEverySeries(t, leader.get(leader.metricsPort, "/metrics")) })
	t.Run("manual", func(t *testing.T) {
		manual, err := os.ReadFile("../../docs/monitoring.md")
		leader.must(err)
		for _, match := range regexp.MustCompile(`# TYPE (\w+)|\{\w+="([a-z]\w*)"`).FindAllStringSubmatch(leader.get(leader.metricsPort, "/metrics"), -1) {
			if name := match[1] + match[2]; !strings.HasPrefix(match[0], "{key=") && !strings.Contains(string(manual), "`"+name+"`") {
				t.Errorf("docs/monitoring.md lacks %s", name)
			}
		}
	})
}

func TestAlertsFireAndResolve(t *testing.T) {
	t.Parallel()
	wantOutput(t, exec.Command("promtool", "check", "rules", alertsFile), "SUCCESS")
	wantOutput(t, exec.Command("promtool", "test", "rules", "testdata/monitor_alerts.yml"), "SUCCESS")
}

func wantOutput(t *testing.T, cmd *exec.Cmd, want string) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), want) {
		t.Errorf("%v: %v; want %q in:\n%s", cmd, err, want, output)
	}
}

const alertsFile, dashboardFile = "../../deploy/monitoring/alerts.yml", "../../deploy/monitoring/dashboard.json"

// wantEverySeries checks that each query parses, and names only series and label values that are in scrape.
func wantEverySeries(t *testing.T, scrape string) {
	var queries []string
	var find func(any)
	find = func(value any) {
		list, _ := value.([]any)
		fields, _ := value.(map[string]any)
		if query, ok := fields["expr"].(string); ok {
			queries = append(queries, strings.ReplaceAll(query, "$__rate_interval", "1m"))
		}
		for _, inner := range slices.AppendSeq(list, maps.Values(fields)) {
			find(inner)
		}
	}
	for file, decode := range map[string]func([]byte, any) error{alertsFile: yaml.Unmarshal, dashboardFile: json.Unmarshal} {
		var content any
		text, err := os.ReadFile(file)
		if err != nil || decode(text, &content) != nil {
			t.Fatalf("cannot read %s: %v", file, err)
		}
		before := len(queries)
		find(content)
		if len(queries) == before {
			t.Fatalf("%s has no query", file)
		}
	}
	rules := "groups:\n- name: queries\n  rules:\n"
	notScraped := regexp.MustCompile(`ALERTS\{[^}]*\}`)
	notSeries := regexp.MustCompile(`\{[^}]*\}|\[[^]]*\]|\b(by|on) \([^)]*\)|\w+\(|\b(sum|max|count|and|or|unless|up)\b`)
	for i, query := range queries {
		rules += fmt.Sprintf("  - {record: query%d, expr: %s}\n", i, strconv.Quote(query))
		for _, name := range regexp.MustCompile(`\b[a-z]\w*`).FindAllString(notSeries.ReplaceAllString(query, " "), -1) {
			if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(scrape) {
				t.Errorf("there is no %s for %s", name, query)
			}
		}
		for _, label := range regexp.MustCompile(`\w+="[^$"]+"`).FindAllString(notScraped.ReplaceAllString(query, ""), -1) {
			if !strings.Contains(scrape, label) {
				t.Errorf("there is no %s for %s", label, query)
			}
		}
	}
	file := filepath.Join(t.TempDir(), "queries.yml")
	if err := os.WriteFile(file, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	wantOutput(t, exec.Command("promtool", "check", "rules", file), "SUCCESS")
}

func TestRestoreTakesJavasSnapshotAndJavaReadsOurs(t *testing.T) {
	t.Parallel()
	java := cluster.Standalone(t, cluster.Java, cluster.Config{Settings: []string{"snapshot.compression.method=snappy"}})
	monitorWork(java)
	want := java.ConnectAsSuper().Tree()
	java.Stop()
	java.Start(cluster.Java) // It writes a snapshot as it starts.
	java.AwaitServing()
	java.Stop()
	snapshots := java.Files("snapshot.*")
	ours := startMonitored(t, cluster.NewServer(t, cluster.Config{}), cluster.Rookery)
	ours.AwaitServing()
	curl := func(command string, args ...string) {
		wantOutput(t, exec.Command("curl", append(args, "-fsS", "--noproxy", "*", "-H", "Authorization: digest "+cluster.SuperCredentials,
			fmt.Sprintf("127.0.0.1:%d/commands/%s", ours.adminPort, command))...), "")
	}
	curl("restore", "--data-binary", "@"+snapshots[len(snapshots)-1])
	got := ours.ConnectAsSuper().Tree()
	want = want.Restored(got)
	if diff := got.Diff(want); diff != "" {
		t.Errorf("restored from Java's file:\n%s", diff)
	}

	java.Wipe()
	curl("snapshot", "--create-dirs", "-o", filepath.Join(java.DataDir, "version-2", fmt.Sprintf("snapshot.%x", int64(ours.Status().Zxid))))
	java.Start(cluster.Java)
	java.AwaitServing()
	if diff := java.ConnectAsSuper().Tree().Diff(want); diff != "" {
		t.Errorf("Java, started on our file:\n%s", diff)
	}
}
