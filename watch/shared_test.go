package watch

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"rookery/jute"
)

func newWatchers(count int) []Watcher[int] {
	watchers := make([]Watcher[int], count)
	for i := range watchers {
		watchers[i].Owner = i
	}
	return watchers
}

func newPaths(count int) (paths [][]byte) {
	for i := range count {
		paths = append(paths, fmt.Appendf(nil, "/services/instance-%07d", i))
	}
	return paths
}

// runCrowd checks a table whose sets grow and shrink against a plain map, and returns who was notified, in order.
func runCrowd(t *testing.T, seed uint64) (notified []int) {
	random, watchers, paths := rand.New(rand.NewPCG(seed, 0)), newWatchers(700), newPaths(700)
	skewed := func() int { return random.IntN(1 + random.IntN(1+random.IntN(700))) }
	var table Table[int]
	model := map[modelWatch]bool{}
	for step := range 60_000 {
		who, path, kind := skewed(), paths[skewed()], []Kind{Data, Child, Persistent}[random.IntN(3)]
		w := modelWatch{who, string(path), kind}
		if has := table.Has(&watchers[who], path, kind); has != model[w] {
			t.Fatalf("seed %d, step %d: Has(%v) is %v", seed, step, w, has)
		}
		isGrowing := step/10_000%2 == 0
		switch choice := random.IntN(100); {
		case choice < 10:
			table.Remove(&watchers[who], path, kind)
			delete(model, w)
		case isGrowing || choice > 14:
			table.Add(&watchers[who], path, kind)
			model[w] = true
		case choice < 12:
			size := 0
			for path, kind := range watchers[who].All() {
				if !model[modelWatch{who, path, kind}] {
					t.Fatalf("seed %d, step %d: %d lists %s", seed, step, who, path)
				}
				delete(model, modelWatch{who, path, kind})
				size += Cost([]byte(path))
			}
			if watchers[who].Bytes() != size {
				t.Fatalf("seed %d, step %d: %d counts %d bytes, want %d", seed, step, who, watchers[who].Bytes(), size)
			}
			table.RemoveAll(&watchers[who])
		default:
			var got, want []int
			table.Fire(jute.NodeDataChanged, path, func(owner int) { got = append(got, owner) })
			for owner := range watchers {
				if once := (modelWatch{owner, w.path, Data}); model[once] || model[modelWatch{owner, w.path, Persistent}] {
					want = append(want, owner)
					delete(model, once)
				}
			}
			notified = append(notified, got...)
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, step %d: told %v, want %v", seed, step, got, want)
			}
		}
		if table.Len() != len(model) {
			t.Fatalf("seed %d, step %d: %d watches, want %d", seed, step, table.Len(), len(model))
		}
	}
	listed := map[modelWatch]bool{}
	for entry := range table.All() {
		listed[modelWatch{entry.Owner, entry.Path, entry.Kind}] = true
	}
	if !maps.Equal(listed, model) {
		t.Fatalf("seed %d: the listing differs", seed)
	}
	for i := range watchers {
		table.RemoveAll(&watchers[i])
	}
	if table.Len() != 0 || table.Bytes() != 0 || table.Persistent() != 0 {
		t.Fatalf("seed %d: an empty table counts %d watches and %d bytes", seed, table.Len(), table.Bytes())
	}
	return notified
}

func TestACrowdAgreesWithAPlainSetAndIsNotifiedInAFixedOrder(t *testing.T) {
	if first, second := runCrowd(t, 1), runCrowd(t, 1); !slices.Equal(first, second) {
		t.Error("two runs notified in different orders")
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

type shape struct {
	name                  string
	watchers, paths, each int
	pathOf                func(watcher, nth int) int
	mostBytesPerWatch     float64
}

var shapes = []shape{
	{"all watch the same paths", 1000, 1000, 1000, func(_, nth int) int { return nth }, 2},
	{"all watch one path", 100_000, 1, 1, func(int, int) int { return 0 }, 10},
	{"each watches a few of many", 10_000, 5000, 20, func(w, nth int) int { return (w*7919 + nth*251) % 5000 }, 40},
	{"each watches its own path", 100_000, 100_000, 1, func(w, _ int) int { return w }, 140},
	{"one watches all paths", 1, 100_000, 100_000, func(_, nth int) int { return nth }, 130},
}

func (s shape) fill(table *Table[int], watchers []Watcher[int], paths [][]byte) {
	for w := range watchers {
		for nth := range s.each {
			table.Add(&watchers[w], paths[s.pathOf(w, nth)], Data)
		}
	}
}

func TestBytesIsWhatTheHeapGives(t *testing.T) {
	for _, s := range shapes {
		var table Table[int]
		watchers, paths := newWatchers(s.watchers), newPaths(s.paths)
		before := liveHeap()
		s.fill(&table, watchers, paths)
		taken := liveHeap() - before
		each := float64(taken) / float64(table.Len())
		t.Logf("%s: %.1f bytes a watch, and %.1f are counted", s.name, each, float64(table.Bytes())/float64(table.Len()))
		if each > s.mostBytesPerWatch || table.Bytes() < taken*4/5 || table.Bytes() > taken*5/4 {
			t.Errorf("%s: the heap grew by %d bytes for %d watches, and the table counts %d", s.name, taken, table.Len(), table.Bytes())
		}
		for w := range watchers {
			table.RemoveAll(&watchers[w])
		}
		if kept := liveHeap() - before; kept > 1<<20 {
			t.Errorf("%s: an empty table keeps %d bytes", s.name, kept)
		}
		runtime.KeepAlive([]any{&table, watchers, paths})
	}
}

func TestASetFilledInTheOrderOfAnotherHasNoLongRuns(t *testing.T) {
	var large, small idSet
	for i := range uint32(40_000) {
		large.add(i * idsPerWord)
	}
	for id := range large.all() {
		small.add(id)
		if small.table != nil && small.table.used == 4000 {
			break
		}
	}
	probes := 0
	for id := range small.all() {
		index := wordOf(id).index
		probes += (small.table.find(index) - small.table.home(index)) & (len(small.table.slots) - 1)
	}
	if probes > 2*small.table.used {
		t.Errorf("finding %d words takes %d extra probes", small.table.used, probes)
	}
}

// BenchmarkTable sets every watch twice. It fires them the first time, and closes their connections the second.
func BenchmarkTable(b *testing.B) {
	for _, s := range shapes {
		b.Run(s.name, func(b *testing.B) {
			var table Table[int]
			watchers, paths := newWatchers(s.watchers), newPaths(s.paths)
			for b.Loop() {
				s.fill(&table, watchers, paths)
				for _, path := range paths {
					table.Fire(jute.NodeDataChanged, path, func(int) {})
				}
				s.fill(&table, watchers, paths)
				for w := range watchers {
					table.RemoveAll(&watchers[w])
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(2*b.N*s.watchers*s.each), "ns/watch")
		})
	}
}
