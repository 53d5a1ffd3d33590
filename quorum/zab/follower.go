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
	connected      stage = iota // The leader awaits FOLLOWERINFO.
	infoSent                    // FOLLOWERINFO is sent.
	leaderInfoSent              // LEADERINFO is sent.
	ackEpochSent                // ACKEPOCH is sent.
	syncing                     // DIFF, TRUNC or SNAP is sent.
	newLeaderSent               // NEWLEADER is sent.
	newLeaderAcked              // NEWLEADER is acknowledged.
	barrierSent                 // UPTODATE has come, and the learner waits for its barrier. The leader has no such stage.
	upToDate                    // UPTODATE is sent.
)

const (
	// A Java leader opens its port only some time after its election.
	firstRedial   = 2 * time.Millisecond
	slowestRedial = 25 * time.Millisecond
	// firstJoinDelay doubles with each attempt that a leader refuses, up to a tick.
	firstJoinDelay = 10 * time.Millisecond

	// askForSnapZxid is sent as the learner's last zxid to get a SNAP. It is in nobody's history, so every leader
	// answers it with one. Unlike NoHistory, it counts towards the new epoch's quorum.
	askForSnapZxid jute.Zxid = -2
)

// follower is the Node while it follows or observes.
type follower struct {
	*Node
	leader membership.ServerID
	// master is the server that it dials: the leader, or for an observer perhaps a follower.
	master membership.ServerID
	// link is zero until dialAt.
	link             replication.LinkID
	dialAt, giveUpAt Instant
	redialAfter      time.Duration
	contact
	stage         stage
	epoch         jute.Epoch
	service       replication.Learner
	sharesKeyring bool
	offer         wire.OriginOffer
	// terms is nil unless the learner has asked for them and got them.
	askedForTerms bool
	terms         *wire.Terms
	// answerDue is when it gives up a leader that has not sent LEADERINFO.
	answerDue Instant
	// deafAt is the last heartbeat at which it was not reading the link, or zero.
	deafAt Instant

	// appended is the last txn given to the log, durable or not. Until NEWLEADER, committed is provisional: another
	// leader may still take those txns back with TRUNC.
	appended, committed, acknowledged jute.Zxid
}

func newFollower(n *Node) *follower {
	f := &follower{Node: n, leader: n.vote.Leader, master: n.vote.Leader, stage: infoSent, dialAt: n.now, redialAfter: firstRedial, answerDue: never}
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
	info := wire.LearnerInfo{ID: f.ID, ConfigVersion: f.Members.Version, ExactTruncate: true, Last: f.appended, Origin: f.Replica.Origin()}
	f.send(wire.Message{Type: kind, Zxid: jute.NewZxid(f.accepted, 0), Data: info.Encode()})
}

func (f *follower) send(m wire.Message) { f.Host.Send(f.link, m) }

func (f *follower) deadline() Instant {
	switch {
	case f.link == 0:
		return f.dialAt
	case f.stage == upToDate:
		return f.leaveAt()
	case f.stage == barrierSent:
		return f.heard + f.syncTimeout()
	case f.stage == infoSent:
		return min(f.heard+f.initTimeout(), f.answerDue)
	default:
		return f.heard + f.initTimeout()
	}
}

func (f *follower) expire() {
	switch {
	case f.stage == infoSent && f.now >= f.answerDue:
		f.leave(errors.New("the named successor has not taken over"))
	case f.link == 0:
		f.dial()
	case f.lastPulse == nil:
		f.leave(fmt.Errorf("nothing heard for %v", (f.now - f.heard).Round(time.Millisecond)))
	default:
		f.leave(fmt.Errorf("no sign for %v that it has a quorum", (f.now - f.surelyAlive + f.lastPulse.Silence).Round(time.Millisecond)))
	}
}

func (f *follower) closed(cause error) {
	// Two kinds of server refuse learners for a moment, and are worth another dial: a leader that a reconfiguration has
	// named, until it has heard of that itself, and an observer master, until it serves.
	early := f.stage == infoSent && (f.now < f.handOverUntil || (f.master != f.leader && f.now < f.changedAt+longestLearnerWait))
	if early || (errors.Is(cause, ErrUnreachable) && f.master == f.leader && f.now < f.giveUpAt && !f.peer(f.leader).down) {
		f.link, f.dialAt = 0, f.now+f.redialAfter
		f.redialAfter = min(2*f.redialAfter, slowestRedial)
		return
	}
	f.leave(cause)
}

// leave gives up the leader and starts an election.
func (f *follower) leave(cause error) {
	if f.stage == upToDate {
		f.peer(f.leader).lost = true
	} else {
		f.failedJoins++
	}
	if errors.Is(cause, errReconfigDisabled) {
		f.Logger.Error("cannot follow the leader", "peer", int64(f.leader), "reason", cause.Error())
	}
	if errors.Is(cause, errStandaloneHistory) || errors.Is(cause, errOtherOrigin) {
		f.reportOnce("cannot follow the leader", f.leader, cause)
	}
	if f.master != f.leader {
		f.startElection(fmt.Errorf("left observer master %d: %w", f.master, cause))
		return
	}
	f.startElection(fmt.Errorf("left leader %d: %w", f.leader, cause))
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
	case m.Type == wire.Sync && f.stage == upToDate:
		f.receiveSync()
	case m.Type == wire.Sync && f.stage == barrierSent:
		f.serve()
	case m.Type == wire.Heartbeat && f.stage == upToDate && f.terms != nil:
		if err := f.hearPulse(&f.contact, m.Data); err != nil {
			return err
		}
		f.ensembleLoad = f.lastPulse.Load
	case m.Type == wire.HandOver && f.terms != nil:
		return f.receiveHandOver(m)
	case m.Type == wire.Rebalance && f.stage == upToDate && f.terms != nil:
		return f.receiveRebalance(f.link, m.Data)
	case m.Type == wire.Revalidate && f.stage == upToDate:
		return f.receiveRevalidation(m)
	case m.Type == wire.LeaderInfo && f.stage == infoSent && m.Zxid > 0:
		f.sharesKeyring, f.offer = wire.OffersKeyring(m.Data), wire.ParseOriginOffer(m.Data)
		return f.acceptEpoch(m.Zxid.Epoch())
	case m.Type == wire.Keyring && f.stage >= newLeaderAcked:
		return f.takeKeyring(m.Data)
	case (m.Type == wire.Diff || m.Type == wire.Trunc || m.Type == wire.Snap) && f.stage == ackEpochSent:
		return f.beginSync(m)
	case m.Type == wire.NewLeader && f.stage == syncing && m.Zxid == jute.NewZxid(f.epoch, 0):
		return f.finishSync(m.Data)
	case m.Type == wire.UpToDate && f.stage == newLeaderAcked:
		if err := f.finishChange(); err != nil {
			return err
		}
		f.openStream(m.Data)
	case m.Type == wire.CommitAndActivate && f.stage >= syncing:
		return f.commitChange(m)
	default:
		return errUnexpected(m)
	}
	return nil
}

// receiveSync gives the leader's SYNC to whoever asked: one of this server's clients, or one of its observers.
func (f *follower) receiveSync() {
	asker := ownClients
	if f.observerMaster != nil {
		asker = f.observerMaster.relay.nextSync()
	}
	if asker == ownClients {
		f.service.Synced()
	} else {
		f.Host.Send(asker, wire.Message{Type: wire.Sync})
	}
}

// receiveRevalidation does the same for the leader's REVALIDATE.
func (f *follower) receiveRevalidation(m *wire.Message) error {
	session, valid, err := wire.ParseRevalidation(m.Data)
	if err != nil {
		return err
	}
	asker := ownClients
	if f.observerMaster != nil {
		if !valid {
			f.observerMaster.relay.sessionEnded(session)
		}
		asker = f.observerMaster.relay.nextRevalidation()
	}
	if asker == ownClients {
		f.service.Revalidated(session, valid)
	} else {
		f.Host.Send(asker, *m)
	}
	return nil
}

// acceptEpoch handles LEADERINFO, and answers with ACKEPOCH.
func (f *follower) acceptEpoch(epoch jute.Epoch) error {
	if err := f.checkOffer(); err != nil {
		return err
	}
	if epoch < f.current {
		f.noteEarlierEpoch(epoch)
	}
	// An observer counts in no quorum, so it may go back from an epoch that it accepted but that was never established.
	if epoch < f.current || (epoch < f.accepted && !f.isObserver()) {
		return fmt.Errorf("its epoch %d is below the accepted epoch %d", epoch, f.accepted)
	}
	current, last := f.current, f.appended
	if f.wantSnapshot && last != replication.NoHistory {
		// To get a SNAP, the learner hides its real zxid. That must not let a leader with an older history count this
		// learner, so it also claims the next epoch, which outranks any zxid of its own. A leader that is behind that
		// claim refuses it, and the next attempt tells the truth.
		current, last, f.wantSnapshot = current+1, askForSnapZxid, false
	}
	isNew := epoch > f.accepted
	if isNew {
		if ok := f.storeAcceptedEpoch(epoch); !ok {
			return nil
		}
	}
	// A member that may have lost acknowledged txns cannot confirm that the leader's history is the newest.
	// AlreadyAccepted keeps the leader from counting it.
	if !isNew || (f.mayLackAckedTxns() && !f.votedForLeader) {
		current = wire.AlreadyAccepted
	}
	f.epoch, f.stage = epoch, ackEpochSent
	data := wire.AckEpochData(current)
	if f.sharesKeyring {
		data = wire.AppendKeyringOffer(data, f.keySupport(), f.Replica.Keyring())
	}
	f.send(wire.Message{Type: wire.AckEpoch, Zxid: last, Data: data})
	return nil
}

// beginSync handles DIFF, TRUNC and SNAP.
func (f *follower) beginSync(m *wire.Message) error {
	f.Logger.Info("syncing with the leader", "sync", m.Type.String(), "peer", int64(f.master), "last", f.appended.String(), "zxid", m.Zxid.String())
	if m.Zxid < 0 || m.Zxid.Epoch() > f.epoch || (f.appended == replication.NoHistory && m.Type != wire.Snap) {
		return errUnexpected(m)
	}
	if m.Type == wire.Trunc && m.Zxid < f.appended && f.appended.Epoch() == 0 {
		return errStandaloneHistory
	}
	// A leader syncs only once a quorum has accepted its epoch, so its origin now reaches that far.
	if f.offer.ID != 0 {
		f.offer.Through = f.epoch
	}
	if err := f.checkOffer(); err != nil {
		return err
	}
	if m.Type == wire.Snap && mayHaveBegunAnew(f.offer.Origin, f.Replica.Origin(), f.appended) {
		// The old origin stays until the snapshot is in place, so that a crash in between leads to a SNAP again.
		f.Replica.SetAsideAtInstall()
	} else if ok := f.storeOrigin(f.offer.Origin); !ok {
		return nil
	}
	if f.appended == replication.NoHistory {
		if ok := f.storeIncomplete(true); !ok {
			return nil
		}
	}
	// The zxid of a DIFF only says how far the txns that follow will go, so it is not recorded.
	if m.Type != wire.Diff {
		if err := f.replaceHistory(m); err != nil {
			return err
		}
		if ok := f.storeOrigin(f.offer.Origin); !ok {
			return nil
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
	} else {
		err = f.Replica.Truncate(m.Zxid)
		if errors.Is(err, replication.ErrTruncateTooFar) {
			return f.askForSnapshot(err)
		}
	}
	if !f.diskSucceeded("applying the leader's "+m.Type.String(), err) {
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
	if epoch := batch.Last.Epoch(); epoch > f.epoch || (epoch < f.epoch && f.stage >= newLeaderAcked) {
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

// finishSync handles NEWLEADER. It stores the history before the epoch. In the other order, a crash between the two
// would leave a server that wins elections although it lacks txns.
func (f *follower) finishSync(leaderConfig []byte) error {
	if err := f.checkMaster(); err != nil {
		return err
	}
	if err := f.takeMembers(leaderConfig); err != nil {
		return err
	}
	f.Replica.Commit(f.committed)
	if ok := f.flush(); !ok {
		return nil
	}
	if ok := f.storeCurrentEpoch(f.epoch); !ok {
		return nil
	}
	f.stage, f.acknowledged = newLeaderAcked, f.committed
	f.send(wire.Message{Type: wire.Ack, Zxid: jute.NewZxid(f.epoch, 0), Data: f.termsRequest()})
	f.acknowledge(f.appended)
	return nil
}

// acknowledge sends the ACKs of the txns through logged. It sends none before the ACK of NEWLEADER, which must come
// first.
func (f *follower) acknowledge(logged jute.Zxid) {
	first := nextZxid(f.acknowledged, f.epoch)
	if f.stage >= newLeaderAcked && first <= logged && !f.isObserver() {
		f.acknowledged = logged
		f.send(wire.Message{Type: wire.Ack, First: first, Zxid: logged})
	}
}

// serve ends the sync.
func (f *follower) serve() {
	// By now the leader has sent every txn that this server once acknowledged, committed or not, so its history is
	// complete again.
	if f.incomplete {
		if ok := f.flush(); !ok {
			return
		}
		if ok := f.storeIncomplete(false); !ok {
			return
		}
	}
	if !f.sharesKeyring {
		if ok := f.useJavaPasswords(); !ok {
			return
		}
	}
	f.stage = upToDate
	f.send(wire.Message{Type: wire.Ack, Zxid: jute.NewZxid(f.epoch, 0)})
	if f.ObserverMasters && !f.isObserver() {
		relay := newObserverRelay(f.Host.Uplink(f.link))
		f.service = f.Replica.Follow(false, f.tracing(), relay)
		f.observerMaster = newObserverMaster(f, relay)
	} else {
		f.service = f.Replica.Follow(f.isObserver(), f.tracing(), f.Host.Uplink(f.link))
	}
	f.counters.SyncTime.Add(f.now - f.changedAt)
	f.enterService()
}

// answerPing tells the leader which sessions have been heard from since its last PING.
func (f *follower) answerPing(zxid jute.Zxid) {
	if f.stage < barrierSent {
		return
	}
	var touches []replication.Touch
	if f.stage == upToDate {
		touches = f.service.Touches()
	}
	if f.observerMaster != nil {
		touches = append(touches, f.observerMaster.relay.takeTouches()...)
	}
	for more := true; more; more = len(touches) > 0 {
		count := min(len(touches), wire.MaxTouches)
		f.send(wire.Message{Type: wire.Ping, Zxid: zxid, Data: wire.TouchData(touches[:count])})
		touches = touches[count:]
	}
}
