package tree

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"runtime"
	"testing"

	"rookery/internal/model/txn"
	"rookery/internal/testing/soak"
	"rookery/jute"
)

// writerFunc lets a test change the tree between two blocks of a snapshot.
type writerFunc func(p []byte)

func (w writerFunc) Write(p []byte) (int, error) {
	w(p)
	return len(p), nil
}

func TestAViewIsExactWhateverChangesWhileItIsWritten(t *testing.T) {
	for seed := range soak.Size[uint64](5, 100) {
		h, tree := newHistory(t, seed), New(Options{})
		for range 3 {
			for range 400 {
				tree.Apply(h.next(), new(Effects))
			}
			view, want := tree.View(), maps.Clone(h.plain)
			var sections []byte
			_, err := view.WriteTo(writerFunc(func(p []byte) {
				for range h.random.IntN(60) {
					tree.Apply(h.next(), new(Effects))
				}
				sections = append(sections, p...)
			}))
			view.Close()
			if err != nil || view.Digest() != want.digest() {
				t.Fatalf("got %v and digest %d", err, view.Digest())
			}
			assertSame(t, load(t, view.Zxid(), sections), want)
		}
	}
}

func TestAViewIsExactBesideAGoroutineThatRewritesTheTree(t *testing.T) {
	paths := benchmarkPaths(5000)
	tree, random := plant(paths), rand.New(rand.NewPCG(1, 0))
	for range 5 {
		view, written := tree.View(), make(chan []byte, 1)
		go func() { written <- serialize(t, view) }()
		for len(written) == 0 {
			path, data := string(paths[random.IntN(len(paths))]), make([]byte, random.IntN(300))
			apply(tree, remove(path), create(path, ""), txn.Op{Type: jute.OpSetData, Path: []byte(path), Data: data})
			tree.SetConfig(data, 1, 1)
		}
		if loaded := load(t, view.Zxid(), <-written); loaded.Digest() != view.Digest() || loaded.Len() != tree.Len() {
			t.Fatalf("loaded %d znodes with digest %d, want %d and %d", loaded.Len(), loaded.Digest(), tree.Len(), view.Digest())
		}
	}
}

func TestAViewThatKeepsUpAddsLittleMemory(t *testing.T) {
	const writesPerBlock = 150 // Nearly as many znodes as a block holds.
	paths := benchmarkPaths(50_000)
	tree, random, effects := plant(paths), rand.New(rand.NewPCG(1, 0)), new(Effects)
	set := txn.Txn{Ops: []txn.Op{{Type: jute.OpSetData, Data: make([]byte, 100)}}}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	view := tree.View()
	defer view.Close()
	size, err := view.WriteTo(writerFunc(func([]byte) {
		for range writesPerBlock {
			set.Zxid, set.Ops[0].Path = tree.Zxid()+1, paths[random.IntN(len(paths))]
			tree.Apply(&set, effects)
		}
	}))
	runtime.ReadMemStats(&after)
	if allocated := int64(after.TotalAlloc - before.TotalAlloc); err != nil || allocated > size/20 {
		t.Errorf("a snapshot of %d bytes allocated %d, and gave %v", size, allocated, err)
	}
}

func TestAStalledViewIsBehindAndHoldsEachZnodeOnce(t *testing.T) {
	paths := benchmarkPaths(10_000)
	tree := plant(paths)
	view := tree.View()
	if view.IsBehind() {
		t.Error("a new view is behind")
	}
	for range 3 {
		for _, path := range paths {
			apply(tree, txn.Op{Type: jute.OpSetData, Path: path, Data: make([]byte, 100)})
		}
	}
	if held, isBehind := view.queue.size, view.IsBehind(); !isBehind || held > len(serialize(t, view)) {
		t.Errorf("the view holds %d bytes, and IsBehind is %v", held, isBehind)
	}
}

func TestAViewIsWrittenAgainOnlyIfThatIsExact(t *testing.T) {
	tree := plant(benchmarkPaths(1000))
	view := tree.View()
	var first, second bytes.Buffer
	_, firstErr := view.WriteTo(&first)
	if _, err := view.WriteTo(&second); firstErr != nil || err != nil || !bytes.Equal(first.Bytes(), second.Bytes()) {
		t.Errorf("an unchanged tree gave %d bytes and %v, then %d and %v", first.Len(), firstErr, second.Len(), err)
	}
	apply(tree, create("/new", ""))
	if _, err := view.WriteTo(io.Discard); !errors.Is(err, errViewWritten) {
		t.Errorf("after a change: got %v", err)
	}
	view.Close()
	view = tree.View()
	if _, err := view.WriteTo(writerFunc(func([]byte) { view.Close() })); !errors.Is(err, errViewClosed) {
		t.Errorf("closed meanwhile: got %v", err)
	}
	if open := tree.views.count.Load(); open != 0 {
		t.Errorf("%d views count as open", open)
	}
}
