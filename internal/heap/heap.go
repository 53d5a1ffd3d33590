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
func Tend(ctx context.Context, limit int64) {
	const calmBytesPerSecond, leastWorthReturning = 256 << 10, 4 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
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
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(garbagePercent(live, samples[2].Value.Uint64(), allocated-atLastTick))
		}
		isCalm := allocated-atLastTick < max(calmBytesPerSecond, live/128) // Many sessions are never quite still.
		if isCalm && allocated-atLastReturn > max(leastWorthReturning, live/8) {
			runtime.GC() // It takes two collections to free pooled buffers.
			debug.FreeOSMemory()
			atLastReturn = allocated
		}
		atLastTick = allocated
	}
}

// garbagePercent returns how much garbage may gather, as a share of the live heap. Go's default is 100, at which steady
// writes would slowly double the memory of a large tree. A collection costs only what it must scan, and the tree has
// almost no pointers. Connections have many, and a storm allocates fast, so those keep the default.
func garbagePercent(live, scannable, allocatedPerSecond uint64) int {
	const least, shareOfLive = 16 << 20, 16
	garbage := max(least, scannable+live/shareOfLive, allocatedPerSecond)
	return int(min(100, 100*garbage/max(live, 1)))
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
