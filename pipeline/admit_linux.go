package pipeline

import (
	"errors"
	"fmt"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// What would pass the memory budget is refused before it becomes a change, so applying, replay and sync never look at the budget.

var errNoRoomForSession = errors.New("the memory budget has no room for another session")

func (v *validator) checkGrowth(path []byte, growth tree.Size) jute.Code {
	if reason := v.whyNoRoom(v.draft.Size(), growth); reason != "" {
		return v.refuseWrite(path, reason)
	}
	return jute.OK
}

// whyNoRoom objects to an op that takes a tree of that size past its room, unless earlier ops of its multi have freed as much.
func (v *validator) whyNoRoom(size, growth tree.Size) string {
	switch needed := size.Bytes + growth.Bytes; {
	case growth.Nodes > 0 && size.Nodes >= tree.MaxNodes:
		return "the tree has the most znodes that it can hold; delete some"
	case growth.Bytes > 0 && needed > max(v.room, v.before.Bytes):
		v.p.budget.refused.Store(needed - v.before.Bytes)
		return "the memory budget is used up; delete znodes, or give every member more memory or a higher rookery.maxMemoryBytes"
	case v.crowded:
		return "snapshots under way and queued writes have used up the memory budget for the moment; more memory would prevent it"
	}
	return ""
}

// checkRewrite is checkGrowth for a setData. Even one that changes no size adds to a snapshot's copy and to the queues.
func (v *validator) checkRewrite(op *txn.Op, node *tree.Entry) jute.Code {
	if len(op.Data) < node.DataSize() || len(op.Data) == node.DataSize() && !v.crowded {
		return jute.OK
	}
	return v.checkGrowth(op.Path, v.draft.SetDataGrowth(op, node))
}

func (v *validator) refuseWrite(path []byte, reason string) jute.Code {
	b := &v.p.budget
	b.warnings.writes.Do(func() {
		size := v.draft.Size()
		v.p.logger.Error("refusing writes: "+reason, "path", fmt.Sprintf("%.256s", path), "session", v.header.Session,
			"znodes", size.Nodes, "znode_bytes", size.Bytes, "room_for_znodes", v.room, "budget", b.total)
	})
	return jute.SystemError
}

// admitSession is asked before a new session begins, global or local, by the server that its client has come to. On an error
// the caller closes the connection with no reply, so that the client tries again. A txn could only say that the session has expired.
//
// The caller must not hold the tree's lock.
func (t *term) admitSession() error {
	b := &t.p.budget
	m, sessions := b.treeUse()
	t.mu.Lock()
	sessions = max(sessions, len(t.attached)) + 1 // Those in flight are attached, and not yet in the tree.
	t.mu.Unlock()
	// Znodes stop before sessions do, even where sessions have borrowed from them.
	if int64(sessions)*sessionBytes <= b.sessionShare() || m.Needed <= b.roomBeside(m, sessions)+b.treeShare/16 {
		return nil
	}
	b.warnings.sessions.Do(func() {
		t.p.logger.Error("refusing new sessions: the memory budget is used up; close sessions, delete znodes, or give every member more memory or a higher rookery.maxMemoryBytes",
			"sessions", sessions-1, "znode_bytes", m.Needed, "budget", b.total)
	})
	return errNoRoomForSession
}

func (l *localSessions) count() int {
	if !l.enabled() {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tracker.Len()
}
