package zab

import (
	"errors"
	"fmt"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// stage is how far a learner has come with its leader. Both ends of the link keep one.
type stage int

const (
	connected stage = iota // The leader awaits FOLLOWERINFO.
	greeting               // FOLLOWERINFO is sent.
	accepting              // LEADERINFO is sent.
	accepted               // ACKEPOCH is sent.
	syncing                // DIFF, TRUNC or SNAP is sent.
	announced              // NEWLEADER is sent.
	synced                 // NEWLEADER is acknowledged.
	joined                 // UPTODATE is sent.
)

const (
	// A Java leader opens its port only some time after its election.
	firstRedial   = 2 * time.Millisecond
	slowestRedial = 25 * time.Millisecond
	// firstJoinDelay doubles with each attempt that a leader refuses, up to a tick.
	firstJoinDelay = 10 * time.Millisecond

	// snapshotPlease is a last zxid that is in nobody's history, so every leader
	// answers it with a SNAP. Unlike NoHistory, it counts towards the new epoch's quorum.
	snapshotPlease jute.Zxid = -2
)

// A standalone server acknowledged every txn of epoch 0, so none of them is a leader's to take back.
var errStandaloneHistory = errors.New("the ensemble began without the data that this server held when it was standalone; " +
	"to keep that data, stop the others, empty them, and start this one first; to give it up, empty this one")

// follower is the Node while it follows or observes.
type follower struct {
	*Node
	leader membership.ServerID
	// master is whom it dials: the leader, or for an observer perhaps a follower.
	master membership.ServerID
	// link is zero until dialAt.
	link             replication.LinkID
	dialAt, giveUpAt Instant
	redialAfter      time.Duration
	heard            Instant
	stage            stage
	epoch            jute.Epoch
	service          replication.Learner
	sharesKeyring    bool

	// appended is the last txn held, durable or not. Before NEWLEADER, committed
	// is only the leader's word, and another leader may take it back with TRUNC.
	appended, committed, acknowledged jute.Zxid
}

func newFollower(n *Node) *follower {
	f := &follower{Node: n, leader: n.vote.Leader, master: n.vote.Leader, stage: greeting, dialAt: n.now, redialAfter: firstRedial}
	f.appended = n.Replica.History().Last()
	if n.failedJoins > 1 {
		f.dialAt += min(firstJoinDelay<<min(n.failedJoins-2, 10), n.Tick)
	}
	f.giveUpAt = f.dialAt + min(n.initTimeout(), n.syncTimeout())
	if f.dialAt == n.now {
		f.dial()
	}
	return f
}

func (f *follower) dial() {
	f.master, f.heard = f.chooseMaster(), f.now
	if f.master == f.leader {
		f.link = f.Host.Dial(f.leader)
	} else {
		f.link = f.Host.DialMaster(f.master)
	}
	kind := wire.FollowerInfo
	if f.isObserver() {
		kind = wire.ObserverInfo
	}
	info := wire.LearnerInfo{ID: f.ID, ConfigVersion: f.Members.Version, ExactTruncate: true}
	f.send(wire.Message{Type: kind, Zxid: jute.NewZxid(f.accepted, 0), Data: info.Encode()})
}

func (f *follower) send(m wire.Message) { f.Host.Send(f.link, m) }

func (f *follower) deadline() Instant {
	switch {
	case f.link == 0:
		return f.dialAt
	case f.stage == joined:
		return f.heard + f.syncTimeout()
	default:
		return f.heard + f.initTimeout()
	}
}

func (f *follower) expire() {
	if f.link == 0 {
		f.dial()
		return
	}
	f.leave(fmt.Errorf("nothing heard for %v", (f.now - f.heard).Round(time.Millisecond)))
}

func (f *follower) closed(cause error) {
	// A successor turns learners away until it has heard of the hand-over itself.
	// So does an observer master, until it is in service.
	early := f.stage == greeting && (f.now < f.trustUntil || (f.master != f.leader && f.now < f.changedAt+longestWait))
	if early || (errors.Is(cause, ErrUnreachable) && f.master == f.leader && f.now < f.giveUpAt && !f.peer(f.leader).down) {
		f.link, f.dialAt = 0, f.now+f.redialAfter
		f.redialAfter = min(2*f.redialAfter, slowestRedial)
		return
	}
	f.leave(cause)
}

func (f *follower) leave(cause error) {
	if f.stage == joined {
		f.peer(f.leader).lost = true
	} else {
		f.failedJoins++
	}
	if errors.Is(cause, errReconfigDisabled) || errors.Is(cause, errStandaloneHistory) {
		f.Logger.Error("cannot follow the leader", "peer", int64(f.leader), "reason", cause.Error())
	}
	if f.master != f.leader {
		f.look(fmt.Errorf("left observer master %d: %w", f.master, cause))
		return
	}
	f.look(fmt.Errorf("left leader %d: %w", f.leader, cause))
}

// receive returns an error if the link must be given up.
func (f *follower) receive(m *wire.Message) error {
	switch {
	case m.Type == wire.Proposal && f.stage >= syncing:
		if err := f.noteChange(m.Data); err != nil {
			return err
		}
		return f.append(m.Batch)
	case m.Type == wire.Commit && f.stage >= syncing:
		return f.commit(m.Zxid)
	case m.Type == wire.Ping:
		f.answerPing(m.Zxid)
	case m.Type == wire.Sync && f.stage == joined:
		if f.observerMaster == nil || !f.observerMaster.passSync() {
			f.service.Synced()
		}
	case m.Type == wire.Revalidate && f.stage == joined:
		session, valid, err := wire.ParseVerdict(m.Data)
		if err != nil {
			return err
		}
		if f.observerMaster != nil && !valid {
			f.observerMaster.relay.sessionEnded(session)
		}
		if f.observerMaster == nil || !f.observerMaster.passVerdict(m) {
			f.service.Revalidated(session, valid)
		}
	case m.Type == wire.LeaderInfo && f.stage == greeting && m.Zxid > 0:
		f.sharesKeyring = wire.OffersKeyring(m.Data)
		return f.acceptEpoch(m.Zxid.Epoch())
	case m.Type == wire.Keyring && f.stage >= synced:
		return f.takeKeyring(m.Data)
	case (m.Type == wire.Diff || m.Type == wire.Trunc || m.Type == wire.Snap) && f.stage == accepted:
		return f.beginSync(m)
	case m.Type == wire.NewLeader && f.stage == syncing && m.Zxid == jute.NewZxid(f.epoch, 0):
		return f.finishSync(m.Data)
	case m.Type == wire.UpToDate && f.stage == synced:
		if err := f.finishChange(); err != nil {
			return err
		}
		f.serve()
	case m.Type == wire.CommitAndActivate && f.stage >= syncing:
		return f.commitChange(m)
	default:
		return errUnexpected(m)
	}
	return nil
}

func (f *follower) acceptEpoch(epoch jute.Epoch) error {
	// An observer's promise is in no quorum, so it need not hold it to an epoch that never began.
	if epoch < f.current || (epoch < f.accepted && !f.isObserver()) {
		return fmt.Errorf("its epoch %d is below the accepted epoch %d", epoch, f.accepted)
	}
	current, last := f.current, f.appended
	if f.wantSnapshot && last != replication.NoHistory {
		// The leader counts us only if it is not behind what we claim. Claiming the next
		// epoch overstates any zxid of this one, so hiding the zxid cannot elect a stale
		// leader. One that refuses the claim hears the truth next time.
		current, last, f.wantSnapshot = current+1, snapshotPlease, false
	}
	isNew := epoch > f.accepted
	if isNew && !f.storeAcceptedEpoch(epoch) {
		return nil
	}
	// A member that may have forgotten cannot vouch that the leader's history is the newest.
	if !isNew || (f.mayHaveForgotten() && !f.backed) {
		current = wire.AlreadyAccepted
	}
	f.epoch, f.stage = epoch, accepted
	data := wire.AckEpochData(current)
	if f.sharesKeyring {
		data = wire.AppendKeyringOffer(data, f.stance(), f.Replica.Keyring())
	}
	f.send(wire.Message{Type: wire.AckEpoch, Zxid: last, Data: data})
	return nil
}

func (f *follower) beginSync(m *wire.Message) error {
	f.Logger.Info("syncing with the leader", "sync", m.Type.String(), "peer", int64(f.master), "last", f.appended.String(), "zxid", m.Zxid.String())
	if m.Zxid < 0 || m.Zxid.Epoch() > f.epoch || (f.appended == replication.NoHistory && m.Type != wire.Snap) {
		return errUnexpected(m)
	}
	if m.Type == wire.Trunc && m.Zxid < f.appended && f.appended.Epoch() == 0 {
		return errStandaloneHistory
	}
	if f.appended == replication.NoHistory && !f.storeIncomplete(true) {
		return nil
	}
	// The zxid of a DIFF is only a promise, and is not recorded.
	if m.Type != wire.Diff {
		if err := f.replaceHistory(m); err != nil {
			return err
		}
		f.publishConfig()
	}
	f.stage, f.committed = syncing, f.appended
	return nil
}

func (f *follower) replaceHistory(m *wire.Message) (err error) {
	if m.Type == wire.Snap {
		if err := f.noteChange(m.Data); err != nil {
			return err
		}
		err = m.Install()
	} else if err = f.Replica.Truncate(m.Zxid); errors.Is(err, replication.ErrTruncateTooFar) {
		return f.askForSnapshot(err)
	}
	if !f.survives("applying the leader's "+m.Type.String(), err) {
		return err
	}
	// A zxid with counter 0 names the start of an epoch, not a txn.
	f.appended = f.Replica.History().Last()
	if f.appended != m.Zxid && m.Zxid.Counter() != 0 {
		return f.askForSnapshot(fmt.Errorf("%v at %v left this history at %v", m.Type, m.Zxid, f.appended))
	}
	return nil
}

func (f *follower) askForSnapshot(cause error) error {
	f.wantSnapshot = true
	return fmt.Errorf("will ask for a snapshot: %w", cause)
}

func (f *follower) append(batch *txn.Batch) error {
	if batch.First <= f.appended {
		// Java picks the txns to send before it picks the zxid of its SNAP, so some may be in both.
		batch = txnsBetween(batch, f.appended, batch.Last)
		if batch == nil {
			return nil
		}
		defer batch.Release()
	}
	if epoch := batch.Last.Epoch(); epoch > f.epoch || (epoch < f.epoch && f.stage >= synced) {
		return fmt.Errorf("txn %v proposed in epoch %d", batch.Last, f.epoch)
	}
	if !txn.Follows(f.appended, batch.First) {
		return f.askForSnapshot(fmt.Errorf("txn %v does not follow %v", batch.First, f.appended))
	}
	if batch.First.Epoch() > f.vote.Zxid.Epoch() {
		if err := f.checkMaster(); err != nil {
			return err
		}
	}
	f.appended = batch.Last
	f.Replica.Append(batch.Retain())
	if f.observerMaster != nil {
		f.observerMaster.hold(batch.Retain())
	}
	return nil
}

// txnsBetween copies the txns above one zxid and up to another into a new batch, or returns nil if there are none.
func txnsBetween(batch *txn.Batch, above, through jute.Zxid) *txn.Batch {
	if through <= above {
		return nil
	}
	rest := txn.NewBatch()
	for next, payload := range batch.All() {
		if next > above && next <= through {
			rest.Add(next, payload)
		}
	}
	rest.Seal()
	return rest
}

func (f *follower) commit(zxid jute.Zxid) error {
	if zxid > f.appended {
		return fmt.Errorf("COMMIT of %v, but the last txn proposed is %v", zxid, f.appended)
	}
	if zxid > f.committed {
		f.committed = zxid
		f.Replica.Commit(zxid)
	}
	if f.observerMaster != nil {
		f.observerMaster.commitThrough(zxid)
	}
	return nil
}

// finishSync stores the history before the epoch. The other way round, a crash
// between the two would leave a server that wins elections with txns missing.
func (f *follower) finishSync(leaderConfig []byte) error {
	if err := f.checkMaster(); err != nil {
		return err
	}
	if err := f.takeMembers(leaderConfig); err != nil {
		return err
	}
	f.Replica.Commit(f.committed)
	if !f.flush() || !f.storeCurrentEpoch(f.epoch) {
		return nil
	}
	f.stage, f.acknowledged = synced, f.committed
	f.send(wire.Message{Type: wire.Ack, Zxid: jute.NewZxid(f.epoch, 0)})
	f.acknowledge(f.appended)
	return nil
}

// acknowledge is silent until NEWLEADER is acknowledged, which must come first.
func (f *follower) acknowledge(logged jute.Zxid) {
	first := after(f.acknowledged, f.epoch)
	if f.stage >= synced && first <= logged && !f.isObserver() {
		f.acknowledged = logged
		f.send(wire.Message{Type: wire.Ack, First: first, Zxid: logged})
	}
}

func (f *follower) serve() {
	// By now it has been sent whatever it once acknowledged, committed or not.
	if f.incomplete && (!f.flush() || !f.storeIncomplete(false)) {
		return
	}
	if !f.sharesKeyring && !f.useJavaPasswords() {
		return
	}
	f.stage = joined
	f.send(wire.Message{Type: wire.Ack, Zxid: jute.NewZxid(f.epoch, 0)})
	if f.ObserverMasters && !f.isObserver() {
		relay := newObserverRelay(f.Host.Uplink(f.link))
		f.service = f.Replica.Follow(false, relay)
		f.observerMaster = newObserverMaster(f, relay)
	} else {
		f.service = f.Replica.Follow(f.isObserver(), f.Host.Uplink(f.link))
	}
	f.counters.SyncTime.Add(f.now - f.changedAt)
	f.enterService()
}

func (f *follower) answerPing(zxid jute.Zxid) {
	if f.stage != joined {
		return
	}
	touches := f.service.Touches()
	if f.observerMaster != nil {
		touches = append(touches, f.observerMaster.relay.takeTouches()...)
	}
	for more := true; more; more = len(touches) > 0 {
		count := min(len(touches), wire.MaxTouches)
		f.send(wire.Message{Type: wire.Ping, Zxid: zxid, Data: wire.TouchData(touches[:count])})
		touches = touches[count:]
	}
}
