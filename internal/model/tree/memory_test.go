package tree

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"rookery/internal/model/txn"
	"rookery/jute"
)

func remove(path string) txn.Op { return txn.Op{Type: jute.OpDelete, Path: []byte(path)} }

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryCoversWhatTheTreeTakesFromTheHeap(t *testing.T) {
	for name, shape := range map[string]func(op *txn.Op, i int){
		"empty values":                    func(*txn.Op, int) {},
		"ephemerals":                      func(op *txn.Op, _ int) { op.Ephemeral = true },
		"values of just over half a slab": func(op *txn.Op, _ int) { op.Data = make([]byte, slabSize/2+1) },
		"an ACL each": func(op *txn.Op, i int) {
			op.ACL = jute.AppendACLs(nil, []jute.ACL{{Perms: jute.PermAll, Scheme: "digest", ID: fmt.Sprint("user", i, ":hash")}})
		},
	} {
		tree := New(Options{})
		before := liveHeap()
		for i := 0; tree.Memory().Needed < 8<<20; i++ {
			op := create(fmt.Sprint("/n", i), "")
			shape(&op, i)
			apply(tree, op)
		}
		taken, m := liveHeap()-before, tree.Memory()
		if counted := m.Needed + m.Idle; taken > counted*33/32 || taken < counted/2 {
			t.Errorf("%s: the heap grew by %d bytes, and the tree counts %+v", name, taken, m)
		}
	}
}

// Each round leaves a few survivors in every slab, and the next wants slabs of another size.
func TestSparseSlabsAreEmptiedForValuesOfAnotherSize(t *testing.T) {
	const roundBytes, seed = 8 << 20, 1
	t.Log("seed", seed)
	random, tree, survivors := rand.New(rand.NewPCG(seed, 0)), New(Options{}), map[string]string{}
	for round, size := range []int{500, 700, 1000, 1500, 2000, 3000, 5000, 8000} {
		var view *View
		var frozen plainTree
		if round == 3 {
			view, frozen = tree.View(), flatten(tree)
		}
		values := make([]string, roundBytes/size)
		for i := range values {
			values[i] = strings.Repeat(string(rune('a'+i%26)), size)
			apply(tree, create(fmt.Sprint("/", size, "-", i), values[i]))
		}
		if view != nil {
			if loaded := flatten(load(t, view.Zxid(), serialize(t, view))); fmt.Sprint(loaded) != fmt.Sprint(frozen) {
				t.Fatal("compaction changed what a view holds")
			}
		} else if m := tree.Memory(); m.Idle > m.Needed/4+1<<20 {
			t.Fatalf("with values of %d bytes the tree takes %+v", size, m)
		}
		for i, value := range values {
			if path := fmt.Sprint("/", size, "-", i); random.IntN(8) == 0 {
				survivors[path] = value
			} else {
				apply(tree, remove(path))
			}
		}
	}
	for path, want := range survivors {
		if got := tree.Data(tree.Find([]byte(path))); string(got) != want {
			t.Fatalf("%s holds %.20q, want %.20q", path, got, want)
		}
	}
}

func TestDeletingSmallZnodesGivesTheirPagesAndIndexBack(t *testing.T) {
	const nodes = 200_000
	tree := New(Options{})
	before, empty := liveHeap(), tree.Memory()
	for i := range nodes {
		apply(tree, create(fmt.Sprint("/n", i), ""))
	}
	for i := range nodes {
		apply(tree, remove(fmt.Sprint("/n", i)))
	}
	if kept, m := liveHeap()-before, tree.Memory(); kept > 2<<20 || m.Needed != empty.Needed {
		t.Errorf("%d bytes are kept, and the tree counts %+v, against %+v at first", kept, m, empty)
	}
}
