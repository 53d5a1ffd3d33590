package zab

import (
	"cmp"
	"errors"
	"slices"

	"rookery/internal/model/membership"
	"rookery/quorum/wire"
)

// A quorum is safe because one of its members remembers each commit. A member that has lost
// its disk remembers nothing, so until a leader has caught it up it is incomplete:
//   - It abstains, and follows only a leader that a quorum has settled on without it.
//   - If every voter takes part it votes, but only for a history as new as any that it has heard of.
//
// An empty member cannot tell a lost disk from a new ensemble, until it hears of a history.

// takingPart is how long a voter counts as taking part after it last said that it was looking.
const takingPart = 3 * slowestResend

var errHistoryElsewhere = errors.New("another server has a history, and this one is empty")

func compareHistories(a, b wire.Vote) int {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Zxid, b.Zxid))
}

func (n *Node) storeIncomplete(incomplete bool) bool {
	if incomplete != n.incomplete && !n.survives("storing whether the history is complete", n.Replica.SetIncomplete(incomplete)) {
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
	// An epoch that this server has accepted, and that has no txn, is only an attempt to start.
	hasHistory := p.said.Zxid > 0 || p.said.Epoch > int64(n.accepted)
	settled := n.State() != wire.Looking
	if !hasHistory || (settled && (p.said.State != wire.Looking || compareHistories(p.said.Vote, n.vote) <= 0)) {
		return
	}
	if n.storeIncomplete(true) && settled {
		n.look(errHistoryElsewhere)
	}
}

// otherVoters returns the voters of the committed membership, but for this server.
func (n *Node) otherVoters() []*peer {
	var others []*peer
	for _, id := range slices.DeleteFunc(n.Members.Voters(), func(id membership.ServerID) bool { return id == n.ID }) {
		others = append(others, n.peer(id))
	}
	return others
}

// mayHaveForgotten is false for a server that is only joining: the old voters remember for it.
func (n *Node) mayHaveForgotten() bool { return n.incomplete && n.isVoter() }

func (n *Node) mustAbstain() bool {
	return n.mayHaveForgotten() && slices.ContainsFunc(n.otherVoters(), func(p *peer) bool { return !n.takesPart(p) })
}

// takesPart is true for a peer that is looking, or has just settled on the Node's own vote.
// Any other shows the history that its leader was elected with, and may have logged much since.
func (n *Node) takesPart(p *peer) bool {
	return p.heard && n.now < p.lookingUntil && (p.said.State == wire.Looking || n.agrees(p.id))
}

// abstain shows this server's history and backs nobody. Every looking voter answers a vote of round 0.
func (n *Node) abstain() {
	n.abstaining, n.round, n.vote, n.decideAt = true, 0, n.own, never
	n.vote.Leader = nobody
}

// reviewAbstention follows the voters as they come and go during an election.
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
	n.tellVoters()
}

// mayBack reports whether the vote is safe for this server to settle on.
func (n *Node) mayBack(vote wire.Vote) bool {
	return !n.mayHaveForgotten() || !slices.ContainsFunc(n.otherVoters(), func(p *peer) bool {
		return p.said.Zxid >= 0 && compareHistories(p.said.Vote, vote) > 0
	})
}

// sayWhyNoVote explains a wait that only an absent server or the operator can end.
func (n *Node) sayWhyNoVote() {
	if n.abstaining && !n.explained && n.now-n.changedAt > takingPart {
		n.explained = true
		n.Logger.Warn("this server may lack acknowledged writes, so it votes only if every voter takes part; " +
			"start the others, or to go on without their data, create the file initialize in dataLogDir and restart")
	}
}
