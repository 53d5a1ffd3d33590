package pipeline

import (
	"errors"
	"log/slog"
	"runtime/metrics"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"rookery/internal/config"
	"rookery/pipeline/shared"
)

// memoryBudget is rookery.maxMemoryBytes, or else the least of the machine's memory and the limits of the cgroups around this process.
func memoryBudget(c *config.Config, logger *slog.Logger) int64 {
	if c.Limits.MaxMemoryBytes > 0 {
		return int64(c.Limits.MaxMemoryBytes)
	}
	available, _ := memlimit.FromSystem() // It fails only on other systems than Linux.
	switch limit, err := memlimit.FromCgroup(); {
	case err == nil:
		available = min(limit, available)
	case !errors.Is(err, memlimit.ErrNoLimit) && !errors.Is(err, memlimit.ErrNoCgroup):
		logger.Info("cannot read the cgroup's memory limit; if there is one, set rookery.maxMemoryBytes to it", "error", err)
	}
	return max(int64(available), 2*shared.BaseBytes)
}

// The heap is the process's, so these are too. heapLimit is zero while the server shares it with a host program.
var latestBudget, heapLimit atomic.Int64

// ClaimHeap says that the Pipeline opened last has this process to itself, and may judge by the size of the heap. It returns the
// memory limit for Go's collector. The rest of the budget is for the program's code and for the kernel, which a cgroup counts too.
func ClaimHeap() (limit int64) {
	total := latestBudget.Load()
	heapLimit.Store(total - total/16 - shared.BaseBytes/2)
	return heapLimit.Load()
}

// measureHeap returns a shared.Budget's Heap.
func measureHeap(budget int64) func() (live, limit int64) {
	latestBudget.Store(budget)
	return func() (live, limit int64) {
		limit = heapLimit.Load()
		if limit == 0 {
			return 0, 0
		}
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64()), limit
	}
}
