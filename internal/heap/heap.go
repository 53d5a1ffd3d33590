// Package heap steers Go's collector, in a process that one server has to itself.
package heap

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Tend keeps the collector within a limit, and gives the system back what a burst left behind, once the burst is over.
//
// Go keeps up to twice the live heap. A lower GOGC would hold that down too, but
// would run the collector most often just when a reconnect storm needs the processor.
func Tend(ctx context.Context, limit int64) {
	const calmBytesPerSecond, leastWorthReturning = 256 << 10, 4 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var atLastTick, atLastReturn uint64
	limitHeap(limit, 0)
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		limitHeap(limit, int64(live))
		isCalm := allocated-atLastTick < max(calmBytesPerSecond, live/128) // Many sessions are never quite still.
		if isCalm && allocated-atLastReturn > max(leastWorthReturning, live/8) {
			runtime.GC() // It takes two collections to free pooled buffers.
			debug.FreeOSMemory()
			atLastReturn = allocated
		}
		atLastTick = allocated
	}
}

// limitHeap sets Go's memory limit. If the live heap is already over the budget, it sets
// a higher one, since the collector would otherwise run without pause and free nothing.
func limitHeap(limit, live int64) {
	if live > limit {
		limit = live + live/8
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit)
	}
}
