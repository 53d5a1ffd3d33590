package pipeline

import (
	"cmp"
	"math"

	"rookery/internal/admin"
)

// memoryBudget shares out the memory that the server may take.
type memoryBudget struct {
	total int64
}

func (b *memoryBudget) open(p *Pipeline) {
	b.total = cmp.Or(int64(p.config.Limits.MaxMemoryBytes), math.MaxInt64)
}

// watchLimit is what the watches of all reactors together may take. Any goroutine may call it.
func (b *memoryBudget) watchLimit() int64 { return b.total / 4 }

func (b *memoryBudget) figures() []admin.Figure {
	return []admin.Figure{{Name: "rookery_memory_budget_bytes", Value: float64(b.total), Help: "The memory that the server may take."}}
}
