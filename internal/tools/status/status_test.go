package status

import (
	"fmt"
	"strings"
	"testing"
)

// The tests against real servers are in test/tools.

func member(t *testing.T, role, zxid string) Member {
	report, err := parse(fmt.Sprintf("Zookeeper version: 3.8.0-abc, built on 2024-12-29 17:54 UTC\nLatency min/avg/max: 2/13.5/26\n"+
		"Connections: 2\nOutstanding: 0\nZxid: %s\nMode: %s\nNode count: 6\n", zxid, role))
	if err != nil {
		t.Fatal(err)
	}
	return Member{Server: role, Report: report}
}

func TestTable(t *testing.T) {
	e := Ensemble{
		member(t, "leader", "0x200000005"), member(t, "follower", "0x200000002"), member(t, "follower", "0x200000006"),
		member(t, "observer", "0x100000099"), {Server: "gone", Error: "refused"},
	}
	e.measureLag()
	const want = `SERVER    ROLE      ZXID         LAG  CONNECTIONS  LATENCY AVG/MAX  ZNODES  VERSION
leader    leader    0x200000005  0    2            13.5/26 ms       6       3.8.0-abc
follower  follower  0x200000002  3    2            13.5/26 ms       6       3.8.0-abc
follower  follower  0x200000006  0    2            13.5/26 ms       6       3.8.0-abc
observer  observer  0x100000099  5    2            13.5/26 ms       6       3.8.0-abc
gone      down      -            -    -            -                -       -

gone: refused
`
	if got := e.Table(); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	if e[:4].Err() != nil || e.Err() == nil || (Ensemble{e[0], e[0]}).Err() == nil {
		t.Error("want an error for a member that is down and for two leaders, and only then")
	}
}

func TestParseRefusesOtherAnswers(t *testing.T) {
	for answer, want := range map[string]string{
		"This ZooKeeper instance is not currently serving requests\n": "no quorum",
		"HTTP/1.1 400 Bad Request\r\n":                                "is this a client port",
		"":                                                            "--tls",
	} {
		if _, err := parse(answer); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("parse(%q): %v; want %q", answer, err, want)
		}
	}
}
