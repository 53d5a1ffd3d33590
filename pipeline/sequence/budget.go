package sequence

import (
	"fmt"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// measureRoom comes before each batch.
func (s *Stage) measureRoom() {
	const betweenLooksAtHeap = 10 * time.Millisecond
	v, budget := &s.validator, &s.state.Budget
	m := v.tree.Memory()
	v.room = budget.RoomForTree(m, s.sessions.Len()+s.state.Local.Len())
	if s.now-s.lastLookAtHeap >= betweenLooksAtHeap {
		v.heapIsFull, s.lastLookAtHeap = budget.HeapIsFull(m), s.now
	}
}

// relieveHeap is needed since only a collection shows that the heap has emptied, and refused writes cause none.
func (s *Stage) relieveHeap() { s.out.HeapIsFull = s.validator.heapIsFull }

func (v *validator) checkGrowth(path []byte, growth tree.Size) jute.Code {
	reason := v.whyNoRoom(v.pending.Size(), growth)
	if reason == "" {
		return jute.OK
	}
	if v.warnings.noRoom.Allow(v.now) {
		size := v.pending.Size()
		v.state.Logger.Error("refusing writes: "+reason, "path", fmt.Sprintf("%.256s", path), "session", v.header.Session,
			"znodes", size.Nodes, "znode_bytes", size.Bytes, "room_for_znodes", v.room, "budget", v.state.Budget.Total)
	}
	return jute.SystemError
}

// whyNoRoom objects to an op that takes a tree of that size past its room, unless earlier ops of its multi have freed as much.
func (v *validator) whyNoRoom(size, growth tree.Size) string {
	switch needed := size.Bytes + growth.Bytes; {
	case growth.Nodes > 0 && size.Nodes >= tree.MaxNodes:
		return "the tree has the most znodes that it can hold; delete some"
	case growth.Bytes > 0 && needed > max(v.room, v.sizeBefore.Bytes):
		v.state.Budget.Refused.Store(needed - v.sizeBefore.Bytes)
		return "the memory budget is used up; delete znodes, or give every member more memory or a higher rookery.maxMemoryBytes"
	case v.heapIsFull:
		return "snapshots under way and queued writes have used up the memory budget for the moment; more memory would prevent it"
	}
	return ""
}

// checkRewrite is checkGrowth for a setData. Even one that changes no size adds to the queues, that of a stalled snapshot among them.
func (v *validator) checkRewrite(op *txn.Op, node *tree.Entry) jute.Code {
	if len(op.Data) < node.DataSize() || len(op.Data) == node.DataSize() && !v.heapIsFull {
		return jute.OK
	}
	return v.checkGrowth(op.Path, v.pending.SetDataGrowth(op, node))
}

// checkQuota counts the writes in flight, which Java does not. A hard limit replaces the soft one, which only warns.
func (v *validator) checkQuota(path []byte, change tree.Usage) jute.Code {
	q, ok := v.pending.Quota(path)
	if !ok {
		return jute.OK
	}
	passes := func(limit tree.Usage) bool {
		return (change.Count != 0 && limit.Count >= 0 && q.Used.Count+change.Count > limit.Count) ||
			(change.Bytes != 0 && limit.Bytes >= 0 && q.Used.Bytes+change.Bytes > limit.Bytes)
	}
	refused := passes(q.Hard)
	if (refused || passes(q.Soft)) && v.warnings.quota.Allow(v.now) {
		v.state.Logger.Warn("a write passes its quota", "quota", string(q.Path), "refused", refused,
			"count", q.Used.Count+change.Count, "bytes", q.Used.Bytes+change.Bytes)
	}
	if refused {
		return jute.QuotaExceeded
	}
	return jute.OK
}
