package script

import (
	"sync"
	"time"

	"rookery/jute"
	"rookery/loadgen/operation"
)

// changeLogs remembers when the latest writes to each watched target were sent, since a notification
// does not say which write caused it. Writers and watchers may be on different threads.
type changeLogs struct {
	kept bool
	// A key's log has its sets. A parent has one log of its children coming and going, and one with their sets as well.
	values, children, below targetLogs
}

// targetLogs has a log for each of the first targets, which are those that sessions watch.
type targetLogs struct{ logs []changeLog }

// changeLog is a ring. Change n, counted from 1, is at changes[(n-1)%capacity].
type changeLog struct {
	mu       sync.Mutex
	changes  []change
	capacity uint32
	count    uint32
	// The first doubted changes are no longer matched with notifications: one of them
	// may or may not have happened, and would put every later match out by one.
	doubted uint32
}

type change struct {
	sentAt time.Duration
	zxid   jute.Zxid // 0 until it is acknowledged, and refusedChange if it is not.
}

const refusedChange = jute.Zxid(-1)

// loggedChange is a write's numbers in its logs: that of its key or its parent's children, and that of all below its parent.
type loggedChange [2]uint32

func (t *Tree) targets(kind operation.WatchKind) int {
	if kind.OnParents() {
		return t.parents()
	}
	return t.Znodes
}

func (t *Tree) logsOf(kind operation.WatchKind) *targetLogs {
	switch kind {
	case operation.ChildrenWatch:
		return &t.changes.children
	case operation.RecursiveWatch:
		return &t.changes.below
	}
	return &t.changes.values
}

// logChanges makes logs for that many watches. Together they hold about 4 million changes at most, or 4 each.
// A notification that is later than its whole log is timed from the oldest change there.
func (t *Tree) logChanges(kind operation.WatchKind, watches int) {
	all, count := t.logsOf(kind), min(watches, t.targets(kind))
	if count <= len(all.logs) {
		return
	}
	t.changes.kept, all.logs = true, make([]changeLog, count)
	for i := range all.logs {
		all.logs[i].capacity = uint32(min(max(1<<22/count, 4), 1<<14))
	}
}

func (all *targetLogs) of(target uint32) *changeLog {
	if int(target) < len(all.logs) {
		return &all.logs[target]
	}
	return nil
}

// eachLog visits the logs that w belongs in, each under its lock.
func (t *Tree) eachLog(w *write, visit func(log *changeLog, which int)) {
	parent := t.parentOf(w.key)
	logs := [...]*changeLog{t.changes.children.of(parent), t.changes.below.of(parent)}
	if w.verb.Sets() {
		logs[0] = t.changes.values.of(w.key)
	}
	for which, log := range logs {
		if log != nil && w.verb != operation.Check {
			log.mu.Lock()
			visit(log, which)
			log.mu.Unlock()
		}
	}
}

func (l *changeLog) at(n uint32) *change { return &l.changes[(n-1)%l.capacity] }

func (t *Tree) logChange(w *write, now time.Duration) (logged loggedChange) {
	t.eachLog(w, func(log *changeLog, which int) {
		if len(log.changes) < int(log.capacity) {
			log.changes = append(log.changes, change{})
		}
		log.count++
		*log.at(log.count), logged[which] = change{sentAt: now}, log.count
	})
	return logged
}

func (t *Tree) settleChange(w *write, happened bool, zxid jute.Zxid) {
	if !happened {
		zxid = refusedChange
	}
	t.eachLog(w, func(log *changeLog, which int) {
		if log.count-w.logged[which] < log.capacity {
			log.at(w.logged[which]).zxid = zxid
		}
	})
}

func (t *Tree) loseChange(w *write) {
	t.eachLog(w, func(log *changeLog, _ int) { log.doubted = log.count })
}

// cause finds the write behind a notification: the oldest after the first heard that the session cannot have seen,
// since a session hears of a change before any reply shows it. One that is known to have happened is preferred.
// There is none for a znode that the server has removed by itself.
func (l *changeLog) cause(heard uint32, seen jute.Zxid) (sentAt time.Duration, number uint32, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	acknowledged := false
	for n := l.count; n > max(heard, l.doubted, l.count-uint32(len(l.changes))); n-- {
		switch c := l.at(n); {
		case c.zxid == refusedChange:
		case c.zxid != 0 && c.zxid <= seen:
			return sentAt, number, number > 0
		case c.zxid != 0 || !acknowledged:
			sentAt, number, acknowledged = c.sentAt, n, c.zxid != 0
		}
	}
	return sentAt, number, number > 0
}
