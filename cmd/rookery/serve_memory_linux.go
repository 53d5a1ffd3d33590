package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// returnMemory gives the system back what a burst left behind, once the burst is over.
//
// Go keeps up to twice the live heap. A lower GOGC would hold that down too, but
// would run the collector most often just when a reconnect storm needs the processor.
func returnMemory(ctx context.Context) {
	const calmBytesPerSecond, leastWorthReturning = 256 << 10, 4 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var atLastTick, atLastReturn uint64
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		if allocated-atLastTick < calmBytesPerSecond && allocated-atLastReturn > max(leastWorthReturning, live/4) {
			runtime.GC() // Pooled buffers outlive one collection.
			debug.FreeOSMemory()
			atLastReturn = allocated
		}
		atLastTick = allocated
	}
}
