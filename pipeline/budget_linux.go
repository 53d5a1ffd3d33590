package pipeline

import (
	"errors"
	"log/slog"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/time/rate"

	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
)

const (
	// baseBytes is for the program itself and its buffers.
	baseBytes = 32 << 20
	// treeShares is how many times the znodes' share goes into the rest of the budget. A second share is for their copy: what changes
	// under a snapshot, or a leader's tree beside the old one. The third is for watches, sessions, queues and the collector.
	treeShares = 3
	// sessionBytes covers a session and its connection, here and in the kernel.
	sessionBytes = 6 << 10
	// budgetForFullQueues is the least budget that has room for the queues at their full size.
	budgetForFullQueues = 1 << 30
)

// memoryBudget shares out the memory that the server may take. Any goroutine may use it.
type memoryBudget struct {
	p *Pipeline
	// total is the whole budget, and treeShare the znodes' part of it.
	total, treeShare int64
	// refused is the growth of the last write that did not fit.
	refused  atomic.Int64
	warnings struct{ writes, sessions rate.Sometimes }
	liveHeap struct {
		sync.Mutex
		sample [1]metrics.Sample
	}
}

func (b *memoryBudget) open(p *Pipeline) {
	b.p, b.total = p, int64(p.config.Limits.MaxMemoryBytes)
	if b.total == 0 {
		b.total = max(availableMemory(p.logger), 2*baseBytes)
	}
	b.treeShare = (b.total - baseBytes) / treeShares
	b.warnings.writes.Interval, b.warnings.sessions.Interval = 10*time.Second, 10*time.Second
	latestBudget.Store(b.total)
	p.logger.Info("set the memory budget", "bytes", b.total, "for_znodes", b.treeShare)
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

// sessionShare is kept for sessions, so that an operator can connect to a server that znodes have filled.
func (b *memoryBudget) sessionShare() int64 { return b.total / 16 }

// queueLimit shrinks the bound of a queue in proportion to a small budget.
func (b *memoryBudget) queueLimit(bytes int) int {
	return int(float64(bytes) * min(1, float64(b.total)/budgetForFullQueues))
}

// roomBeside bounds m.Needed. It charges the znodes for the sessions and the idle space that have outgrown
// their own allowance. Those are never copied, so they take from the znodes' share and the copy's by halves.
func (b *memoryBudget) roomBeside(m tree.Memory, sessions int) int64 {
	excess := max(0, int64(sessions)*sessionBytes-b.sessionShare()) + max(0, m.Idle-b.treeShare/8)
	return b.treeShare - excess/2
}

// treeUse takes the tree's read lock.
func (b *memoryBudget) treeUse() (m tree.Memory, sessions int) {
	b.p.lock.RLock()
	defer b.p.lock.RUnlock()
	return b.p.tree.Memory(), b.p.tree.NumSessions() + b.p.locals.count()
}

func (b *memoryBudget) figures() []figures.Figure {
	m, sessions := b.treeUse()
	left, full := b.roomBeside(m, sessions)-m.Needed, 0.0
	// A learner refuses no write, and goes by the size of a small one.
	if left < max(b.refused.Load(), 1<<10) || b.crowded(m) {
		full = 1
	}
	b.p.lock.RLock()
	highest := b.p.tree.HighestCount()
	b.p.lock.RUnlock()
	return []figures.Figure{
		{Name: "rookery_memory_budget_bytes", Value: float64(b.total), Help: "The memory that the server may take."},
		{Name: "rookery_memory_used_bytes", Value: float64(b.total - treeShares*left), Help: "The part of the budget that is spoken for. Writes that would take it past the budget are refused."},
		{Name: "rookery_memory_full", Value: full, Help: "1 while there is no room for writes that grow the tree."},
		{Name: "rookery_tree_memory_bytes", Value: float64(m.Needed), Help: "The memory that the znodes and their ACLs need."},
		{Name: "rookery_highest_sequence_number", Value: float64(highest), Help: "The most sequence numbers that one parent has used. They turn negative after 2147483647."},
	}
}
