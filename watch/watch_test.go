package watch

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"rookery/jute"
)

type modelWatch struct {
	watcher int
	path    string
	kind    Kind
}

// matches is the table of what fires what, written out plainly.
func (w modelWatch) matches(event jute.EventType, path string) bool {
	children := event == jute.NodeChildrenChanged
	switch w.kind {
	case Data:
		return w.path == path && !children
	case Absent:
		return w.path == path && event == jute.NodeCreated
	case Child:
		return w.path == path && (children || event == jute.NodeDeleted)
	case Persistent:
		return w.path == path
	}
	return !children && (w.path == path || w.path == "/" || strings.HasPrefix(path, w.path+"/"))
}

func TestTableAgreesWithAPlainSet(t *testing.T) {
	const seed = 1
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	paths := []string{"/", "/a", "/a/b", "/a/b/c", "/ab", "/b"}
	var table Table[int]
	var watchers [5]Watcher[int]
	for i := range watchers {
		watchers[i].Owner = i
	}
	model := map[modelWatch]bool{}
	removeWhere := func(gone func(modelWatch) bool) (found bool) {
		for w := range model {
			if gone(w) {
				delete(model, w)
				found = true
			}
		}
		return found
	}
	for step := range 50_000 {
		who, path := random.IntN(len(watchers)), paths[random.IntN(len(paths))]
		switch choice := random.IntN(20); {
		case choice < 10:
			kind := Kind(1) << random.IntN(kinds)
			table.Add(&watchers[who], []byte(path), kind)
			model[modelWatch{who, path, kind}] = true
		case choice < 14:
			among := Kind(random.IntN(1 << kinds))
			want := removeWhere(func(w modelWatch) bool { return w.watcher == who && w.path == path && w.kind&among != 0 })
			if has, removed := table.Has(&watchers[who], []byte(path), among), table.Remove(&watchers[who], []byte(path), among); has != want || removed != want {
				t.Fatalf("step %d: Has %v, Remove %v, want %v", step, has, removed, want)
			}
		case choice < 15:
			table.RemoveAll(&watchers[who])
			removeWhere(func(w modelWatch) bool { return w.watcher == who })
			if watchers[who].Bytes() != 0 {
				t.Fatalf("step %d: an empty watcher counts %d bytes", step, watchers[who].Bytes())
			}
		default:
			event := jute.EventType(1 + random.IntN(4))
			var got, want []int
			concerned := table.Concerns([]byte(path))
			table.Fire(event, []byte(path), func(owner int) { got = append(got, owner) })
			if len(got) > 0 && !concerned {
				t.Fatalf("step %d: event %d on %s was said to concern no one", step, event, path)
			}
			removeWhere(func(w modelWatch) bool {
				if w.matches(event, path) {
					want = append(want, w.watcher)
				}
				return w.matches(event, path) && w.kind&oneShot != 0
			})
			slices.Sort(got)
			slices.Sort(want)
			want = slices.Compact(want)
			if !slices.Equal(got, want) {
				t.Fatalf("step %d: event %d on %s told %v, want %v", step, event, path, got, want)
			}
		}
		if table.Len() != len(model) {
			t.Fatalf("step %d: %d watches, want %d", step, table.Len(), len(model))
		}
	}
}

func TestAWatchSetAndFiredAMillionTimesLeavesNothing(t *testing.T) {
	var table Table[int]
	var watcher Watcher[int]
	path, fired := []byte("/p"), 0
	for range 1_000_000 {
		table.Add(&watcher, path, Data)
		table.Fire(jute.NodeDataChanged, path, func(int) { fired++ })
	}
	if fired != 1_000_000 || table.Len() != 0 || len(table.paths) != 0 || table.Bytes() != 0 || watcher.Bytes() != 0 {
		t.Errorf("fired %d; left %d watches on %d paths, %d bytes", fired, table.Len(), len(table.paths), watcher.Bytes())
	}
}
