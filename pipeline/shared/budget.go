package shared

import (
	"sync/atomic"

	"rookery/internal/model/tree"
)

const (
	// BaseBytes is for the program itself and its buffers.
	BaseBytes = 32 << 20
	// treeShares is how many times the znodes' share goes into the rest of the budget. A second share is for a tree that arrives beside
	// this one, from a leader or a backup, or for the queue of a View whose reader has stalled. A snapshot to disk needs almost
	// none of it. The third is for watches, sessions, queues and the collector.
	treeShares = 3
	// sessionBytes covers a session and its connection, here and in the kernel.
	sessionBytes = 6 << 10
	// budgetForFullQueues is the least budget that has room for the queues at their full size.
	budgetForFullQueues = 1 << 30
)

// Budget shares out the memory that the server may take. What would pass it is
// refused before it becomes a txn, so applying, replay and sync never look at it.
type Budget struct {
	Total int64
	// Heap returns the live heap and its limit. It is nil, or the limit is zero, while the server shares its process with a host program.
	Heap func() (live, limit int64)
	// Refused is the growth of the last write that did not fit. The sequence stage writes it.
	Refused atomic.Int64
}

// TreeShare is the znodes' part.
func (b *Budget) TreeShare() int64 { return (b.Total - BaseBytes) / treeShares }

// WatchLimit is what the watches of all frontends together may take.
func (b *Budget) WatchLimit() int64 { return b.Total / 8 }

// sessionShare is kept for sessions, so that an operator can connect to a server that znodes have filled.
func (b *Budget) sessionShare() int64 { return b.Total / 16 }

// QueueLimit shrinks the bound of a queue in proportion to a small budget.
func (b *Budget) QueueLimit(bytes int) int {
	return int(float64(bytes) * min(1, float64(b.Total)/budgetForFullQueues))
}

// RoomForTree bounds m.Needed. It charges the znodes for the sessions and the idle space that have outgrown
// their own allowance. Those are never copied, so they take from the znodes' share and the copy's by halves.
func (b *Budget) RoomForTree(m tree.Memory, sessions int) int64 {
	excess := max(0, int64(sessions)*sessionBytes-b.sessionShare()) + max(0, m.Idle-b.TreeShare()/8)
	return b.TreeShare() - excess/2
}

// HoldsSessions reports whether that many sessions fit. Znodes are refused
// before sessions are, even where sessions have borrowed from them.
func (b *Budget) HoldsSessions(m tree.Memory, sessions int) bool {
	return int64(sessions)*sessionBytes <= b.sessionShare() || m.Needed <= b.RoomForTree(m, sessions)+b.TreeShare()/16
}

// HeapIsFull reports whether the heap is nearly full of what is not the tree. The shares cannot rule that out: several
// Views can have stalled at once, each with its queue, while a slow learner's queue is at its longest.
func (b *Budget) HeapIsFull(m tree.Memory) bool {
	if b.Heap == nil {
		return false
	}
	live, limit := b.Heap()
	return limit > 0 && live > limit-limit/8 && live-m.Needed-m.Idle > b.TreeShare()
}

// Use returns the part of the budget that is spoken for, and whether writes that grow the tree are refused.
func (b *Budget) Use(m tree.Memory, sessions int) (used int64, full bool) {
	// A learner refuses no write, and goes by the size of a small one.
	const smallWrite = 1 << 10
	left := b.RoomForTree(m, sessions) - m.Needed
	return b.Total - treeShares*left, left < max(b.Refused.Load(), smallWrite) || b.HeapIsFull(m)
}

// TreeUse returns the tree's memory and the number of sessions. It takes the tree's read lock.
func (s *State) TreeUse() (m tree.Memory, sessions int) {
	contents := s.Tree.Read()
	defer s.Tree.EndRead()
	return contents.Memory(), contents.NumSessions() + s.Local.Len()
}
