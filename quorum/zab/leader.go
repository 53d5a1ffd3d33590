package zab

import (
	"errors"
	"fmt"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// phase is how far a leader has come. Each ends when a quorum has answered.
type phase int

const (
	choosingEpoch phase = iota
	proposingEpoch
	synchronising
	broadcasting
)

// leader is the Node while it leads.
type leader struct {
	broadcaster
	giveUpAt Instant
	// deferred holds the calls that wait while the leader is paused. The sequence stage's limit on requests in
	// flight bounds it.
	deferred []deferred
	// exhausted means that the epoch has no zxid left.
	exhausted bool
	// wanted is the last round of PINGs that a sync waits for. See confirm.go.
	wanted round
	// ownSyncs are the unanswered syncs of this server's own clients. The limit on requests in flight bounds them.
	ownSyncs []ownSync
	// strangers are the voters whose histories have another origin. See origin.go.
	strangers []membership.ServerID
	// supportedUntil is supportEnds at the last check.
	supportedUntil Instant
	// The leader's own log has been at logWasAt, and behind the committed txns, since logMovedAt.
	logWasAt   jute.Zxid
	logMovedAt Instant
	// stepDown is nil unless one is under way.
	stepDown *stepDown
}

func newLeader(n *Node) *leader {
	return &leader{broadcaster: newBroadcaster(n, n.own.Zxid), giveUpAt: n.now + n.initTimeout()}
}

// hasQuorum reports whether this server and the voting learners that pass test make a quorum.
func (l *leader) hasQuorum(test func(*learner) bool) bool {
	return l.isQuorum(func(id membership.ServerID) bool {
		voter := l.voter(id)
		return id == l.ID || (voter != nil && test(voter))
	})
}

func (l *leader) voter(id membership.ServerID) *learner {
	for _, candidate := range l.learners {
		if candidate.stage > connected && !candidate.observer && candidate.ID == id {
			return candidate
		}
	}
	return nil
}

// promised reports whether a learner's ACKEPOCH counts towards the quorum for the new epoch. It does not if the learner
// had accepted that epoch before, since another leader may have counted it. Nor does it if the learner has lost its
// data, since it then cannot confirm that the leader's history is the newest.
func (l *learner) promised() bool {
	return l.stage >= ackEpochSent && l.currentEpoch != wire.AlreadyAccepted && l.last != replication.NoHistory
}

// advance takes the leader, and then each learner, as far as the answers so far allow.
func (l *leader) advance() {
	if l.phase == choosingEpoch && l.hasQuorum(func(v *learner) bool { return v.stage >= infoSent }) {
		if ok := l.chooseEpoch(); !ok {
			return
		}
	}
	if l.phase == proposingEpoch && l.hasQuorum((*learner).promised) {
		if ok := l.beginEpoch(); !ok {
			return
		}
	}
	if l.phase == synchronising && l.hasQuorum(func(v *learner) bool { return v.stage >= newLeaderAcked }) {
		if ok := l.finishChange(); !ok {
			return
		}
		if ok := l.storeIncomplete(false); !ok {
			return
		}
		if ok := l.openKeyring(); !ok {
			return
		}
		l.phase = broadcasting
		l.publishRoster()
		l.sequencer = l.Replica.Lead(jute.NewZxid(l.epoch, 1), l.tracing(), l.newHandle())
		l.enterService()
	}
	for _, to := range l.learners {
		switch {
		case to.stage == infoSent && l.phase >= proposingEpoch:
			if ok := l.offerEpoch(to); !ok {
				return
			}
		case to.stage == ackEpochSent && l.phase >= synchronising:
			l.beginSync(to)
		case to.stage == newLeaderAcked:
			l.admit(to)
		}
	}
	l.checkSupport()
}

// chooseEpoch picks an epoch above any that the quorum has accepted. It reports whether the Node still runs.
func (l *leader) chooseEpoch() bool {
	highest := l.accepted
	for _, from := range l.learners {
		if from.stage == infoSent {
			highest = max(highest, from.acceptedEpoch)
		}
	}
	l.epoch, l.phase = highest+1, proposingEpoch
	l.origin = l.chooseOrigin()
	return l.storeAcceptedEpoch(l.epoch) && l.stampVersion()
}

// offerEpoch sends LEADERINFO to a learner. It reports whether the Node still leads.
func (l *leader) offerEpoch(to *learner) bool {
	if err := checkOrigins(l.origin, to.Origin, to.Last); err != nil {
		l.sendLeaderInfo(to) // The learner refuses it, and tells its operator why.
		return l.noteStranger(to.ID, err)
	}
	// A voter may have accepted a later epoch from a leader that never established it. It cannot follow this epoch, so
	// this leader starts over with a higher one. But if the voter's history is itself from a later epoch, this ensemble
	// has lost data that the voter holds, and the voter is left to refuse.
	if !to.observer && (l.Store != nil || l.isOrWillBeVoter(to.ID)) && to.acceptedEpoch > l.epoch && l.peer(to.ID).heard && l.peer(to.ID).latest.Epoch <= int64(l.epoch) {
		if ok := l.storeAcceptedEpoch(to.acceptedEpoch); ok {
			l.startElection(fmt.Errorf("server %d has accepted the later epoch %d", to.ID, to.acceptedEpoch))
		}
		return false
	}
	l.sendLeaderInfo(to)
	return true
}

// epochAccepted handles ACKEPOCH, and refuses a learner whose history is ahead of the leader's.
func (l *leader) epochAccepted(from *learner, m *wire.Message) (err error) {
	from.currentEpoch, err = wire.ParseAckEpoch(m.Data)
	if err != nil {
		return err
	}
	if err := l.readOffer(from, m.Data); err != nil {
		return err
	}
	from.stage, from.last = ackEpochSent, m.Zxid
	ahead := from.currentEpoch > l.current || (from.currentEpoch == l.current && from.last > l.proposed)
	// A server that votes only in the proposed membership may be ahead. It cannot lead, and it holds no committed txn
	// that the old voters lack.
	ahead = ahead && (l.Store == nil || l.Members.CanLead(from.ID))
	if (l.phase == proposingEpoch && from.promised() && ahead) || from.last > max(l.proposed, jute.NewZxid(l.epoch, 0)) {
		return fmt.Errorf("its history (epoch %d, zxid %v) is ahead of the leader's (epoch %d, zxid %v)",
			int32(from.currentEpoch), from.last, l.current, l.proposed)
	}
	l.advance()
	return nil
}

// beginEpoch applies the whole history, as a restart would, so that any snapshot
// sent from now on holds all that earlier leaders committed. No client sees it
// before a quorum has it too.
func (l *leader) beginEpoch() bool {
	l.phase = synchronising
	l.Replica.Commit(l.proposed)
	l.origin.Through = l.epoch
	l.traceFromCurrentEpoch()
	return l.flush() && l.storeCurrentEpoch(l.epoch) && l.storeOrigin(l.origin)
}

// admit sends UPTODATE to a learner that has acknowledged NEWLEADER, once every txn in its tree is committed.
func (l *leader) admit(to *learner) {
	if l.phase == broadcasting && to.held <= l.committed {
		// The roster is published first. Otherwise a reconfig request from this very learner could find the learner
		// absent.
		to.stage = upToDate
		l.publishRoster()
		l.sendUpToDate(to)
		if l.confirmed < l.asked {
			l.sendPing(to)
		}
	}
}

// checkSupport steps down if the leader has no quorum and cannot expect one.
// It reports whether the Node still leads.
func (l *leader) checkSupport() bool {
	var cause error
	switch {
	case l.phase == broadcasting:
		l.supportedUntil = l.supportEnds(nil)
		if l.now >= l.supportedUntil {
			cause = errors.New("the leader has lost its quorum")
		}
	case !l.isQuorum(l.mayJoin):
		cause = errors.New("too few voters are left to follow this server")
	case l.now >= l.giveUpAt && !l.hasQuorum(func(v *learner) bool { return v.stage >= syncing }):
		cause = errors.New("no quorum joined in time")
	}
	if cause != nil {
		l.startElection(cause)
	}
	return cause == nil
}

// mayJoin reports whether a voter has joined this leader or may still do so.
func (l *leader) mayJoin(id membership.ServerID) bool {
	if id == l.ID {
		return true
	}
	if voter := l.voter(id); voter != nil {
		return l.phase != proposingEpoch || voter.stage != ackEpochSent || voter.promised()
	}
	p := l.peer(id)
	return !p.down && !l.hasLeft(p)
}
