package pipeline

import (
	"bufio"
	"bytes"
	"sync"
	"sync/atomic"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// replica is a Pipeline as a replication.Replica, where its methods are described. The quorum's goroutines call it.
type replica struct {
	p          *Pipeline
	onLogged   atomic.Pointer[func(jute.Zxid)]
	onProgress atomic.Pointer[func()]

	// mu guards these copies of what the disk holds.
	mu                sync.Mutex
	accepted, current jute.Epoch
	incomplete        bool
	origin            replication.Origin
	recovery          replication.Recovery
}

func newReplica(p *Pipeline) (*replica, error) {
	accepted, current, err := p.store.LoadEpochs()
	if err != nil {
		return nil, err
	}
	origin, err := p.store.Origin()
	if err != nil {
		return nil, err
	}
	recovery, err := p.store.Recovery()
	if err != nil {
		return nil, err
	}
	incomplete, err := p.store.Incomplete()
	return &replica{p: p, accepted: accepted, current: current, incomplete: incomplete, origin: origin, recovery: recovery}, err
}

// isSound is false if the tree may be worse than stale: if it is new, or has lost what its clients once saw here.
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

func (r *replica) Incomplete() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.incomplete
}

func (r *replica) SetAcceptedEpoch(epoch jute.Epoch) error {
	return set(r, &r.accepted, r.p.store.SetAcceptedEpoch, epoch)
}

func (r *replica) SetCurrentEpoch(epoch jute.Epoch) error {
	return set(r, &r.current, r.p.store.SetCurrentEpoch, epoch)
}

func (r *replica) SetIncomplete(incomplete bool) error {
	return set(r, &r.incomplete, r.p.store.SetIncomplete, incomplete)
}

// set changes the disk first, so that no promise is made that a restart would forget.
func set[T jute.Epoch | bool | replication.Origin | replication.Recovery](r *replica, held *T, store func(T) error, value T) error {
	if err := store(value); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	*held = value
	return nil
}

func (r *replica) Append(batch *txn.Batch)         { r.p.appendToLog(batch) }
func (r *replica) OnLogged(report func(jute.Zxid)) { r.onLogged.Store(&report) }
func (r *replica) OnProgress(report func())        { r.onProgress.Store(&report) }

func (r *replica) reportLogged(zxid jute.Zxid) {
	if report := r.onLogged.Load(); report != nil {
		(*report)(zxid)
	}
}

// reportProgress does nothing on a standalone server, whose replica is nil.
func (r *replica) reportProgress() {
	if r == nil {
		return
	}
	if report := r.onProgress.Load(); report != nil {
		(*report)()
	}
}

func (r *replica) HasRoom() bool {
	state := r.p.state
	marks := &state.Watermarks
	isBehind := marks.Durable.Get() < marks.Appended.Get() || marks.Applied.Get() < marks.Due()
	return marks.Unapplied.Load() <= int64(state.Limits.Unapplied) || !isBehind || state.Err() != nil
}

func (r *replica) Commit(zxid jute.Zxid) {
	marks := &r.p.state.Watermarks
	if zxid <= marks.Committed.Get() {
		return
	}
	r.p.noteCommitted(zxid)
	marks.Committed.Set(zxid)
	if marks.Durable.Get() > marks.Applied.Get() { // Otherwise the log will run apply, after its next sync.
		r.p.runApplySoon()
	}
}

func (r *replica) Flush() error {
	return r.p.await(func(call *message.Call) { r.p.tellRole(message.Flush{Call: call}) })
}

func (r *replica) Truncate(zxid jute.Zxid) error {
	return r.p.changeHistory(message.Truncate{Zxid: zxid})
}

func (r *replica) Receive(zxid jute.Zxid, from *bufio.Reader) (install func() error, err error) {
	received, err := tree.LoadYielding(r.p.treeOptions(), zxid, from)
	if err != nil {
		return nil, err
	}
	return func() error { return r.p.changeHistory(message.Install{Tree: received}) }, nil
}

func (p *Pipeline) changeHistory(change message.ForSnapshot) error {
	return p.await(func(call *message.Call) { p.tellRole(message.ChangeHistory{Change: change, Call: call}) })
}

func (r *replica) Snapshot() replication.Snapshot {
	return r.p.state.Tree.View(func(*shared.Contents) bool { return true })
}

func (r *replica) ReadLog(after, through jute.Zxid, visit func(jute.Zxid, []byte) error) error {
	return r.p.store.ReadLog(after, through, visit)
}

func (r *replica) Lead(first jute.Zxid, tracing replication.Tracing, quorum replication.Leader) replication.Sequencer {
	return &sequencer{p: r.p, service: r.p.beginService(message.BeginService{Mode: figures.Leader, First: first, Leader: quorum, Tracing: tracing})}
}

func (r *replica) Follow(observer bool, tracing replication.Tracing, leader replication.Uplink) replication.Learner {
	begin := message.BeginService{Mode: figures.Follower, Uplink: leader, Tracing: tracing}
	if observer {
		begin.Mode = figures.Observer
	}
	_, begin.Epoch = r.Epochs()
	return learner{p: r.p, service: r.p.beginService(begin)}
}

func (r *replica) StopServing() {
	_ = r.p.await(func(call *message.Call) { r.p.tellRole(message.EndService{Call: call}) }) // It fails only once service has ended for good.
}

func (r *replica) SetConfig(text []byte, version jute.Zxid) {
	r.p.tellApply(message.SetConfig{Text: bytes.Clone(text), Version: version, Date: r.p.options.Scheduler.WallClock()})
}

func (r *replica) MoveClientPort(address string) { r.p.options.MoveClientPort(address) }
