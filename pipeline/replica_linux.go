package pipeline

import (
	"bufio"
	"sync"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
	"rookery/jute"
)

// replica is a Pipeline as a replication.Replica, where its methods are described.
type replica struct {
	p *Pipeline
	configNode

	mu                sync.Mutex
	accepted, current jute.Epoch
	incomplete        bool
}

func newReplica(p *Pipeline) (*replica, error) {
	accepted, current, err := p.store.LoadEpochs()
	if err != nil {
		return nil, err
	}
	incomplete, err := p.store.Incomplete()
	r := &replica{p: p, accepted: accepted, current: current, incomplete: incomplete}
	p.readOnly.treeIsSound = r.isSound
	p.allowReadOnly()
	return r, err
}

// isSound is false if the tree may be more than stale: if it is new, or has lost what its clients once saw here.
func (r *replica) isSound() bool {
	last := r.History().Last()
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.incomplete && (last > 0 || (last == 0 && r.current > 0))
}

func (r *replica) History() replication.History { return r.p.store.History() }

func (r *replica) Epochs() (accepted, current jute.Epoch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accepted, r.current
}

func (r *replica) SetAcceptedEpoch(epoch jute.Epoch) error {
	return r.setEpoch(&r.accepted, r.p.store.SetAcceptedEpoch, epoch)
}

func (r *replica) SetCurrentEpoch(epoch jute.Epoch) error {
	return r.setEpoch(&r.current, r.p.store.SetCurrentEpoch, epoch)
}

// setEpoch changes the disk first, so that no promise is made that a restart would forget.
func (r *replica) setEpoch(held *jute.Epoch, store func(jute.Epoch) error, epoch jute.Epoch) error {
	if err := store(epoch); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	*held = epoch
	return nil
}

func (r *replica) Incomplete() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.incomplete
}

func (r *replica) SetIncomplete(incomplete bool) error {
	if err := r.p.store.SetIncomplete(incomplete); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.incomplete = incomplete
	return nil
}

func (r *replica) Append(batch *txn.Batch)         { r.p.log.append(batch) }
func (r *replica) OnLogged(report func(jute.Zxid)) { r.p.log.onLogged = report }

func (r *replica) HasRoom() bool {
	m := &r.p.marks
	behind := m.durable.get() < m.appended.get() || m.applied.get() < m.due()
	return m.unapplied.Load() <= int64(r.p.budget.queueLimit(maxUnapplied)) || !behind || r.p.err() != nil
}

func (r *replica) OnProgress(report func()) { r.p.onProgress.Store(&report) }

func (p *Pipeline) reportProgress() {
	if report := p.onProgress.Load(); report != nil {
		(*report)()
	}
}

func (r *replica) Commit(zxid jute.Zxid) {
	if m := &r.p.marks; zxid > m.committed.get() {
		m.committed.set(zxid)
		// If nothing durable is waiting, the log stage will do the waking.
		if m.durable.get() > m.applied.get() {
			r.p.apply.wake()
		}
	}
}

func (r *replica) Flush() error { return r.whileIdle(func() error { return nil }) }

// whileIdle runs change on the apply stage, once the log and the tree have done all they can.
func (r *replica) whileIdle(change func() error) (err error) {
	r.p.log.flush()
	r.p.apply.do(func() {
		err = r.p.err()
		if err == nil {
			err = change()
		}
	})
	return err
}

// rewrite is whileIdle for a change of history, which no read-only client may see half made.
func (r *replica) rewrite(change func() error) error {
	r.p.forbidReadOnly()
	defer r.p.allowReadOnly()
	return r.whileIdle(change)
}

func (r *replica) Receive(zxid jute.Zxid, from *bufio.Reader) (install func() error, err error) {
	p := r.p
	received, err := tree.LoadYielding(p.treeOptions(), zxid, from)
	if err != nil {
		return nil, err
	}
	return func() error { return r.install(received) }, nil
}

func (r *replica) Snapshot() replication.Snapshot {
	r.p.lock.Lock()
	defer r.p.lock.Unlock()
	return r.p.tree.View()
}

func (r *replica) ReadLog(after, through jute.Zxid, visit func(jute.Zxid, []byte) error) error {
	return r.p.store.ReadLog(after, through, visit)
}

func (r *replica) Lead(first jute.Zxid, quorum replication.Leader) replication.Sequencer {
	r.p.forbidReadOnly()
	r.p.apply.do(r.p.snapshots.endSync)
	return r.p.lead(figures.Leader, first, quorum)
}

func (r *replica) Follow(observer bool, leader replication.Uplink) replication.Learner {
	r.p.forbidReadOnly()
	_ = r.whileIdle(func() error { // A failure has been reported, and is stopping the server.
		r.p.snapshots.endSync()
		return nil
	})
	mode := figures.Follower
	if observer {
		mode = figures.Observer
	}
	_, epoch := r.Epochs()
	return r.p.follow(mode, epoch, leader)
}

func (r *replica) StopServing() {
	if t := r.p.term.Load(); t != nil && t.mode != figures.ReadOnly {
		r.p.endTerm()
		r.p.allowReadOnly()
	}
}
