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
	source
	giveUpAt Instant
	// deferred waits for a reconfiguration to commit. The sequencer's credits bound it.
	deferred []deferred
	// exhausted means that the epoch has no zxid left.
	exhausted bool
	// wanted is the last round that a sync waits for.
	wanted round
	// ownSyncs are those of this server's clients. The sequencer's credits bound them.
	ownSyncs []ownSync
}

func newLeader(n *Node) *leader {
	return &leader{source: newSource(n, n.own.Zxid), giveUpAt: n.now + n.initTimeout()}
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

// promised reports whether a learner's ACKEPOCH counts. One that had accepted the
// epoch before may have been counted by another leader, and one without data cannot
// vouch that this history is the newest.
func (l *learner) promised() bool {
	return l.stage >= accepted && l.currentEpoch != wire.AlreadyAccepted && l.last != replication.NoHistory
}

// advance takes the leader, and then each learner, as far as the answers so far allow.
func (l *leader) advance() {
	if l.phase == choosingEpoch && l.hasQuorum(func(v *learner) bool { return v.stage >= greeting }) && !l.chooseEpoch() {
		return
	}
	if l.phase == proposingEpoch && l.hasQuorum((*learner).promised) && !l.beginEpoch() {
		return
	}
	if l.phase == synchronising && l.hasQuorum(func(v *learner) bool { return v.stage >= synced }) {
		if !l.finishChange() || !l.storeIncomplete(false) || !l.openKeyring() {
			return
		}
		l.phase = broadcasting
		l.report()
		l.sequencer = l.Replica.Lead(jute.NewZxid(l.epoch, 1), l.newHandle())
		l.enterService()
	}
	for _, to := range l.learners {
		switch {
		case to.stage == greeting && l.phase >= proposingEpoch:
			if !l.offerEpoch(to) {
				return
			}
		case to.stage == accepted && l.phase >= synchronising:
			l.beginSync(to)
		case to.stage == synced:
			l.admit(to)
		}
	}
	l.checkSupport()
}

func (l *leader) chooseEpoch() bool {
	highest := l.accepted
	for _, from := range l.learners {
		if from.stage == greeting {
			highest = max(highest, from.acceptedEpoch)
		}
	}
	l.epoch, l.phase = highest+1, proposingEpoch
	return l.storeAcceptedEpoch(l.epoch) && l.stampVersion()
}

// offerEpoch reports whether the Node still leads.
func (l *leader) offerEpoch(to *learner) bool {
	// A voter that accepted a later epoch, which never began, can follow only a leader
	// beyond it. One whose history is itself from a later epoch is left to refuse:
	// this ensemble has lost data that it holds.
	if !to.observer && (l.Store != nil || l.hasSay(to.ID)) && to.acceptedEpoch > l.epoch && l.peer(to.ID).heard && l.peer(to.ID).said.Epoch <= int64(l.epoch) {
		if l.storeAcceptedEpoch(to.acceptedEpoch) {
			l.look(fmt.Errorf("server %d has accepted the later epoch %d", to.ID, to.acceptedEpoch))
		}
		return false
	}
	l.tellEpoch(to)
	return true
}

func (l *leader) epochAccepted(from *learner, m *wire.Message) (err error) {
	from.currentEpoch, err = wire.ParseAckEpoch(m.Data)
	if err != nil {
		return err
	}
	if err := l.readOffer(from, m.Data); err != nil {
		return err
	}
	from.stage, from.last = accepted, m.Zxid
	ahead := from.currentEpoch > l.current || (from.currentEpoch == l.current && from.last > l.proposed)
	// A server that counts only in the proposed membership cannot lead, and holds nothing committed that the old voters lack.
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
	return l.flush() && l.storeCurrentEpoch(l.epoch)
}

// admit lets a synced learner serve, once nothing in its tree is uncommitted.
func (l *leader) admit(to *learner) {
	if l.phase == broadcasting && to.held <= l.committed {
		// The roster comes first, or a request from this very learner could find it absent.
		to.stage = joined
		l.report()
		l.letServe(to)
		if l.confirmed < l.asked {
			l.ask(to)
		}
	}
}

// checkSupport steps down if the leader has no quorum and cannot expect one.
// It reports whether the Node still leads.
func (l *leader) checkSupport() bool {
	var cause error
	switch {
	case l.phase == broadcasting:
		if !l.hasQuorum(func(v *learner) bool { return v.stage >= syncing && l.now-v.heard < l.syncTimeout() }) {
			cause = errors.New("the leader has lost its quorum")
		}
	case !l.isQuorum(l.mayJoin):
		cause = errors.New("too few voters are left to follow this server")
	case l.now >= l.giveUpAt && !l.hasQuorum(func(v *learner) bool { return v.stage >= syncing }):
		cause = errors.New("no quorum joined within initLimit")
	}
	if cause != nil {
		l.look(cause)
	}
	return cause == nil
}

func (l *leader) mayJoin(id membership.ServerID) bool {
	if id == l.ID {
		return true
	}
	if voter := l.voter(id); voter != nil {
		return l.phase != proposingEpoch || voter.stage != accepted || voter.promised()
	}
	p := l.peer(id)
	return !p.down && !l.hasLeft(p)
}
