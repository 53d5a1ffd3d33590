package yield

import (
	"runtime"
	"time"
)

// breathInterval is half of the time after which the runtime steps in.
const breathInterval = 5 * time.Millisecond

// Breather is for a goroutine that waits only in system calls. The runtime takes
// one that it has not scheduled for 10 ms for a hog: it interrupts it, and its
// monitor then wakes thousands of times a second. The zero value is ready.
type Breather struct {
	last time.Time
}

// Breathe passes through Go's scheduler, unless it did a moment ago.
func (b *Breather) Breathe() {
	if time.Since(b.last) > breathInterval {
		runtime.Gosched()
		b.last = time.Now()
	}
}
