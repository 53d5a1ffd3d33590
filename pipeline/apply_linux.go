package pipeline

import (
	"fmt"
	"sync"
	"sync/atomic"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/mpsc"
	"rookery/internal/security/audit"
	"rookery/jute"
)

// answer is the leader's word on a request that makes no txn.
type answer uint8

const (
	synced answer = iota + 1
	sessionValid
	sessionInvalid
)

func verdictOf(valid bool) answer {
	if valid {
		return sessionValid
	}
	return sessionInvalid
}

// applyWork is one item of the apply stage's inbox: a durable batch, a job, an answer or a call.
type applyWork struct {
	batch *txn.Batch
	job   *job
	call  func()

	answer answer
	after  jute.Zxid // A sync is answered once this is applied.
	term   *term     // Set if the answer may come after its term has ended.
}

// applyStage applies committed txns in order, and answers this server's requests as their turn comes.
type applyStage struct {
	p     *Pipeline
	inbox *mpsc.Inbox[applyWork]
	// progress is raised whenever the log or the tree has moved.
	progress signal
	// delivered is raised when a reactor has worked off an outcome.
	delivered signal
	// wanted asks a lone reactor to take the stage's turn.
	wanted   atomic.Bool
	stopping bool
	ended    chan struct{}

	// turn guards the rest. The stage's goroutine has it, unless the log stage or a lone reactor stands in.
	turn  sync.Mutex
	work  []applyWork
	calls []func()

	// batches are durable. packets is what remains of the first.
	batches   fifo[*txn.Batch]
	packets   []byte
	committed jute.Zxid

	// jobs wait for replies. frames is what remains of the first.
	jobs     fifo[*job]
	frames   []byte
	syncs    fifo[jute.Zxid]
	verdicts fifo[answer]

	readsAhead, txnsAhead lookahead

	txn     txn.Txn
	effects tree.Effects
	entries []writeRequest
	out     *outcome
	// audited are the events of one hold of the lock, which own all their bytes.
	audited []audit.Event
}

func newApplyStage(p *Pipeline) *applyStage {
	return &applyStage{
		p: p, inbox: mpsc.NewInbox[applyWork](), progress: newSignal(), delivered: newSignal(), ended: make(chan struct{}),
	}
}

// do runs call on the apply stage, after everything that could be applied when do was called, and waits for it.
func (a *applyStage) do(call func()) {
	done := make(chan struct{})
	a.inbox.Push(applyWork{call: func() {
		defer close(done)
		call()
	}})
	<-done
}

func (a *applyStage) stop() {
	a.do(func() { a.stopping = true })
	<-a.ended
}

func (a *applyStage) run() {
	defer close(a.ended)
	for !a.stopping {
		<-a.inbox.Ready()
		a.turn.Lock()
		// A call runs one round after it is collected, since that round's commit mark was read before it.
		for again := true; again; again = len(a.calls) > 0 {
			calls := a.calls
			a.calls = nil
			a.catchUp()
			for _, call := range calls {
				call()
			}
		}
		a.turn.Unlock()
	}
}

func (a *applyStage) catchUp() {
	a.collect()
	for a.ready() {
		a.runLocked()
		for _, s := range a.p.shards {
			if !s.stream.Empty() {
				s.loop.Wake()
			}
		}
		a.recordAudited()
	}
	a.progress.raise()
	a.p.reportProgress()
}

// takeJob wakes the stage only if the job may have an answer before any txn of its own arrives.
func (a *applyStage) takeJob(j *job) {
	if first, _ := nextRequest(j.frames.B); isWrite(first.Op) && !j.dropped {
		a.inbox.Leave(applyWork{job: j})
	} else {
		a.push(applyWork{job: j})
	}
}

func (a *applyStage) push(w applyWork) {
	a.inbox.Leave(w)
	a.wake()
}

// takeDurable applies a few txns on the caller's goroutine, which costs less than waking another thread.
func (a *applyStage) takeDurable(batches []*txn.Batch, txns int) {
	for _, batch := range batches {
		a.inbox.Leave(applyWork{batch: batch})
	}
	if txns > applyInPlace || a.p.loneShard() != nil || a.p.audit != nil || !a.turn.TryLock() {
		a.wake()
		return
	}
	defer a.turn.Unlock()
	// A call that this collects has a wake-up of its own.
	a.catchUp()
}

// collect reads the commit mark before the inbox. Whatever was pushed before
// that commit, such as the job that it answers, is then in hand.
func (a *applyStage) collect() {
	a.committed = a.p.marks.committed.get()
	a.work = a.inbox.Drain(a.work)
	for i := range a.work {
		switch w := &a.work[i]; {
		case w.batch != nil:
			a.pushBatch(w.batch)
		case w.job != nil:
			if a.jobs.empty() {
				a.frames = w.job.frames.B
			}
			a.jobs.push(w.job)
		case w.call != nil:
			a.calls = append(a.calls, w.call)
		case w.term != nil && w.term.ended():
		case w.answer == synced:
			a.syncs.push(w.after)
		default:
			a.verdicts.push(w.answer)
		}
	}
	// A batch collected just now may have been committed since the mark was read, with no wake-up of its own.
	if a.p.marks.committed.get() != a.committed {
		a.wake()
	}
}

func (a *applyStage) pushBatch(batch *txn.Batch) {
	if a.batches.empty() {
		a.packets = batch.Packets()
	}
	a.batches.push(batch)
}

func (a *applyStage) popBatch() {
	batch := a.batches.pop()
	a.p.marks.unapplied.Add(-int64(batch.Weight()))
	batch.Release()
	a.packets = nil
	if !a.batches.empty() {
		a.packets = a.batches.first().Packets()
	}
}

func (a *applyStage) ready() bool { return a.requestReady() || a.txnReady() }

func (a *applyStage) txnReady() bool {
	if len(a.packets) == 0 {
		return false
	}
	zxid, _, _ := txn.Split(a.packets)
	return zxid <= a.committed
}

// requestReady reports whether the oldest request can be answered with no further txn.
func (a *applyStage) requestReady() bool {
	if a.jobs.empty() {
		return false
	}
	switch r, _ := nextRequest(a.frames); {
	case isNodeRead(r.Op), a.jobs.first().dropped:
		return true
	case r.Op == jute.OpSync, r.Op == opResumeLocal, r.Op == opResume && !a.verdicts.empty():
		return !a.syncs.empty() && a.syncs.first() <= a.p.tree.Zxid()
	}
	return false
}

// runLocked takes a bounded number of steps under the tree's lock, and posts their outcome before it unlocks.
func (a *applyStage) runLocked() {
	p := a.p
	a.waitForReactors()
	p.lock.Lock()
	a.out = newOutcome(p.shards)
	for steps := 0; steps < applySteps && len(a.audited) < applySteps && len(a.out.bytes) < applyBytes && a.step(); {
		steps++
	}
	applied := p.tree.Zxid()
	// Only a txn committed while running proves that the tree holds nothing uncommitted.
	if applied != p.marks.applied.get() && p.snapshots.due() {
		p.snapshots.start(p.tree.View(), gently)
	}
	p.marks.applied.set(applied)
	a.out.post(p.shards)
	p.lock.Unlock()
}

// step answers one request or applies one txn, and reports whether either was ready.
func (a *applyStage) step() bool {
	switch {
	case a.requestReady():
		a.answerRequest()
	case a.txnReady():
		a.applyTxn()
	default:
		return false
	}
	return true
}

func (a *applyStage) waitForReactors() {
	for _, s := range a.p.shards {
		for s.undelivered.Load() > maxUndelivered {
			<-a.delivered
		}
	}
}

func (a *applyStage) applyTxn() {
	p, x := a.p, &a.txn
	a.txnsAhead.txns(p.tree, a.packets)
	_, payload, rest := txn.Split(a.packets)
	if err := x.Decode(payload); err != nil {
		p.fail(fmt.Errorf("cannot apply a committed txn: %w", err))
		a.dropAbove(-1)
		return
	}
	p.tree.Apply(x, &a.effects)
	if x.HasDigest && !p.snapshots.excuses(x.Digest) {
		p.checkDigest(p.tree, x.Zxid, x.Digest)
	}
	if x.Zxid%digestInterval == 0 {
		p.keepDigest()
	}
	p.snapshots.sinceLast.add(payload)
	a.out.addChanges(x.Zxid, a.effects.Changes)
	a.answerTxn()
	if x.Type == jute.OpCloseSession {
		a.disconnect(x.Session)
		if p.audit != nil {
			a.auditEphemerals()
		}
	}
	a.packets = rest
	if len(rest) == 0 {
		a.popBatch()
	}
}

func (a *applyStage) disconnect(session jute.SessionID) {
	if t := a.p.term.Load(); t != nil {
		if c := t.clientOf(session); c != nil {
			a.out.deliver(c).action = sessionEnded
		}
	}
}

// dropRequests forgets the requests of a term that has ended. Their connections are closed already.
func (a *applyStage) dropRequests() {
	a.jobs, a.frames, a.syncs, a.verdicts = fifo[*job]{}, nil, fifo[jute.Zxid]{}, fifo[answer]{}
}

// dropAbove forgets the waiting txns above zxid.
func (a *applyStage) dropAbove(zxid jute.Zxid) {
	kept := txn.NewBatch()
	for !a.batches.empty() {
		for packets := a.packets; len(packets) > 0; {
			next, payload, rest := txn.Split(packets)
			packets = rest
			if next <= zxid {
				kept.Add(next, payload)
			}
		}
		a.popBatch()
	}
	if kept.Count == 0 {
		kept.Release()
		return
	}
	a.p.marks.unapplied.Add(int64(kept.Weight()))
	a.pushBatch(kept)
}
