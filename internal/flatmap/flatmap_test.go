package flatmap

import (
	"math/rand/v2"
	"testing"
)

func TestAMapAgreesWithGosAsItGrowsAndShrinks(t *testing.T) {
	const keys = 2000
	random, want := rand.New(rand.NewPCG(1, 2)), map[int]int{}
	var m Map[int, int]
	for _, percentSets := range []int{90, 50, 2, 100, 0} {
		for step := range 20 * keys {
			if key := random.IntN(keys); random.IntN(100) < percentSets {
				m.Set(key, step+1)
				want[key] = step + 1
			} else {
				m.Delete(key)
				delete(want, key)
			}
			if key := random.IntN(keys); m.Get(key) != want[key] || m.Len() != len(want) {
				t.Fatalf("key %d has %d among %d entries, want %d among %d", key, m.Get(key), m.Len(), want[key], len(want))
			}
		}
	}
	if len(m.slots) != leastSlots {
		t.Errorf("%d slots are left for %d entries", len(m.slots), m.Len())
	}
}
