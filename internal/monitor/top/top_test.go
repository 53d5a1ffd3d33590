package top

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/jute"
)

func TestLoadOnManyChildrenIsCountedUnderTheirParent(t *testing.T) {
	paths := pathLoads{}
	for i := range 30_000 {
		paths.addBounded(fmt.Sprint("/queue/item-", i), Load{Watches: 1})
		paths.addBounded(fmt.Sprint("/hosts/", i, "/alive"), Load{Watches: 1})
		paths.addBounded("/queue/head", Load{Watches: 1})
	}
	for _, odd := range []string{"/", "", "no slash", "//", "/*", strings.Repeat("/a", 100_000)} {
		paths.addBounded(odd, Load{Watches: 1})
	}
	paths.fold(0.02)
	got := map[string]float64{}
	for path, load := range paths {
		got[path] = load.Watches
	}
	if want := "map[/*:6 /hosts/*:30000 /queue/*:30000 /queue/head:30000]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAClientThatWasSampledOnceUnderLoadDoesNotLookBusy(t *testing.T) {
	a := figures.Activity{Window: time.Second}
	add := func(session jute.SessionID, weight float32, path string) {
		s := figures.Sample{Request: figures.Request{Session: session, Op: jute.OpCreate, Remote: netip.MustParseAddrPort("192.0.2.1:9")}, Weight: weight}
		s.SetPath([]byte(path))
		a.Samples = append(a.Samples, s)
	}
	add(1, 1000, "/unlucky")
	add(2, 1, "/large/"+strings.Repeat("x", 200))
	for i := range 10 {
		add(3, 1000, fmt.Sprint("/queue/", i))
	}
	var got []string
	for _, row := range clientRows(hitsOf([]figures.Activity{a}), func(h *hit) []string { return []string{h.session} }, nil) {
		got = append(got, fmt.Sprint(row.Name, " ", row.Requests, " ", row.Address, " ", row.mostly()))
	}
	if want := []string{"0x3 10000 192.0.2.1:9 create /queue/*", "0x2 1 192.0.2.1:9 create /large/*"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLargestSubtrees(t *testing.T) {
	whole := tree.New(tree.Options{})
	acl := jute.AppendACLs(nil, []jute.ACL{{Perms: jute.PermRead, Scheme: "ip", ID: "10.0.0.1"}})
	apply := func(op txn.Op) {
		whole.Apply(&txn.Txn{Header: txn.Header{Session: 1, Zxid: whole.Zxid() + 1, Type: op.Type}, Ops: []txn.Op{op}}, new(tree.Effects))
	}
	create := func(path string, data []byte) {
		apply(txn.Op{Type: jute.OpCreate, Path: []byte(path), Data: data, ACL: acl, Version: 1})
	}
	apply(txn.Op{Type: jute.OpCreateSession, TimeoutMillis: 1000})
	for _, path := range []string{"/app", "/app/many", "/blobs"} {
		create(path, nil)
	}
	for i := range 1000 {
		create(fmt.Sprintf("/app/many/%03d", i), nil)
		if i < 300 {
			create(fmt.Sprintf("/blobs/%03d", i), make([]byte, 20_000+i))
		}
	}
	for i := range 2 * firstZnodes {
		create(fmt.Sprint("/host", i), nil)
	}
	create("/late", nil)
	for i := range 5000 {
		create(fmt.Sprint("/late/", i), nil)
	}
	view := whole.View()
	defer view.Close()
	got := largestSubtrees(view, Subtree{Znodes: int64(whole.Len()), Bytes: whole.Totals().Bytes})
	if got[1].Path != "/late" || got[1].Znodes > 5001 || got[1].Znodes < 4800 { // It lacks 7 on average, and 200 once in 10^13 runs.
		t.Errorf("the second is %v", got[1])
	}
	if len(got) != 3 || got[0] != (Subtree{"/blobs", 301, 6 + 300*20_010 + 299*150}) || got[2] != (Subtree{"/app/many", 1001, 9 + 1000*13}) {
		t.Errorf("got %v", got)
	}
}

func TestPathsThatStandOutOnlyOnTheirOwnServerAreFoldedAgain(t *testing.T) {
	var parts []*Report
	for server := range 3 {
		parts = append(parts, new(Report))
		for i := range 40 {
			parts[server].Paths = append(parts[server].Paths, Row{Name: fmt.Sprint("/hosts/", server, "-", i), Load: Load{Requests: 1}})
		}
	}
	if got := Merge(parts).Paths; len(got) != 1 || got[0].Name != "/hosts/*" || got[0].Requests != 120 {
		t.Errorf("got %v", got)
	}
}

func TestMergeCountsEphemeralsOnceAndTextStaysText(t *testing.T) {
	held := Load{Requests: 1, Watches: 1, Ephemerals: 5}
	part := func(id int64, session Row) *Report {
		return &Report{Members: []Member{{ID: id}}, Sessions: []Row{session}, Addresses: []Row{{Name: "a", Load: held}}, Paths: []Row{{Name: "/x\n\x1b[2J\ty", Load: held}}}
	}
	r := Merge([]*Report{part(2, Row{Name: "0x1", Load: Load{Ephemerals: 5}}), part(1, Row{Name: "0x1", Load: Load{Ephemerals: 5}, Server: 1, Address: "a:1"})})
	if s := r.Sessions[0]; s.Ephemerals != 5 || s.Server != 1 || r.Addresses[0].Load != (Load{Requests: 2, Watches: 2, Ephemerals: 10}) || r.Paths[0].Ephemerals != 5 {
		t.Errorf("got %+v", r)
	}
	if text := r.Text(0, 10); !strings.Contains(text, `/x\n\x1b[2J\ty `) {
		t.Errorf("got %q", text)
	}
}
