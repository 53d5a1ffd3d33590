package watch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// listWhileChanging lists a table in which the watchers with even numbers stay, and the others come and go.
func listWhileChanging(t *testing.T, seed uint64) (listed []Entry[int]) {
	const paths = 40
	random, watchers := rand.New(rand.NewPCG(seed, 0)), newWatchers(300)
	var table Table[int]
	stayed := map[Entry[int]]int{}
	for range 3000 {
		who, path := random.IntN(len(watchers)), fmt.Sprint("/", random.IntN(paths))
		table.Add(&watchers[who], []byte(path), Data)
		if who%2 == 0 {
			stayed[Entry[int]{who, path, Data}] = 0
		} else {
			table.Add(&watchers[who], []byte(fmt.Sprint("/own", who)), Child)
		}
	}
	for entry := range table.All() {
		if !table.Has(&watchers[entry.Owner], []byte(entry.Path), entry.Kind) {
			t.Fatalf("seed %d: %v is listed, and is not set", seed, entry)
		}
		listed = append(listed, entry)
		if entry.Owner%2 == 0 {
			stayed[entry]++
		}
		table.RemoveAll(&watchers[random.IntN(len(watchers))|1])
		table.Add(&watchers[random.IntN(len(watchers))|1], []byte(fmt.Sprint("/", random.IntN(2*paths))), Data)
	}
	for entry, times := range stayed {
		if times != 1 {
			t.Fatalf("seed %d: %v is listed %d times", seed, entry, times)
		}
	}
	return listed
}

func TestAllHasAFixedOrderAndSurvivesChanges(t *testing.T) {
	for seed := range uint64(5) {
		if first, second := listWhileChanging(t, seed), listWhileChanging(t, seed); !slices.Equal(first, second) {
			t.Errorf("seed %d: two runs differ", seed)
		}
	}
}
