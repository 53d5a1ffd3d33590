package pipeline

import (
	"sync"
	"time"

	"rookery/internal/model/session"
	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/jute"
)

// localSessions are known to this server alone. They cost no txn, cannot move, and own no ephemerals.
type localSessions struct {
	heard heard

	mu sync.Mutex
	// tracker is nil unless localSessionsEnabled is set.
	tracker *session.Tracker

	stopping chan struct{}
	expiring sync.WaitGroup
}

func (l *localSessions) start(p *Pipeline) {
	l.stopping = make(chan struct{})
	if e := p.config.Ensemble; e != nil && e.LocalSessions {
		l.tracker = p.newTracker()
		l.expiring.Go(func() { l.expire(p) })
	}
}

func (l *localSessions) stop() {
	close(l.stopping)
	l.expiring.Wait()
}

func (l *localSessions) enabled() bool { return l.tracker != nil }

func (l *localSessions) expire(p *Pipeline) {
	ticker := time.NewTicker(l.tracker.Slot())
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ticker.C:
		case <-l.stopping:
			return
		}
		now := time.Now()
		l.mu.Lock()
		for _, touch := range l.heard.take() {
			l.tracker.Touch(touch.Session, touch.TimeoutMillis)
		}
		expired := l.tracker.Advance(now.Sub(last))
		l.mu.Unlock()
		last = now
		p.counts.expired.Add(int64(len(expired)))
		if t := p.term.Load(); t != nil {
			for _, id := range expired {
				t.disconnect(id)
			}
		}
	}
}

// open starts or resumes a session, and reports whether it is local.
func (l *localSessions) open(id jute.SessionID, timeoutMillis int32, isNew bool) bool {
	if !l.enabled() {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if isNew {
		l.tracker.Add(id, timeoutMillis, session.Local)
	}
	return l.tracker.Touch(id, timeoutMillis)
}

func (l *localSessions) has(id jute.SessionID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tracker.Has(id)
}

// remove reports whether the session was still live.
func (l *localSessions) remove(id jute.SessionID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.tracker.Remove(id)
	return l.tracker.Has(id)
}

// interceptLocal handles those of a local session's writes that the leader need not see,
// and upgrades the session ahead of its first ephemeral.
func (c *client) interceptLocal(out []byte, r request) (_ []byte, handled bool, err error) {
	p := c.shard.p
	code := jute.OK
	switch {
	case r.Op == jute.OpCloseSession:
	case c.term.mode == figures.ReadOnly:
		code = jute.NotReadOnly
	case !createsEphemeral(r):
		return out, false, nil
	case p.config.Ensemble.UpgradeSessions:
		if !p.locals.remove(c.session) {
			return out, true, errSessionEnded
		}
		c.submit(monotonicNow())
		c.local.Store(false)
		c.submitSessionRequest(jute.OpCreateSession)
		return out, false, nil
	case r.Op == jute.OpMulti: // As in Java, the leader refuses that one entry.
		return out, false, nil
	default:
		code = jute.EphemeralOnLocalSession
	}
	if c.inFlight.Items > 0 {
		c.keepWaiting(forReplies)
		return out, true, nil
	}
	if r.Op == jute.OpCloseSession {
		p.locals.remove(c.session)
		err = errSessionEnded
	}
	return jute.EndFrame(beginReply(out, r.Xid, p.tree.Zxid(), code)), true, err
}

func createsEphemeral(r request) bool {
	var entries []writeRequest
	if r.Op == jute.OpMulti {
		entries, _ = decodeMulti(nil, r.body)
	} else if txn.IsCreate(r.Op) {
		d := jute.NewDecoder(r.body)
		entries = make([]writeRequest, 1)
		entries[0].decode(r.Op, &d)
	}
	for i := range entries {
		if op := entries[i].op; (op == jute.OpCreate || op == jute.OpCreate2) && isEphemeral(entries[i].mode) {
			return true
		}
	}
	return false
}

// endedSessions lets a leader tell a global session that has just ended from a learner's local
// one, which it has never heard of. Java cannot, and so accepts an expired lock holder's late write.
type endedSessions struct {
	newer, older map[jute.SessionID]struct{}
	rotated      time.Duration
}

// add remembers id for at least keep.
func (e *endedSessions) add(id jute.SessionID, keep time.Duration) {
	if now := monotonicNow(); e.newer == nil || now-e.rotated > keep {
		e.newer, e.older, e.rotated = map[jute.SessionID]struct{}{}, e.newer, now
	}
	e.newer[id] = struct{}{}
}

func (e *endedSessions) has(id jute.SessionID) bool {
	_, newer := e.newer[id]
	_, older := e.older[id]
	return newer || older
}
