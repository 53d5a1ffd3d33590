// Package yield lets long background work give way to requests.
//
// Go has no priorities, and the kernel lets a busy thread run for milliseconds
// before one that has just woken. A thread of low priority would not do: while
// it waited it would hold up the collector, and so everything else.
package yield

import (
	"runtime"
	"time"
)

// givenPerWorked leaves the work a quarter of a processor, however busy the server is.
const givenPerWorked = 3

// Pacer belongs to one piece of work. The zero value is ready.
type Pacer struct {
	resumed time.Time
	// allowance is how much more time may be given away.
	allowance time.Duration
}

// Yield runs whatever else is waiting for this processor. Call it every few tens of microseconds.
func (p *Pacer) Yield() {
	const mostSaved = 50 * time.Millisecond
	now := time.Now()
	if p.resumed.IsZero() {
		p.resumed, p.allowance = now, mostSaved
	}
	p.allowance, p.resumed = min(p.allowance+givenPerWorked*now.Sub(p.resumed), mostSaved), now
	if p.allowance > 0 {
		runtime.Gosched()
		Thread()
		p.resumed = time.Now()
		p.allowance -= p.resumed.Sub(now)
	}
}
