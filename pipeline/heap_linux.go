package pipeline

import (
	"runtime"
	"runtime/metrics"
	"sync/atomic"

	"rookery/internal/model/tree"
)

// The heap is the process's, so these are too. heapLimit is zero while the server shares it with a host program.
var latestBudget, heapLimit atomic.Int64

// ClaimHeap says that the Pipeline opened last has this process to itself, and may judge by the size of the heap. It returns the
// memory limit for Go's collector. The rest of the budget is for the program's code and for the kernel, which a cgroup counts too.
func ClaimHeap() (limit int64) {
	total := latestBudget.Load()
	heapLimit.Store(total - total/16 - baseBytes/2)
	return heapLimit.Load()
}

// crowded reports whether the heap is nearly full of what is not the tree. The shares cannot rule that out: several
// snapshots can be under way at once, each with its copy, while a slow learner's queue is at its longest.
func (b *memoryBudget) crowded(m tree.Memory) bool {
	limit := heapLimit.Load()
	if limit == 0 {
		return false
	}
	b.liveHeap.Lock()
	defer b.liveHeap.Unlock()
	b.liveHeap.sample[0].Name = "/gc/heap/live:bytes"
	metrics.Read(b.liveHeap.sample[:])
	live := int64(b.liveHeap.sample[0].Value.Uint64())
	return live > limit-limit/8 && live-m.Needed-m.Idle > b.treeShare
}

// measureRoom comes before each batch, under the tree's read lock.
func (s *sequencer) measureRoom() {
	const millisPerLookAtHeap = 10
	v, m := &s.validator, s.p.tree.Memory()
	v.room = s.p.budget.roomBeside(m, s.sessions.Len()+s.p.locals.count())
	if look := s.nowMillis / millisPerLookAtHeap; look != s.lastLookAtHeap {
		v.crowded, s.lastLookAtHeap = s.p.budget.crowded(m), look
	}
}

// collectIfCrowded is needed since only a collection shows that the heap has emptied, and refused writes cause none.
// Nor may there be enough txns to free what finished snapshots held.
func (s *sequencer) collectIfCrowded() {
	const sweptPerTick = 1 << 16
	if !s.validator.crowded {
		return
	}
	s.p.lock.Lock()
	s.p.tree.Sweep(sweptPerTick)
	s.p.lock.Unlock()
	go runtime.GC()
	m, _ := s.p.budget.treeUse()
	s.validator.crowded = s.p.budget.crowded(m)
}
