package tree

import (
	"bytes"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"rookery/jute"
)

func TestEveryRecordComesBackAsItWasPlaced(t *testing.T) {
	const seed = 1
	t.Log("seed", seed)
	random, tree := rand.New(rand.NewPCG(seed, 0)), New(Options{})
	// edge is zero half of the time, so that every set of parts comes up.
	edge := func() int64 {
		edges := []int64{1, -1, 1<<timeBits - 1, 1 << timeBits, math.MaxInt32, math.MinInt32, math.MaxInt64, math.MinInt64}
		return edges[random.IntN(len(edges))] * random.Int64N(2) * random.Int64N(2)
	}
	dataLens := []int{-1, 0, 1, 100, 100, dataLenLimit - 1, dataLenLimit, slabSize / 2, slabSize + 1}
	nameLens := []int{0, 1, 8, nameLenMask - 3, nameLenMask, nameLenMask + 1, slabSize + 1}
	seen := map[parts]bool{}
	for range 10_000 {
		want := record{acl: aclID(edge()), Meta: Meta{
			Czxid: jute.Zxid(edge()), Mzxid: jute.Zxid(edge()), Pzxid: jute.Zxid(edge()), Ctime: edge(), Mtime: edge(), Owner: Owner(edge()),
			Version: int32(edge()), Aversion: int32(edge()), Creations: int32(edge()), crc: random.Uint32(),
		}}
		if random.IntN(4) == 0 {
			want.firstChild, want.Children = math.MaxInt32, math.MaxInt32
		}
		var data []byte
		if size := dataLens[random.IntN(len(dataLens))]; size >= 0 {
			data = bytes.Repeat([]byte{'d'}, size)
		}
		want.setDataSize(data)
		path := append([]byte("/"), bytes.Repeat([]byte{'n'}, nameLens[random.IntN(len(nameLens))])...)
		n := &node{parent: rootID}
		tree.place(n, path, &want, data)
		seen[n.parts()] = true
		got := record{acl: 9, firstChild: 9, Meta: Meta{Owner: 9, Aversion: 9, Creations: 9, Children: 9}}
		n.unpack(tree.blobs.slabs, &got)
		if got != want || n.acl(tree.blobs.slabs) != want.acl || !reflect.DeepEqual(n.data(tree.blobs.slabs), data) || !tree.isAt(n, path) {
			t.Fatalf("stored %+v under a path of %d bytes, and got %+v", want, len(path), got)
		}
		if len(data)+len(path) > 1000 {
			tree.blobs.free(n.blob())
		}
	}
	if len(seen) != 16 {
		t.Errorf("only %d sets of parts came up", len(seen))
	}
}

// Two paths can have the same hash, so the comparison must stand by itself.
func TestANodeIsAtItsOwnPathOnly(t *testing.T) {
	paths := []string{"", "/a", "/b", "/ab", "/a/a", "/a/b", "/b/a", "/a/ab", "/a/a/a", "/axb", "//b", "xb"}
	tree := New(Options{})
	for _, path := range paths[1:] {
		apply(tree, create(path, ""))
	}
	for _, own := range paths {
		n := tree.nodes.at(tree.Find([]byte(own)))
		for _, path := range append(paths, "a", "b", "/a/", "a/b") {
			if tree.isAt(n, []byte(path)) != (path == own) || string(tree.appendPath(nil, n)) != own {
				t.Errorf("the node of %q is wrong about %q", own, path)
			}
		}
	}
}

func TestHashTableAgreesWithAMapWhereRunsWrapAround(t *testing.T) {
	const seed = 1
	t.Log("seed", seed)
	random, hashes := rand.New(rand.NewPCG(seed, 0)), map[uint32]uint32{}
	var table hashTable
	for step := range 40_000 {
		id := 1 + random.Uint32N(400)
		hash, isIn := hashes[id]
		if isIn && table.find(hash, func(other uint32) bool { return other == id }) != id {
			t.Fatalf("step %d: %d is lost", step, id)
		}
		if isIn {
			table.remove(hash, id)
			table.shrink()
			delete(hashes, id)
		} else if step/4000%2 == 0 {
			hashes[id] = random.Uint32N(1<<30) - 1<<29
			table.insert(hashes[id], id)
		}
	}
}

func TestASmallZnodeTakesLittleBesideItsValue(t *testing.T) {
	const znodes, value, most = 100_000, 100, 85
	paths := benchmarkPaths(znodes)
	before := liveHeap()
	tree := plant(paths)
	if each := (liveHeap()-before)/int64(tree.Len()) - value; each > most {
		t.Errorf("a znode takes %d bytes beside its value", each)
	}
	runtime.KeepAlive(paths)
}

func TestAPageFillsItsSizeClass(t *testing.T) {
	if size := unsafe.Sizeof(page{}); size != 14336 {
		t.Errorf("a page has %d bytes, and the allocator rounds that up", size)
	}
}

func TestALookaheadFindsWhatTheTreeFindsWhateverHasHappenedSince(t *testing.T) {
	h, tree := newHistory(t, 3), New(Options{})
	var ahead Lookahead
	for range 300 {
		paths := append(slices.Sorted(maps.Keys(h.plain)), "/", "/absent")
		h.random.Shuffle(len(paths), reflect.Swapper(paths))
		for _, path := range paths {
			ahead.Add(tree, []byte(path))
		}
		ahead.Load(tree)
		for range h.random.IntN(20) {
			tree.Apply(h.next(), new(Effects))
		}
		for _, path := range paths[h.random.IntN(2):] {
			if got, want := tree.FindWith(ahead.NextHint(), []byte(path)), tree.Find([]byte(path)); got != want {
				t.Fatalf("%q: got node %d, want %d", path, got, want)
			}
		}
	}
}

func TestALookaheadTakesAZnodeWithNoNameAndNoValue(t *testing.T) {
	tree, op := New(Options{}), create("/parent/", "")
	op.Data = nil
	apply(tree, create("/parent", "value"), op)
	var ahead Lookahead
	ahead.Add(tree, op.Path)
	ahead.Add(tree, op.Path)
	ahead.Load(tree)
	if id := tree.FindWith(ahead.NextHint(), op.Path); id == 0 || tree.Data(id) != nil {
		t.Errorf("found node %d", id)
	}
}
