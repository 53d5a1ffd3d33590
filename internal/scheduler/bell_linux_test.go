package scheduler

import (
	"runtime"
	"sync/atomic"
	"testing"
)

// Each side rings only once it has been rung, so one lost ring stops both.
func TestBellLosesNoRing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, processors := range []int{2, 4} { // Too few to wait in the kernel, and enough.
		runtime.GOMAXPROCS(processors)
		rally(t)
	}
}

func rally(t *testing.T) {
	const rallies = 20_000
	bells := [2]*Bell{NewBell(), NewBell()}
	var strokes atomic.Int64
	play := func(side int64) {
		for turn := side; turn < rallies; turn += 2 {
			for strokes.Load() != turn {
				bells[side].Wait(Never)
			}
			strokes.Add(1)
			bells[1-side].Raise()
		}
	}
	go play(0)
	play(1)
	if strokes.Load() != rallies {
		t.Errorf("%d strokes, want %d", strokes.Load(), rallies)
	}
}
