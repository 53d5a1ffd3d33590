package mpsc

import (
	"sync/atomic"
	"testing"
)

// Each side rings only once it has been rung, so one lost ring stops both.
func TestBellLosesNoRing(t *testing.T) {
	const rallies = 20_000
	var bells [2]Bell
	var strokes atomic.Int64
	play := func(side int64) {
		for turn := side; turn < rallies; turn += 2 {
			for strokes.Load() != turn {
				bells[side].Wait()
			}
			strokes.Add(1)
			bells[1-side].Ring()
		}
	}
	go play(0)
	play(1)
	if strokes.Load() != rallies {
		t.Errorf("%d strokes, want %d", strokes.Load(), rallies)
	}
}
