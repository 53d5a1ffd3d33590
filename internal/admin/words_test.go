package admin

import (
	"regexp"
	"testing"
)

func TestAnswer(t *testing.T) {
	t.Setenv("HOME", "/home/two\nzookeeper.version=1")
	tests := []struct {
		name, word string
		mode       Mode
		want       string // A pattern for the whole reply.
	}{
		{"ruok needs no quorum", "ruok", "", `imok`},
		{"isro without a quorum", "isro", "", `null`},
		{"isro in read-only mode", "isro", ReadOnly, `ro`},
		{"isro with a quorum", "isro", Observer, `rw`},
		{"srvr without a quorum", "srvr", "", notServing},
		{"mntr without a quorum", "mntr", "", notServing},
		{"srvr has Java's lines in Java's order", "srvr", Leader, `Zookeeper version: 3\.9\.5-.*\nLatency min/avg/max: 0/0\.0000/0\n` +
			`Received: 0\nSent: 0\nConnections: 2\nOutstanding: 0\nZxid: 0x100000002\nMode: leader\nNode count: 5\n`},
		{"mntr has a key, a tab and a value on each line", "mntr", Follower, `zk_version\t.*\nzk_server_state\tfollower\n(zk_\w+\t[\d.]+\n)+`},
		{"envi needs no quorum, and keeps each value on its line", "envi", "", `Environment:\nzookeeper\.version=3\.9\.5-.*\n((host|go|os|user)\.\w+=.*\n)+`},
		{"a word that Rookery lacks says so", "gtmk", Leader, `gtmk is not executed because Rookery answers only .*\n`},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			status := func() Status { return Status{Mode: tt.mode, Zxid: 0x100000002, Nodes: 4, Connections: 2} }
			if got := Answer(tt.word, true, status); !regexp.MustCompile(`^` + tt.want + `$`).MatchString(got) {
				t.Errorf("got %q, want %q", got, tt.want)
			}
			if got, want := Answer(tt.word, false, status), tt.word+" is not executed because it is not in the whitelist.\n"; got != want {
				t.Errorf("outside the whitelist: got %q, want %q", got, want)
			}
		})
	}
}
