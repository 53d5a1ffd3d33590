//go:build linux

package workload

import (
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

func TestCheckHistory(t *testing.T) {
	tree := zktest.Tree{
		"/load/register0":              {Data: []byte("b"), Stat: jute.Stat{Version: 2, NumChildren: 2}},
		"/load/register0/a-0000000000": {Stat: jute.Stat{Czxid: 10}},
		"/load/register0/b-0000000001": {Stat: jute.Stat{Czxid: 11}},
	}
	a := write{name: "a", expected: 0, start: 10, end: 20, zxid: 10, version: 1}
	b := write{name: "b", expected: jute.AnyVersion, start: 30, end: 40, zxid: 11, version: 2}
	tests := []struct {
		name    string
		history []write
		wantErr string
	}{
		{name: "writes in order pass", history: []write{a, b}},
		{name: "an unanswered write may take effect", history: []write{{name: "a", start: 10}, b}},
		{name: "an unanswered write may vanish", history: []write{a, b, {name: "c", start: 10}}},
		{name: "a lost write", history: []write{a, b, {name: "c", start: 50, end: 60, zxid: 12, version: 3}}, wantErr: "lost"},
		{name: "a write under another zxid", history: []write{{name: "a", start: 10, end: 20, zxid: 9, version: 1}, b}, wantErr: "moved"},
		{name: "a refused write in the tree", history: []write{a, {name: "b", start: 30, end: 40, outcome: jute.BadVersion}}, wantErr: "refused"},
		{name: "an order against real time", history: []write{{name: "a", start: 50, end: 60, zxid: 10, version: 1}, b}, wantErr: "not linearizable"},
		{name: "a refusal of the right version", history: []write{a, b, {name: "c", expected: 1, start: 22, end: 28, outcome: jute.BadVersion}}, wantErr: "not linearizable"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			err := checkHistory(tt.history, tree)
			if (err == nil) != (tt.wantErr == "") || err != nil && !strings.Contains(err.Error(), tt.wantErr) {
				t.Errorf("got %v, want an error with %q", err, tt.wantErr)
			}
		})
	}
}
