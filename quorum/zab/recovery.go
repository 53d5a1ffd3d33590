package zab

import (
	"errors"
	"fmt"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// After `rookery recover`, the lost members may return. They are a majority of the old membership, so they could serve
// beside the new ensemble, and other machines may have their ids by now. So every member stores the latest recovery
// that it has heard of, and sends it with each vote:
//   - A voter whose history is from before that recovery stops, and stops again at each start. It keeps its files.
//   - A leader keeps calling the voters that do not follow it, so that a second ensemble ends when a partition does.
//   - The new ensemble follows no leader from before the recovery. Java, which cannot stop itself, may elect one.

// callAbsentTicks is how often a leader calls the voters that do not follow it.
const callAbsentTicks = 5

var errSecondEnsemble = errors.New("it is part of a second ensemble, with the data from before the recovery; stop its members, and empty them")

// recovered is the state of a Node that has to do with recoveries.
type recovered struct {
	recovery   replication.Recovery
	nextCallAt Instant
}

func (n *Node) isLeftBehindBy(recovery replication.Recovery) bool {
	return recovery.Epoch != 0 && recovery.LeavesBehind(n.Replica.History().Last(), n.current)
}

// loadRecovery reports whether the Node may start.
func (n *Node) loadRecovery() bool {
	n.recovery = n.Replica.Recovery()
	if n.recovery != n.recoveryToSend() {
		n.recovery = replication.Recovery{}
		return n.diskSucceeded("forgetting the recovery", n.Replica.SetRecovery(n.recovery))
	}
	n.stopIfLeftBehind()
	return !n.stopped
}

// recoveryToSend is zero for an empty member, which also forgets a recovery at each start. If the recovered data is
// lost too, the operator may let such members begin anew, and the recovery must not stop them afterwards.
func (n *Node) recoveryToSend() replication.Recovery {
	if n.recovery.Epoch == 0 || (n.current == 0 && n.Replica.History().Last() <= 0) {
		return replication.Recovery{}
	}
	return n.recovery
}

// stopIfLeftBehind spares an observer, which can elect nobody, and takes the new leader's tree like any learner.
func (n *Node) stopIfLeftBehind() {
	if !n.stopped && !n.isObserver() && n.isLeftBehindBy(n.recovery) {
		n.Stop()
		n.Host.Fail(fmt.Errorf("at %v: %w", n.Replica.History().Last(), replication.ErrLeftBehind))
	}
}

// HearOfRecovery handles the recovery that another server knows of.
func (n *Node) HearOfRecovery(recovery replication.Recovery) {
	if n.stopped || recovery.Epoch <= n.recovery.Epoch {
		return
	}
	if n.isLeftBehindBy(recovery) && !recovery.Concerns(n.Replica.Origin()) {
		return
	}
	if stored := n.diskSucceeded("storing the recovery", n.Replica.SetRecovery(recovery)); stored {
		n.recovery = recovery
		n.stopIfLeftBehind()
	}
}

// screen comes before all else that is done with a notification, and reports whether to go on with it.
func (n *Node) screen(from membership.ServerID, notification *wire.Notification) bool {
	n.HearOfRecovery(notification.Recovery)
	if n.stopped {
		return false
	}
	if notification.State != wire.Looking && n.recovery.LeavesBehind(notification.Zxid, jute.Epoch(max(notification.Epoch, 0))) {
		n.reportOnce("a member from before the recovery is back", from, errSecondEnsemble)
		return false
	}
	return true
}

// hearsUnusedRecovery is true while the survivor stands for election with the very state that was recovered. The new
// ensemble has then acknowledged nothing, so an empty member has forgotten nothing, and need not wait for every voter.
func (n *Node) hearsUnusedRecovery() bool {
	for _, p := range n.otherVoters() {
		if n.recovery.Epoch != 0 && n.takesPart(p) && p.latest.Leader == p.id && p.latest.Epoch == int64(n.recovery.Epoch) {
			return true
		}
	}
	return false
}

// callAbsentVoters sends a serving leader's vote to the voters that do not follow it. Servers that have a leader send
// no other votes, so two ensembles would otherwise never hear of each other.
func (l *leader) callAbsentVoters() {
	interval := callAbsentTicks * l.Tick
	if l.phase != broadcasting || l.now < max(l.nextCallAt, l.changedAt+interval) {
		return
	}
	l.nextCallAt = l.now + interval
	for _, p := range l.otherVoters() {
		if l.voter(p.id) == nil {
			l.sendVote(p.id)
		}
	}
}
