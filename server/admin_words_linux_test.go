package server

import (
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

const notServingText = "This ZooKeeper instance is not currently serving requests"

func wantMatch(t *testing.T, what, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(`^` + pattern + `$`).MatchString(got) {
		t.Errorf("%s: got %q, want %q", what, got, pattern)
	}
}

func TestEveryWord(t *testing.T) {
	t.Setenv("HOME", "/home/two\nzookeeper.version=1")
	f := startWith(t, nil)
	c := f.connect()
	c.Create("/a", "xy", jute.Persistent)
	c.Create("/a/e", "", jute.Ephemeral)
	for range 125 {
		c.Set("/a/e", "")
	}
	c.AllOK(zktest.GetData("/a", true), zktest.AddWatch("/a", 0), zktest.GetChildren("/a/e", true))
	c.Want(jute.NoNode, zktest.Exists("/no", true))
	sid := `0x1[0-9a-f]{14}`
	summary := `Latency min/avg/max: \d+/\d+\.\d+/\d+\nReceived: \d+\nSent: \d+\nConnections: \d+\nOutstanding: 0\nZxid: 0x80\nMode: standalone\nNode count: 7\n`
	asker := `( /127\.0\.0\.1:\d+\[1\]\(queued=0,recved=1,sent=0\)\n)?`
	for _, tt := range []struct{ word, want string }{
		{"ruok", `imok`},
		{"isro", `rw`},
		{"srvr", `Zookeeper version: 3\.9\.5-.*\n` + summary},
		{"stat", `Zookeeper version: 3\.9\.5-.*\nClients:\n` + asker + ` /127\.0\.0\.1:\d+\[1\]\(queued=0,recved=132,sent=132\)\n` + asker + `\n` + summary},
		{"cons", asker + ` /127\.0\.0\.1:\d+\[1\]\(queued=0,recved=132,sent=132,sid=` + sid + `,lop=EXIS,est=\d{13},to=\d+,lcxid=0x83,lzxid=0x80,` +
			`lresp=\d+,llat=\d+,minlat=\d+,avglat=\d+,maxlat=\d+\)\n` + asker + `\n`},
		{"mntr", `zk_version\t.*\nzk_server_state\tstandalone\n(zk_\w+\t[\d.]+\n)+`},
		{"conf", `clientPort=\d+\nsecureClientPort=-1\ndataDir=/data/version-2\ndataDirSize=[1-9]\d*\n(\w+=\S+\n){7}serverId=1\n`},
		{"envi", `Environment:\nzookeeper\.version=3\.9\.5-.*\nrookery\.version=.*\n((host|go|os|user)\.\w+=.*\n)+`},
		{"dirs", `datadir_size: [1-9]\d*\nlogdir_size: [1-9]\d*\n`},
		{"wchs", `1 connections watching 2 paths\nTotal watches:2\n`},
		{"wchc", sid + `\n\t/a\n\t/no\n\n`},
		{"wchp", `/a\n\t` + sid + `\n/no\n\t` + sid + `\n\n`},
		{"dump", `SessionTracker dump:\nGlobal Sessions\(1\):\n` + sid + `\t\d+ms\nephemeral nodes dump:\nSessions with Ephemerals \(1\):\n` +
			sid + `:\n\t/a/e\nConnections dump:\nConnections Sets \(1\)/\(2\):\n(\tip: .* sessionId: .*\n){2}`},
		{"hash", `80: \d+\n`},
		{"gtmk", `306`},
		{"stmk\x00\x00\x00\x00\x00\x00\x01\x00", `256`},
		{"gtmk", `256`},
		{"crst", `Connection stats reset\.\n`},
		{"cons", `(?s).*recved=0,sent=0,sid=.*lop=NA.*`},
		{"srst", `Server stats reset\.\n`},
		{"srvr", `.*\nLatency min/avg/max: 0/0\.0000/0\nReceived: 1\nSent: 1\n(?s).*`},
	} {
		wantMatch(t, tt.word, f.ask(tt.word), tt.want)
	}
}

func TestWordsOutsideTheWhitelistAreRefused(t *testing.T) {
	f := startWith(t, settings{"4lw.commands.whitelist": "ruok"})
	for word := range strings.FieldsSeq("conf cons crst dirs dump envi gtmk hash isro mntr srst stat stmk wchc wchp wchs") {
		wantMatch(t, word, f.ask(word), word+` is not executed because it is not in the whitelist\.\n`)
	}
}

func TestNoPathForgesALine(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	const path = "/a\nTotal watches:9\x1b[2J\u2028\"<b>"
	f.connect().Call(zktest.Exists(path, true))
	wantMatch(t, "wchp", f.ask("wchp"), `/a\?Total watches:9\?\[2J\?"<b>\n\t0x\w+\n\n`)
	if paths := f.command("wchp")["path_to_session_ids"].(object); paths[path] == nil {
		t.Errorf("the AdminServer lists %q", paths)
	}
}

// The listing is many steps long, and larger than the sockets' buffers.
func TestLongAnswerWaitsForItsReaderAlone(t *testing.T) {
	const clients, each = 4, 3000
	f := startWith(t, nil)
	for i := range clients {
		var requests []zktest.Request
		for j := range each {
			requests = append(requests, zktest.AddWatch(fmt.Sprintf("/%d-%01000d", i, j), 1), zktest.Create(fmt.Sprintf("/e%d-%d", i, j), nil, jute.Ephemeral))
		}
		f.connect().AllOK(requests...)
	}
	slow, err := net.Dial("tcp", f.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer slow.Close()
	fmt.Fprint(slow, "wchc")
	if err := slow.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	f.waitForMetric("rookery_paused_connections_unread_output", 1)
	f.connect().Create("/meanwhile", "", jute.Persistent)
	if got := strings.Count(f.ask("dump"), "\t/e"); got != clients*each {
		t.Errorf("dump lists %d ephemerals", got)
	}
	answer, err := io.ReadAll(slow)
	if got := strings.Count(string(answer), "\n\t/"); got != clients*each || err != nil {
		t.Errorf("wchc lists %d watches: %v", got, err)
	}
}

func TestDisconnectsAndLimitsAreCounted(t *testing.T) {
	f := startWith(t, settings{"jute.maxbuffer": "1000", "tickTime": "10"})
	f.connect().OK(zktest.CloseSession())
	f.waitForMetric("rookery_disconnects_total_session_ended", 1)
	send(t, f.connect(), zktest.SetData("/", make([]byte, 1000), -1))
	f.waitForMetric("rookery_disconnects_total_frame_size", 1)
	f.waitForMetric("rookery_limits_reached_total_frame_size", 1)
	f.connect().Want(jute.AuthFailed, zktest.Auth("nonesuch", "x"))
	f.waitForMetric("auth_failed_count", 1)
	f.waitForMetric("connection_drop_count", 2)
	_, _ = zktest.FourLetter(f.Addr(), "GET / HTTP/1.1\r\n") // It ends in a close or a reset.
	f.waitForMetric("rookery_disconnects_total_malformed", 1)
	if _, err := zktest.Dial(f.Addr(), zktest.Options{Timeout: 1e8}); err != nil {
		t.Fatal(err)
	}
	f.waitForMetric("stale_sessions_expired", 1)
	f.waitForMetric("rookery_disconnects_total_other", 0)
}

func TestQueuesShowAStalledDisk(t *testing.T) {
	f := startWith(t, nil)
	c := f.connect()
	_, release := f.stallSyncs()
	send(t, c, zktest.SetData("/", nil, -1), zktest.SetData("/", nil, -1), zktest.GetACL("/"))
	f.waitForMetric("rookery_queue_txns_log", 2)
	f.waitForMetric("rookery_paused_connections_own_requests", 1)
	release()
	f.waitForMetric("sum_sync_processor_batch_size", 3)
	f.waitForMetric("sum_rookery_proposal_batch_size", 3)
	f.waitForMetric("cnt_updatelatency", 3)
	f.waitForMetric("cnt_readlatency", 1)
	f.waitForMetric("rookery_queue_txns_log", 0)
	f.waitForMetric("rookery_queue_bytes_in_flight", 0)
}
