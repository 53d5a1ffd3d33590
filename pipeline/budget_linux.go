package pipeline

import (
	"errors"
	"log/slog"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"rookery/internal/admin"
)

// memoryBudget shares out the memory that the server may take.
type memoryBudget struct {
	total int64
}

func (b *memoryBudget) open(p *Pipeline) {
	b.total = int64(p.config.Limits.MaxMemoryBytes)
	if b.total == 0 {
		b.total = availableMemory(p.logger)
	}
}

// availableMemory returns the least of the machine's memory and the limits of the cgroups around this process.
func availableMemory(logger *slog.Logger) int64 {
	machine, _ := memlimit.FromSystem() // It fails only on other systems than Linux.
	limit, err := memlimit.FromCgroup()
	if err == nil {
		return int64(min(limit, machine))
	}
	if !errors.Is(err, memlimit.ErrNoLimit) && !errors.Is(err, memlimit.ErrNoCgroup) {
		logger.Info("cannot read the cgroup's memory limit; if there is one, set rookery.maxMemoryBytes to it", "error", err)
	}
	return int64(machine)
}

// watchLimit is what the watches of all reactors together may take. Any goroutine may call it.
func (b *memoryBudget) watchLimit() int64 { return b.total / 8 }

func (b *memoryBudget) figures() []admin.Figure {
	return []admin.Figure{{Name: "rookery_memory_budget_bytes", Value: float64(b.total), Help: "The memory that the server may take."}}
}
