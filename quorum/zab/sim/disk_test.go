package sim

import (
	"bufio"
	"errors"
	"io"
	"slices"

	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
)

var errPowerCut = errors.New("power cut")

// disk is a replication.Disk whose histories are pointers to entries.
type disk struct {
	*server
	// These survive a power cut. The log runs from base, a snapshot that is labelled baseZxid, to durable.
	base, durable     *entry
	baseZxid          jute.Zxid
	accepted, current jute.Epoch
	incomplete        bool
	keyring           replication.Keyring
	origin            replication.Origin
	recovery          replication.Recovery
	// setAside is the history that was last kept when a snapshot replaced it.
	setAside *entry

	appended, committed, applied *entry
	writing                      bool
	// stalled holds back appended txns until a Flush.
	stalled bool
	// fuse, if positive, counts down half steps to a power cut.
	fuse int
	// unsynced undoes, at a power cut, what a planted bug only pretended to store.
	unsynced func()
}

// reload is what a restart finds: the whole log, applied.
func (d *disk) reload() {
	d.appended, d.committed, d.applied, d.writing, d.fuse = d.durable, d.durable, d.durable, false, 0
}

// losePower keeps any prefix of the unsynced txns.
func (d *disk) losePower() {
	for lost := d.world.rand.IntN(2 * (d.appended.depth - d.durable.depth + 1)); lost > 0 && d.appended != d.durable; lost-- {
		d.appended = d.appended.parent
	}
	d.durable = d.appended
	if d.unsynced != nil {
		d.unsynced()
		d.unsynced = nil
	}
	d.reload()
}

// store makes one atomic change. The power can fail just before it or just after.
func (d *disk) store(step string, change func()) error {
	if !d.powered() {
		return errPowerCut
	}
	change()
	if d.world.onStore != nil {
		d.world.onStore(d.server, step)
	}
	if !d.powered() {
		return errPowerCut
	}
	return nil
}

func (d *disk) powered() bool {
	d.fuse--
	if d.fuse == 0 {
		d.world.seen["cut between disk steps"]++
		d.crash()
	}
	return d.node != nil || d.booting
}

func (d *disk) zxidOf(e *entry) jute.Zxid {
	if e == d.base {
		return d.baseZxid
	}
	return e.zxid
}

func (d *disk) History() replication.History {
	var spans []replication.Span
	for e := d.durable; e != d.base; e = e.parent {
		if n := len(spans); n > 0 && spans[n-1].First == e.zxid+1 {
			spans[n-1].First = e.zxid
		} else {
			spans = append(spans, replication.Span{First: e.zxid, Last: e.zxid})
		}
	}
	slices.Reverse(spans)
	return replication.History{Base: d.baseZxid, Spans: spans}
}

func (d *disk) Epochs() (accepted, current jute.Epoch) { return d.accepted, d.current }

func (d *disk) SetAcceptedEpoch(epoch jute.Epoch) error {
	if d.world.bug == acceptedEpochNotSynced && d.unsynced == nil {
		old := d.accepted
		d.unsynced = func() { d.accepted = max(old, d.current) }
	}
	return d.store("acceptedEpoch", func() { d.accepted = epoch })
}

func (d *disk) SetCurrentEpoch(epoch jute.Epoch) error {
	if err := d.store("currentEpoch", func() { d.current = epoch }); err != nil || d.world.bug != epochBeforeHistory {
		return err
	}
	if d.durable != d.appended && d.world.chance(0.5) {
		d.fuse = 1 // The gap is too short for a storm to find often.
	}
	return d.store("log", d.sync)
}

func (d *disk) Incomplete() bool { return d.incomplete }

func (d *disk) SetIncomplete(incomplete bool) error {
	return d.store("incomplete", func() { d.incomplete = incomplete })
}

func (d *disk) Append(batch *txn.Batch) {
	defer batch.Release()
	if d.node == nil {
		return
	}
	for zxid := range batch.All() {
		e := d.world.txns[zxid]
		if e.parent != d.appended {
			d.world.failf("%w: server %d logs %v after %v, not after %v", errDiverged, d.id, zxid, d.appended.zxid, e.parent.zxid)
			return
		}
		d.appended = e
	}
	if d.world.bug == ackBeforeFsync {
		d.reportLogged(d.appended)
	}
	d.write()
}

func (d *disk) write() {
	if d.writing || d.stalled || d.durable == d.appended {
		return
	}
	d.writing = true
	through, life := d.appended, d.life
	d.world.after(2*d.world.delay(), func() {
		if d.life != life {
			return
		}
		d.writing = false
		if through.depth > d.durable.depth && d.appended.extends(through) && !d.stalled {
			d.durable = through
			d.reportLogged(through)
			d.apply()
		}
		d.write()
	})
}

func (d *disk) reportLogged(e *entry) { d.post(func() { d.node.Logged(e.zxid) }) }

func (d *disk) apply() {
	from := d.applied
	d.applied = d.committed
	if d.durable.depth < d.committed.depth {
		d.applied = d.durable
	}
	d.noteApplied(from, d.applied)
}

func (d *disk) Commit(zxid jute.Zxid) {
	if zxid <= d.zxidOf(d.committed) || d.node == nil {
		return
	}
	e := d.world.txns[zxid]
	if e == nil || !d.appended.extends(e) {
		d.world.failf("%w: server %d commits %v, which it does not hold", errDiverged, d.id, zxid)
		return
	}
	d.committed = e
	if d.serving {
		d.world.show(d.server, e)
	}
	life := d.life
	d.world.after(d.world.delay(), func() {
		if d.life == life {
			d.apply()
		}
	})
}

func (d *disk) sync() {
	if d.durable != d.appended {
		d.durable = d.appended
		d.reportLogged(d.durable)
	}
	d.apply()
}

func (d *disk) Flush() error {
	if (d.world.bug == epochBeforeHistory && d.atNewLeader) || (d.world.bug == voteBeforeDrain && !d.atNewLeader) {
		return nil
	}
	return d.store("log", d.sync)
}

func (d *disk) Truncate(zxid jute.Zxid) error {
	d.checkOutOfService("Truncate")
	if zxid < d.baseZxid {
		d.world.seen["truncate too far"]++
		return replication.ErrTruncateTooFar
	}
	d.pretendToStore(truncateNotSynced)
	return d.store("truncate", func() {
		for d.durable.zxid > zxid {
			d.durable = d.durable.parent
		}
		d.appended, d.committed, d.applied = d.durable, d.durable, d.durable
		d.noteReplaced("TRUNC")
	})
}

func (d *disk) install(label jute.Zxid, state *entry) error {
	d.checkOutOfService("install")
	d.pretendToStore(snapshotNotSynced)
	return d.store("snapshot", func() {
		d.base, d.baseZxid, d.durable, d.appended, d.committed, d.applied = state, label, state, state, state, state
		d.noteReplaced("SNAP")
	})
}

// pretendToStore makes a power cut bring back the history as it is now.
func (d *disk) pretendToStore(planted bug) {
	if d.world.bug == planted {
		base, baseZxid, durable := d.base, d.baseZxid, d.durable
		d.unsynced = func() { d.base, d.baseZxid, d.durable = base, baseZxid, durable }
	}
}

func (d *disk) checkOutOfService(call string) {
	if d.serving {
		d.world.failf("%w: server %d got %s in service", errProtocol, d.id, call)
	}
}

// purge keeps only a snapshot of the tree and the log after it. After a restart the tree may hold uncommitted txns.
func (d *disk) purge() {
	if d.applied != d.base {
		d.base, d.baseZxid = d.applied, d.applied.zxid
	}
}

// logAbove is ReadLog as entries. It fails if the log has been purged past after.
func (d *disk) logAbove(after, through jute.Zxid) (entries []*entry, ok bool) {
	for e := d.durable; e != d.base && e.zxid > after; e = e.parent {
		if e.zxid <= through {
			entries = append(entries, e)
		}
	}
	slices.Reverse(entries)
	if d.zxidOf(d.durable) < through {
		d.world.failf("%w: server %d reads its log through %v, which is not durable", errProtocol, d.id, through)
	}
	return entries, after >= d.baseZxid
}

type snapshot struct {
	io.WriterTo
	label jute.Zxid
	state *entry
}

func (s snapshot) Zxid() jute.Zxid { return s.label }
func (s snapshot) Close()          {}

func (d *disk) Snapshot() replication.Snapshot {
	return snapshot{label: d.zxidOf(d.applied), state: d.applied}
}

func (d *disk) HasRoom() bool { return !d.stalled }

// The rest of a Disk is for the links of a real host, and the state machine must not use it.

func (d *disk) OnLogged(func(jute.Zxid)) { panic("the Node called OnLogged") }
func (d *disk) OnProgress(func())        { panic("the Node called OnProgress") }
func (d *disk) Receive(jute.Zxid, *bufio.Reader) (func() error, error) {
	panic("the Node called Receive")
}

func (d *disk) ReadLog(_, _ jute.Zxid, _ func(jute.Zxid, []byte) error) error {
	panic("the Node called ReadLog")
}
