package tree

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestOrderedMapAgreesWithAGoMap(t *testing.T) {
	const seed = 1
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for _, keys := range []int{maxSearchedSlots, maxSearchedSlots + 1, 40} {
		var got orderedMap[int, int]
		want := map[int]int{}
		for step := range 6000 {
			// It fills and empties by turns.
			if key, emptying := random.IntN(keys), step/500%2 == 1; emptying || random.IntN(3) == 0 {
				got.delete(key)
				delete(want, key)
			} else {
				got.set(key, step)
				want[key] = step
			}
			key := random.IntN(keys)
			if !maps.Equal(maps.Collect(got.all()), want) || got.len() != len(want) || got.get(key) != want[key] {
				t.Fatalf("step %d with %d keys: it holds %d entries, %v; want %v", step, keys, got.len(), maps.Collect(got.all()), want)
			}
		}
	}
}

func TestOrderedMapYieldsEachLastingEntryOnceWhileOthersChange(t *testing.T) {
	const keys = 100
	var m orderedMap[int, struct{}]
	for key := range keys {
		m.set(key, struct{}{})
	}
	yielded, added := map[int]int{}, keys
	for key := range m.all() {
		yielded[key]++
		if key < keys {
			m.delete((keys - 1 - key) | 1) // Only odd keys go.
			m.set(added, struct{}{})
			added++
		}
	}
	for key := 0; key < keys; key += 2 {
		if yielded[key] != 1 {
			t.Errorf("key %d was yielded %d times", key, yielded[key])
		}
	}
}
