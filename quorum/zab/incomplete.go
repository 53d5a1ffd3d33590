package zab

import (
	"cmp"
	"errors"
	"slices"

	"rookery/internal/model/membership"
	"rookery/quorum/wire"
)

// Quorums are safe because any two share a member, which remembers each commit. A member that has lost its disk
// remembers nothing, so it is marked incomplete until a leader has brought it up to date. Meanwhile:
//   - It abstains, and follows only a leader that a quorum has elected without it.
//   - If every voter takes part in the election it does vote, but only for a history as new as any that it has heard
//     of.
//
// A member with no data cannot tell a lost disk from a new ensemble, until it hears that another server has a history.

// lookingTimeout is how long a voter counts as taking part after it last said that it was looking.
const lookingTimeout = 3 * slowestResend

var errHistoryElsewhere = errors.New("another server has a history, and this one is empty")

func compareHistories(a, b wire.Vote) int {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Zxid, b.Zxid))
}

func (n *Node) storeIncomplete(incomplete bool) bool {
	if incomplete == n.incomplete {
		return true
	}
	err := n.Replica.SetIncomplete(incomplete)
	if !n.diskSucceeded("storing whether the history is complete", err) {
		return false
	}
	n.incomplete = incomplete
	return true
}

// noteHistory makes an empty member incomplete if a peer's notification shows that the ensemble is not new.
func (n *Node) noteHistory(p *peer) {
	if n.own.Zxid != 0 || n.current != 0 || n.incomplete || n.Initialized {
		return
	}
	// An epoch that this server has accepted, and that has no txn, was only an earlier attempt to start a new ensemble.
	hasHistory := p.latest.Zxid > 0 || p.latest.Epoch > int64(n.accepted)
	settled := n.State() != wire.Looking
	if !hasHistory || (settled && (p.latest.State != wire.Looking || compareHistories(p.latest.Vote, n.vote) <= 0)) {
		return
	}
	stored := n.storeIncomplete(true)
	if stored && settled {
		n.startElection(errHistoryElsewhere)
	}
}

// otherVoters returns the voters of the committed membership, except this server.
func (n *Node) otherVoters() []*peer {
	var others []*peer
	for _, id := range slices.DeleteFunc(n.Members.Voters(), func(id membership.ServerID) bool { return id == n.ID }) {
		others = append(others, n.peer(id))
	}
	return others
}

// mayLackAckedTxns is true for an incomplete voter. A server that is only joining has acknowledged nothing that the old
// voters lack.
func (n *Node) mayLackAckedTxns() bool { return n.incomplete && n.isVoter() }

func (n *Node) mustAbstain() bool {
	if n.staysOut && n.isVoter() {
		return true
	}
	return n.mayLackAckedTxns() && !n.hearsUnusedRecovery() && slices.ContainsFunc(n.otherVoters(), func(p *peer) bool { return !n.takesPart(p) })
}

// takesPart is true for a peer that is looking, or has just ended the election with the Node's own vote. Any other
// peer's notification shows only the history with which its leader was elected, and it may have logged much since.
func (n *Node) takesPart(p *peer) bool {
	return p.heard && n.now < p.lookingUntil && (p.latest.State == wire.Looking || n.agrees(p.id))
}

// abstain makes the vote show this server's history but name no leader. It uses round 0, because every looking voter
// answers a vote from an earlier round.
func (n *Node) abstain() {
	n.abstaining, n.round, n.vote, n.decideAt = true, 0, n.own, never
	n.vote.Leader = nobody
}

// reviewAbstention starts or stops abstaining as voters come and go during an election.
func (n *Node) reviewAbstention() {
	switch must := n.mustAbstain(); {
	case must == n.abstaining:
		return
	case must:
		n.abstain()
	default:
		n.abstaining, n.round, n.vote = false, 1, n.own
		n.adoptHeard()
	}
	n.sendVoteToVoters()
}

// mayVoteFor is false if this server is incomplete and has heard of a newer history than the vote's.
func (n *Node) mayVoteFor(vote wire.Vote) bool {
	return !n.mayLackAckedTxns() || !slices.ContainsFunc(n.otherVoters(), func(p *peer) bool {
		return p.latest.Zxid >= 0 && compareHistories(p.latest.Vote, vote) > 0
	})
}

// explainAbstention logs, once, why the election is stuck. Only an absent server or the operator can end that wait.
func (n *Node) explainAbstention() {
	if n.abstaining && !n.staysOut && !n.explained && n.now-n.changedAt > lookingTimeout {
		n.explained = true
		n.Logger.Warn("this server may lack acknowledged writes, so it votes only if every voter takes part; " +
			"start the others, or to go on without their data, create the file initialize in dataLogDir and restart")
	}
}
