package zktest

import (
	"runtime/metrics"
	"testing"
)

// LimitAllocation fails the test if the process allocates more than limit bytes
// before it ends. No other test may be running, as is so in a fuzz target.
func LimitAllocation(t testing.TB, limit int) {
	allocated := func() int {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return int(sample[0].Value.Uint64())
	}
	before := allocated()
	t.Cleanup(func() {
		if spent := allocated() - before; spent > limit {
			t.Errorf("%d bytes were allocated, limit is %d", spent, limit)
		}
	})
}
