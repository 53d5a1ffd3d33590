package watch

import (
	"slices"
	"testing"
)

func TestAllHasAFixedOrderAndSurvivesRemovals(t *testing.T) {
	var table Table[int]
	var watcher Watcher[int]
	for _, path := range []string{"/a", "/b", "/c", "/d", "/e", "/f", "/g"} {
		table.Add(&watcher, []byte(path), Data)
	}
	remove := func(paths ...string) {
		for _, path := range paths {
			table.Remove(&watcher, []byte(path), Data)
		}
	}
	list := func(during func(path string)) (paths []string) {
		for entry := range table.All() {
			paths = append(paths, entry.Path)
			during(entry.Path)
		}
		return paths
	}

	remove("/a", "/g")
	got := list(func(path string) {
		if path == "/e" {
			remove("/e", "/d")
			table.Add(&watcher, []byte("/h"), Data)
		}
	})
	if want := []string{"/f", "/e", "/c", "/b"}; !slices.Equal(got, want) {
		t.Errorf("while the table changes: got %v; want %v", got, want)
	}
	if got, want := list(func(string) {}), []string{"/h", "/f", "/c", "/b"}; !slices.Equal(got, want) {
		t.Errorf("afterwards: got %v; want %v", got, want)
	}
}
