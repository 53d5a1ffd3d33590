package pipeline

import (
	"math"
	"sync"
	"time"

	"rookery/internal/model/session"
	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
	"rookery/internal/security/auth"
	"rookery/jute"
)

// slotsPerTick sets how finely sessions expire: between their timeout and half a tick later.
const slotsPerTick = 8

func (p *Pipeline) newTracker() *session.Tracker {
	return session.NewTracker(max(p.config.Tick/slotsPerTick, time.Millisecond))
}

// sequencer is the sequence stage. It puts the writes of the whole ensemble in
// one order, validates each against all before it, and proposes them in batches.
// It also expires sessions and reaps containers.
type sequencer struct {
	*term
	quorum replication.Leader
	links  linkTable

	// turn guards the rest. The stage's goroutine has it, unless a lone reactor stands in.
	turn sync.Mutex
	// waiting is what remains of work, which was taken from the inbox.
	work, waiting []intake
	validator     validator
	sessions      *session.Tracker
	// expired have left sessions, so they can do no more, and wait for their closeSession.
	expired     []jute.SessionID
	moreExpired <-chan time.Time
	closed      endedSessions
	lastTick    time.Time
	reaper      reaper
	ahead       lookahead

	next, last, proposedVersion jute.Zxid
	// lastCounter is the highest counter that an epoch may use.
	lastCounter               uint32
	exhausted                 bool
	nowMillis, lastLookAtHeap int64

	batch *txn.Batch
	// unapplied lists the batches proposed and not yet applied, oldest first.
	unapplied                    []proposal
	unappliedBytes, maxUnapplied int

	// The identities of the last forwarded request, which the next is likely to share.
	lastWho        []auth.Identity
	lastWhoEncoded []byte
}

type proposal struct {
	last jute.Zxid
	size int
}

// lead starts a term in which this server orders the writes. Nothing may be in flight.
func (p *Pipeline) lead(mode figures.Mode, first jute.Zxid, quorum replication.Leader) *sequencer {
	s := &sequencer{
		term: p.newTerm(mode, first.Epoch()), quorum: quorum, next: first, lastCounter: math.MaxUint32 - 1,
		sessions: p.newTracker(), maxUnapplied: p.budget.queueLimit(maxUnapplied),
	}
	if p.config.EpochLength > 0 {
		s.lastCounter = p.config.EpochLength
	}
	s.sequencer, s.refusesClients = s, mode == figures.Leader && !p.config.Ensemble.LeaderServes
	p.lock.RLock()
	s.validator.start(p)
	s.last = p.tree.Zxid()
	for id, timeoutMillis := range p.tree.Sessions() {
		s.sessions.Add(id, timeoutMillis, session.Unclaimed)
	}
	p.lock.RUnlock()
	s.reaper.start(p.config)
	s.begin(s.run)
	return s
}

func (s *sequencer) run() {
	ticker := time.NewTicker(s.sessions.Slot())
	defer ticker.Stop()
	defer s.reaper.timer.Stop()
	s.lastTick = time.Now()
	for {
		select {
		case <-s.inbox.Ready():
			s.inTurn(s.takeAll)
		case <-ticker.C:
			s.inTurn(s.tick)
		case <-s.moreExpired:
			s.inTurn(s.closeSomeExpired)
		case <-s.reaper.timer.C:
			s.inTurn(func() { s.inBatches(1, func(int) { s.reap() }) })
		case done := <-s.retiring:
			s.inTurn(s.retire)
			close(done)
		case <-s.stopping:
			return
		}
	}
}

func (s *sequencer) inTurn(task func()) {
	s.turn.Lock()
	defer s.turn.Unlock()
	task()
}

func (s *sequencer) tick() {
	s.takeAll() // Touches that have arrived count before time passes.
	s.touchAll(s.p.heard.take())
	now := time.Now()
	for _, id := range s.sessions.Advance(now.Sub(s.lastTick)) {
		s.noteEnded(id)
		s.expired = append(s.expired, id)
	}
	s.lastTick = now
	s.collectIfCrowded()
	s.closeSomeExpired()
}

func (s *sequencer) retire() {
	s.takeAll()
	s.exhausted = true
	s.waitUntilUnappliedBelow(1)
}

// collect puts the inbox behind what is waiting.
func (s *sequencer) collect() {
	if len(s.waiting) > 0 {
		s.waiting = append(s.waiting, s.inbox.Drain(nil)...)
		return
	}
	s.work = s.inbox.Drain(s.work)
	s.waiting = s.work
}

func (s *sequencer) takeAll() {
	for s.collect(); len(s.waiting) > 0 && s.waitUntilUnappliedBelow(s.maxUnapplied); {
		s.takeSome()
	}
}

func (s *sequencer) takeSome() {
	taken := s.inOneBatch(0, len(s.waiting), func(i int) { s.take(&s.waiting[i]) })
	clear(s.waiting[:taken])
	s.waiting = s.waiting[taken:]
}

func (s *sequencer) inBatches(count int, step func(i int)) {
	for i := 0; i < count && s.waitUntilUnappliedBelow(s.maxUnapplied); {
		i = s.inOneBatch(i, count, step)
	}
}

// inOneBatch runs steps from first under the tree's read lock, proposes what they write, and returns the next step.
func (s *sequencer) inOneBatch(first, count int, step func(i int)) (next int) {
	s.nowMillis = time.Now().UnixMilli()
	s.p.lock.RLock()
	s.validator.draft.Settle(s.last)
	s.measureRoom()
	for next = first; next < min(count, first+applySteps) && (s.batch == nil || s.batch.Size() < batchBytes); next++ {
		step(next)
	}
	s.p.lock.RUnlock()
	s.propose()
	return next
}

// unappliedBelow measures what is proposed and not applied.
func (s *sequencer) unappliedBelow(bytes int) bool {
	for len(s.unapplied) > 0 && s.unapplied[0].last <= s.p.marks.applied.get() {
		s.unappliedBytes -= s.unapplied[0].size
		s.unapplied = s.unapplied[1:]
	}
	return s.unappliedBytes < bytes
}

// waitUntilUnappliedBelow returns false if the term ends first.
func (s *sequencer) waitUntilUnappliedBelow(bytes int) bool {
	for !s.unappliedBelow(bytes) {
		select {
		case <-s.p.apply.progress:
		case <-s.stopping:
			return false
		}
	}
	return true
}

func (s *sequencer) propose() {
	if s.batch != nil {
		// Only multis can have so many ops in flight that their entries in the draft count.
		const draftEntryBytes = 320
		s.batch.Seal()
		size := s.batch.Weight() + s.validator.multiEntries*draftEntryBytes
		s.validator.multiEntries = 0
		s.unapplied = append(s.unapplied, proposal{last: s.batch.Last, size: size})
		s.unappliedBytes += size
		s.p.counts.add(&s.p.counts.ProposedBatches, int64(s.batch.Count))
		s.quorum.Propose(s.batch)
		s.batch = nil
		if s.exhausted {
			s.quorum.Exhausted()
		}
	}
}

func (s *sequencer) take(in *intake) {
	switch {
	case in.job != nil:
		s.sequenceJob(in.job)
	case in.forwarded != nil:
		s.sequenceForwarded(in.forwarded)
	default:
		s.touchAll(in.touches)
	}
}

func (s *sequencer) touchAll(touches []replication.Touch) {
	for _, touch := range touches {
		s.sessions.Touch(touch.Session, touch.TimeoutMillis)
	}
}

// sequenceJob hands the job to the apply stage before its txns are proposed, so that it is there when they commit.
func (s *sequencer) sequenceJob(j *job) {
	c := j.client
	j.dropped = s.exhausted || c.superseded.Load()
	standing := jute.OK
	if !j.dropped && !j.local {
		standing = s.sessions.Check(c.session, session.Local)
	}
	for frames := j.frames.B; len(frames) > 0 && !j.dropped; {
		s.ahead.requests(s.p.tree, frames, nodeWrites, 0)
		var r request
		r, frames = nextRequest(frames)
		switch {
		case isNodeRead(r.Op):
		case r.Op == jute.OpSync, r.Op == opResumeLocal:
			s.answerSync()
		case r.Op == opResume:
			verdict := verdictOf(s.sessions.Resume(c.session, c.timeoutMillis, session.Local))
			s.p.apply.push(applyWork{answer: verdict})
			s.answerSync()
		default:
			s.sequenceWrite(c.session, session.Local, r, j.who, standing)
		}
	}
	s.p.apply.takeJob(j)
}

// sequenceWrite adds one txn to the batch. Once the epoch is used up it does
// nothing: the term is about to end, which closes every connection.
func (s *sequencer) sequenceWrite(id jute.SessionID, route session.Route, r request, who []auth.Identity, standing jute.Code) {
	if s.exhausted {
		return
	}
	switch r.Op {
	case jute.OpReconfig:
		s.sequenceReconfig(id, r, who, standing)
		return
	case jute.OpCreateSession:
		d := jute.NewDecoder(r.body)
		s.sessions.Add(id, d.Int32(), route)
	case jute.OpCloseSession:
		s.sessions.Remove(id)
		s.noteEnded(id)
	}
	v := &s.validator
	v.who, v.standing, v.local = who, standing, s.p.locals.enabled() && !s.sessions.Has(id)
	s.endTxn(v.appendTxn(s.beginTxn(id, r.RequestHeader), r.body))
}

func (s *sequencer) noteEnded(id jute.SessionID) {
	if e := s.p.config.Ensemble; s.p.locals.enabled() {
		// A learner that has not applied the close by then has been dropped.
		s.closed.add(id, time.Duration(e.InitLimit+e.SyncLimit)*s.p.config.Tick)
	}
}

func (s *sequencer) beginTxn(id jute.SessionID, header jute.RequestHeader) []byte {
	s.validator.header = txn.Header{Session: id, Cxid: header.Xid, Zxid: s.next, Time: s.nowMillis, Type: header.Op}
	if s.batch == nil {
		s.batch = txn.NewBatch()
	}
	return s.batch.Begin(s.next)
}

func (s *sequencer) endTxn(out []byte) {
	s.batch.End(out)
	s.last = s.next
	switch {
	case s.last.Counter() < s.lastCounter:
		s.next++
	case s.mode == figures.Standalone:
		s.next = jute.NewZxid(s.last.Epoch()+1, 1)
	default:
		s.exhausted = true
	}
}

// closeSomeExpired spreads a mass expiry out, so that other clients' writes do not queue behind it.
func (s *sequencer) closeSomeExpired() {
	const slice, pause = 64, time.Millisecond
	// A larger crowd takes larger slices, and so about a second at most.
	count := min(len(s.expired), max(slice, len(s.expired)/128))
	s.inBatches(count, func(i int) { s.expire(s.expired[i]) })
	s.expired, s.moreExpired = s.expired[count:], nil
	if len(s.expired) > 0 {
		s.moreExpired = time.After(pause)
	} else {
		s.expired = nil
	}
}

func (s *sequencer) expire(id jute.SessionID) {
	s.p.counts.expired.Add(1)
	s.p.logger.Debug("session expired", "session", id)
	s.sequenceWrite(id, session.Local, request{RequestHeader: jute.RequestHeader{Op: jute.OpCloseSession}}, nil, jute.OK)
}
