package reactor

import (
	"runtime"
	"testing"
	"time"

	"rookery/internal/zktest"
)

// Each task is posted as the loop goes to sleep after the last, with no socket to wake it in case it misses one.
func TestALoopMissesNoPostWhicheverWayItWaits(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, processors := range []int{3, 8} { // Too few to wait without yielding, and enough.
		runtime.GOMAXPROCS(processors)
		f := start(t, Options{}, echoBlocks)
		loop, ran := f.loops[0], make(chan struct{})
		for i := range 10_000 {
			task := func() { ran <- struct{}{} }
			if i%2 == 0 {
				loop.Post(task)
			} else {
				loop.Post(func() { loop.Post(task) })
			}
			select {
			case <-ran:
			case <-time.After(zktest.Patience):
				t.Fatalf("with %d processors, task %d never ran", processors, i)
			}
		}
	}
}
