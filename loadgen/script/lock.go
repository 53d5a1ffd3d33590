package script

import (
	"bytes"
	"fmt"
	"strconv"
	"time"

	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/stats"
)

// Lock shares one worker's sessions among locks, which need a scratch directory
// each. A session queues with an ephemeral sequential znode, watches the one
// before it, and lets go as soon as it has the lock.
func Lock(tree *Tree, locks int) func(*engine.Worker) engine.Script {
	return func(w *engine.Worker) engine.Script {
		l := &locker{tree: tree, worker: w, locks: make([]lock, locks), contenders: make([]contender, len(w.Sessions))}
		for i := range l.locks {
			l.locks[i] = lock{path: appendDir(nil, tree.scratchDir, uint32(i)), lastGranted: -1}
		}
		return l
	}
}

type locker struct {
	tree       *Tree
	worker     *engine.Worker
	locks      []lock
	contenders []contender
}

type lock struct {
	path        []byte // Encoded.
	lastGranted sequence
}

// sequence is a sequence number. It wraps, as the server's does.
type sequence int32

func (t sequence) before(other sequence) bool { return t-other < 0 }

type contender struct {
	prefix  []byte // "/SESSION-", which starts the names of its znodes.
	watched []byte // The encoded path whose deletion it waits for, or empty.
	// waiting lasts from start until the grant, through any lost connections. The session is Busy until it has let go.
	start   time.Duration
	waiting bool
	// mayHaveLostZnode says that a create or delete went unanswered, so it may own a znode that it does not know of.
	mayHaveLostZnode bool
}

func (l *locker) of(s *engine.Session) (*lock, *contender) {
	return &l.locks[s.Slot%len(l.locks)], &l.contenders[s.Slot]
}

func (l *locker) begin(s *engine.Session, op jute.Op) []byte {
	return l.worker.Begin(s, engine.Request{Start: l.worker.Now, Op: op, Kind: stats.Lock})
}

func (l *locker) Connected(s *engine.Session) {
	_, c := l.of(s)
	c.prefix = fmt.Appendf(nil, "/%016x-", uint64(s.ID))
	if s.Busy {
		c.mayHaveLostZnode = true
		l.list(s)
	}
}

func (l *locker) Unfinished(s *engine.Session) (stats.Kind, time.Duration, bool) {
	_, c := l.of(s)
	return stats.Lock, c.start, c.waiting
}

func (l *locker) Next(s *engine.Session, start time.Duration) {
	_, c := l.of(s)
	c.start, c.waiting = start, true
	l.queue(s)
}

func (l *locker) Skip() stats.Kind { return stats.Lock }

// queue creates a znode for s if it is waiting for the lock. If it may have one already, it lists the queue first.
func (l *locker) queue(s *engine.Session) {
	lock, c := l.of(s)
	s.Busy = c.waiting
	if !s.Busy {
		return
	}
	if c.mayHaveLostZnode {
		l.list(s)
		return
	}
	b := appendChild(l.begin(s, jute.OpCreate), lock.path, c.prefix)
	l.worker.End(l.tree.appendCreateEnd(jute.AppendString(b, ""), jute.EphemeralSequential))
}

func (l *locker) list(s *engine.Session) {
	lock, c := l.of(s)
	c.watched = c.watched[:0]
	l.worker.End(jute.AppendBool(append(l.begin(s, jute.OpGetChildren), lock.path...), false))
}

func (l *locker) Reply(s *engine.Session, r *engine.Request, header jute.ReplyHeader, body []byte) error {
	lock, c := l.of(s)
	switch {
	case r.Op == jute.OpGetData && header.Code == jute.NoNode:
		l.list(s)
	case header.Code != jute.OK:
		l.worker.Failed(s, stats.Lock, header.Code.String())
		c.waiting, s.Busy, c.mayHaveLostZnode = false, false, true
	case r.Op == jute.OpCreate:
		l.list(s)
	case r.Op == jute.OpDelete:
		l.queue(s)
	case r.Op == jute.OpGetChildren:
		if err := l.takeOrWait(s, body); err != nil {
			return fmt.Errorf("lock %q: %w", lock.path[4:], err)
		}
	}
	return nil
}

// queuedZnode is a znode in a lock's queue.
type queuedZnode struct {
	name     []byte
	sequence sequence
}

// eachQueuedZnode visits the children in a getChildren reply.
func eachQueuedZnode(body []byte, visit func(queuedZnode)) error {
	d := jute.NewDecoder(body)
	for range d.Count() {
		name := d.Buffer()
		_, digits, _ := bytes.Cut(name, []byte("-"))
		number, err := strconv.ParseInt(string(digits), 10, 32)
		if err != nil {
			return fmt.Errorf("the child %.200q has no sequence number", name)
		}
		visit(queuedZnode{name, sequence(number)})
	}
	return d.Err()
}

func (l *locker) takeOrWait(s *engine.Session, body []byte) error {
	lock, c := l.of(s)
	var own, ahead queuedZnode
	err := eachQueuedZnode(body, func(p queuedZnode) {
		if !bytes.HasPrefix(p.name, c.prefix[1:]) {
			return
		}
		c.mayHaveLostZnode = c.mayHaveLostZnode || own.name != nil // A create that was lost has landed late.
		if own.name == nil || p.sequence.before(own.sequence) {
			own = p
		}
	})
	if err != nil {
		return err
	}
	if own.name == nil {
		if !c.mayHaveLostZnode {
			return fmt.Errorf("the list lacks the znode that session %v has just created", s.ID)
		}
		c.mayHaveLostZnode = false
		l.queue(s)
		return nil
	}
	_ = eachQueuedZnode(body, func(p queuedZnode) { // The same bytes have passed above.
		if p.sequence.before(own.sequence) && (ahead.name == nil || ahead.sequence.before(p.sequence)) {
			ahead = p
		}
	})
	if ahead.name != nil {
		c.watched = appendNamed(c.watched[:0], lock.path, ahead.name)
		l.worker.End(jute.AppendBool(append(l.begin(s, jute.OpGetData), c.watched...), true))
		return nil
	}
	// After a lost connection a session may find again a lock that it has already released.
	if lock.lastGranted.before(own.sequence) {
		lock.lastGranted = own.sequence
		if c.waiting {
			l.worker.Done(s, stats.Lock, c.start)
		}
		c.waiting = false
	} else if !c.mayHaveLostZnode {
		return fmt.Errorf("number %d got the lock after number %d, which had overtaken it", own.sequence, lock.lastGranted)
	}
	l.worker.End(jute.AppendInt32(appendNamed(l.begin(s, jute.OpDelete), lock.path, own.name), int32(jute.AnyVersion)))
	return nil
}

func appendNamed(b, parent, name []byte) []byte {
	return jute.EndFrame(append(appendChild(b, parent, "/"), name...), len(b))
}

func (l *locker) Event(s *engine.Session, event jute.EventType, path []byte) error {
	_, c := l.of(s)
	if len(c.watched) == 0 || event != jute.NodeDeleted || !bytes.Equal(path, c.watched[4:]) {
		return unwatchedError(event, path)
	}
	l.list(s)
	return nil
}
