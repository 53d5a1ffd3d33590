package tree

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"

	"rookery/internal/model/txn"
	"rookery/jute"
)

func apply(t *Tree, ops ...txn.Op) {
	t.Apply(&txn.Txn{Header: txn.Header{Session: 1, Zxid: t.Zxid() + 1, Type: jute.OpMulti}, Ops: ops}, new(Effects))
}

func create(path, data string) txn.Op {
	return txn.Op{Type: jute.OpCreate, Path: []byte(path), Data: []byte(data), ACL: OpenACL.Encoded, Version: -1}
}

func serialize(t testing.TB, v *View) []byte {
	defer v.Close()
	var b bytes.Buffer
	if n, err := v.WriteTo(&b); err != nil || n != int64(b.Len()) {
		t.Errorf("WriteTo gave %d, %v for %d bytes", n, err, b.Len())
	}
	return b.Bytes()
}

func load(t *testing.T, zxid jute.Zxid, sections []byte) *Tree {
	t.Helper()
	r := bufio.NewReader(io.MultiReader(bytes.NewReader(sections), bytes.NewReader([]byte("rest"))))
	loaded, err := Load(Options{}, zxid, r)
	if rest, _ := io.ReadAll(r); err != nil || string(rest) != "rest" {
		t.Fatalf("Load gave %v and left %.40q", err, rest)
	}
	return loaded
}

func TestEmptyTreeHasJavasDigestAndStats(t *testing.T) {
	tree := New(Options{})
	if tree.Digest() != 1371985504 {
		t.Errorf("digest is %d", tree.Digest())
	}
	for path, want := range map[string]jute.Stat{
		"/": {Cversion: -1, NumChildren: 1}, "/zookeeper": {Cversion: -2, NumChildren: 2}, quotaPath: {}, ConfigPath: {Aversion: -1},
	} {
		var got jute.Stat
		tree.Stat(tree.Find([]byte(path)), &got)
		if got != want {
			t.Errorf("%s has %+v, want %+v", path, got, want)
		}
	}
}

// Views overlap, and are written out on other goroutines while the tree changes.
func TestTreeAndItsViewsAgreeWithAPlainMap(t *testing.T) {
	h, tree := newHistory(t, 1), New(Options{})
	type frozen struct {
		zxid     jute.Zxid
		want     plainTree
		start    chan struct{}
		sections chan []byte
	}
	var open []frozen
	for step := range 6000 {
		tree.Apply(h.next(), new(Effects))
		if h.random.IntN(100) == 0 {
			f, view := frozen{h.zxid, maps.Clone(h.plain), make(chan struct{}), make(chan []byte, 1)}, tree.View()
			open = append(open, f)
			go func() { <-f.start; f.sections <- serialize(t, view) }()
		}
		if len(open) > 0 && (h.random.IntN(70) == 0 || step > 5900) {
			i := h.random.IntN(len(open))
			f := open[i]
			open = slices.Delete(open, i, i+1)
			close(f.start)
			tree.Apply(h.next(), new(Effects))
			assertSame(t, load(t, f.zxid, <-f.sections), f.want)
			assertSame(t, tree, h.plain)
		}
	}
}

func TestPendingTreePredictsEveryDigestHoweverFarTheTreeLags(t *testing.T) {
	h, tree := newHistory(t, 2), New(Options{})
	pending := NewPendingTree(tree)
	record := func(x *txn.Txn) {
		for i := range x.Ops {
			switch op := &x.Ops[i]; op.Type {
			case jute.OpCreate:
				pending.Create(&x.Header, op, pending.Find(Parent(op.Path)))
			case jute.OpDelete:
				pending.Delete(x.Zxid, pending.Find(op.Path), pending.Find(Parent(op.Path)))
			case jute.OpSetData:
				pending.SetData(&x.Header, op, pending.Find(op.Path))
			case jute.OpSetACL:
				pending.SetACL(x.Zxid, op, pending.Find(op.Path))
			}
		}
	}
	var inFlight []*txn.Txn
	for range 5000 {
		pending.Settle(h.zxid)
		x := h.next()
		pending.Mark()
		record(x)
		pending.Undo()
		if x.Type == jute.OpCloseSession {
			deleted := 0
			pending.CloseSession(x.Zxid, x.Session, func([]byte) { deleted++ })
			if deleted != len(x.Ops) {
				t.Fatalf("at %v a session lost %d ephemerals, want %d", x.Zxid, deleted, len(x.Ops))
			}
			x.Ops = nil // The tree must find them by itself.
		}
		record(x)
		if pending.Digest() != h.plain.digest() {
			t.Fatalf("at %v the pending tree's digest is %d, want %d", x.Zxid, pending.Digest(), h.plain.digest())
		}
		for inFlight = append(inFlight, x); len(inFlight) > 0 && h.random.IntN(40) < len(inFlight); inFlight = inFlight[1:] {
			tree.Apply(inFlight[0], new(Effects))
		}
	}
	if entries := pending.newer.used + pending.older.used; entries > 200 {
		t.Errorf("the pending tree holds %d entries for %d txns in flight", entries, len(inFlight))
	}
}

// The snapshot is taken as Java takes one: the ACL table first, then each node as it is at that moment.
func TestReplayOverAFuzzySnapshotIsExact(t *testing.T) {
	for seed := range uint64(60) {
		h, live := newHistory(t, seed), New(Options{})
		for range 200 {
			live.Apply(h.next(), new(Effects))
		}
		begun := h.zxid
		var later []*txn.Txn
		ids := map[string]aclID{string(OpenACL.Encoded): openACLID, string(worldACL(jute.PermRead)): 1}
		sections := append(jute.AppendInt64(jute.AppendInt32(jute.AppendInt32(nil, int32(0)), int32(4)), int64(1)), worldACL(jute.PermRead)...)
		for id := aclID(2); id <= 4; id++ {
			acl := worldACL(jute.PermAll + 1 - jute.Perms(id))
			ids[string(acl)], sections = id, append(jute.AppendInt64(sections, int64(id)), acl...)
		}
		var visit func(path string)
		visit = func(path string) {
			for range h.random.IntN(8) {
				later = append(later, h.next())
				live.Apply(later[len(later)-1], new(Effects))
			}
			id := live.Find([]byte(path))
			if id == 0 {
				return
			}
			n := record{Meta: live.meta(id)}
			n.acl = ids[string(live.ACL(id).Encoded)]
			if n.Czxid > begun {
				n.acl = 99 // Newer than the table.
			}
			sections = n.appendStored(jute.AppendBuffer(jute.AppendString(sections, path), live.Data(id)))
			for _, name := range h.plain.children(path) {
				visit(path + "/" + name)
			}
		}
		visit("")
		recovered := load(t, begun, jute.AppendString(sections, "/"))
		for _, x := range later {
			recovered.Apply(x, new(Effects))
		}
		assertSame(t, recovered, h.plain)
	}
}

func TestFreedSpaceIsReusedWhateverTheSizes(t *testing.T) {
	const nodes = 2000
	tree := New(Options{})
	for size := 10; size < 3000; size += size / 4 {
		view := tree.View()
		for i := range nodes {
			path := fmt.Sprint("/n", i)
			apply(tree, txn.Op{Type: jute.OpDelete, Path: []byte(path)}, create(path, string(make([]byte, size))))
			if i == nodes/2 {
				view.Close()
			}
		}
		held := 0
		for _, slab := range tree.blobs.slabs {
			held += len(slab)
		}
		if most := nodes*(size+16)*3/2 + 40*slabSize; held > most || len(tree.nodes.pages) > (nodes+4)/nodesPerPage+1 {
			t.Fatalf("values of %d bytes hold %d bytes (at most %d) and %d pages", size, held, most, len(tree.nodes.pages))
		}
	}
}

func TestQuotaStatsFollowTheSubtreeAndSurviveALoad(t *testing.T) {
	tree := New(Options{})
	apply(tree, create("/p", "12"), create("/p/a", "345"), create("/pq", "outside"), create(quotaPath+"/p", ""),
		create(quotaPath+"/p"+limitsSuffix, "count=5,bytes=-1=;byteHardLimit=100"), create(quotaPath+"/p"+statsSuffix, ""))
	apply(tree, create("/p/b", "6"), txn.Op{Type: jute.OpSetData, Path: []byte("/p")}, txn.Op{Type: jute.OpDelete, Path: []byte("/p/a")})
	for _, tree := range []*Tree{tree, load(t, tree.Zxid(), serialize(t, tree.View()))} {
		pending := NewPendingTree(tree)
		pending.FollowQuotas()
		q, ok := pending.Quota([]byte("/p/x/y"))
		if !ok || string(q.Path) != "/p" || q.Used != (Usage{2, 1}) || q.Soft != (Usage{5, -1}) || q.Hard != (Usage{-1, 100}) {
			t.Errorf("got %+v, %v", q, ok)
		}
		if _, ok := pending.Quota([]byte("/pq")); ok {
			t.Error("/pq has the quota of /p")
		}
	}
}

func TestValidPath(t *testing.T) {
	for want, paths := range map[bool][]string{
		true:  {"/", "/a", "/a/b c", "/.a", "/...", "/a.", "/é", "/\u00a0", "/\ud7ff", "/\uf900", "/\uffef"},
		false: {"", "a", "/a/", "//", "/a//b", "/.", "/a/..", "/./a", "/\x00", "/\x1f", "/\x7f", "/\u009f", "/\ue000", "/\ufff0", "/😀", "/\xff"},
	} {
		for _, path := range paths {
			if ValidPath([]byte(path)) != want {
				t.Errorf("ValidPath(%q) is not %v", path, want)
			}
		}
	}
}

func FuzzLoad(f *testing.F) {
	tree := New(Options{})
	apply(tree, create("/p", "data"), create(quotaPath+"/p", ""), create(quotaPath+"/p"+limitsSuffix, "count=1"))
	whole := serialize(f, tree.View())
	for size := 0; size <= len(whole); size += 7 {
		f.Add(whole[:size])
	}
	f.Add(whole)
	f.Fuzz(func(t *testing.T, sections []byte) {
		if loaded, err := Load(Options{}, 1, bufio.NewReader(bytes.NewReader(sections))); err == nil {
			if again := load(t, 1, serialize(t, loaded.View())); again.Digest() != loaded.Digest() || again.Len() != loaded.Len() {
				t.Error("a tree that loaded changed when it was saved")
			}
		}
	})
}
