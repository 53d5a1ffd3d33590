package zab

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/quorum/wire"
)

const (
	// finalizeWait gives a voter that has not been heard the chance to bring a better vote.
	finalizeWait = 200 * time.Millisecond
	// A Java voter starts its own wait again at every message, so voters resend more slowly than that.
	firstVoterResend    = 250 * time.Millisecond
	firstObserverResend = 25 * time.Millisecond
	slowestResend       = time.Second

	// nobody is the first choice of a server that cannot lead.
	nobody membership.ServerID = math.MinInt64
)

// election is the state of fast leader election. Once the Node has a role, vote
// and round are those that it settled on.
type election struct {
	round int64
	vote  wire.Vote
	// own is the vote for this server. Its zxid is that of the flushed log.
	own wire.Vote
	// peers is in order of first contact. The host bounds how many strangers it reports.
	peers []*peer

	resendAt, decideAt Instant
	resendEvery        time.Duration
	// abstaining is true while an incomplete server withholds its vote, and explained once it has said so.
	abstaining, explained bool
	// backed is true if the Node settled by its own vote, and did not join what others had settled on.
	backed bool
}

// peer is what is known of another server from the election port.
type peer struct {
	id membership.ServerID
	// said is its latest notification, if heard.
	said   wire.Notification
	saidAt Instant
	heard  bool
	// lookingUntil is when its last word of looking for a leader grows stale.
	lookingUntil Instant
	// newLink lasts until a link's first notification, which Java may be repeating from long ago.
	newLink bool
	// down means that it could not be dialled. lost means that it was our leader
	// and has said nothing since. Neither is worth waiting for.
	down, lost bool
}

func (n *Node) peer(id membership.ServerID) *peer {
	for _, p := range n.peers {
		if p.id == id {
			return p
		}
	}
	n.peers = append(n.peers, &peer{id: id})
	return n.peers[len(n.peers)-1]
}

// State returns the Node's role.
func (n *Node) State() wire.State {
	switch {
	case n.leading != nil:
		return wire.Leading
	case n.following == nil:
		return wire.Looking
	case n.isObserver():
		return wire.Observing
	default:
		return wire.Following
	}
}

// canVote is false for a voter that has lost its data, and may have lost txns that it acknowledged.
// A server that is not a member repeats the best vote, since a change that it has not heard of may need it.
func (n *Node) canVote() bool {
	return !n.isObserver() && n.own.Zxid != replication.NoHistory && !n.abstaining
}

// standDown leaves the Node's role and works out its own vote. It reports whether the Node still runs.
func (n *Node) standDown() bool {
	n.resign()
	n.changedAt = n.now
	// Whatever is still queued for the log must be in the zxid that we vote with.
	if !n.flush() {
		return false
	}
	n.own = wire.Vote{Leader: n.ID, Zxid: n.Replica.History().Last(), Epoch: int64(n.current)}
	if n.isObserver() {
		n.own = wire.Vote{Leader: nobody, Zxid: math.MinInt64, Epoch: math.MinInt64}
	} else if !n.isVoter() {
		n.own.Leader = nobody
	}
	return true
}

// look starts an election.
func (n *Node) look(reason error) {
	if !n.standDown() {
		return
	}
	n.round++
	if !n.isVoter() && !n.isObserver() {
		n.round = 0 // Java's voters would not follow it into a later round.
	}
	n.vote, n.decideAt, n.trustUntil = n.own, never, 0
	n.abstaining, n.explained = false, false
	n.counters.Elections++
	n.Logger.Info("role changed", "role", wire.Looking.String(), "round", n.round, "reason", reason.Error())

	// A peer that noticed the same failure a moment sooner has already sent its vote.
	for _, p := range n.peers {
		p.heard = p.heard && p.said.State == wire.Looking && n.now-p.saidAt < finalizeWait
	}
	if n.mustAbstain() {
		n.abstain()
	}
	n.adoptHeard()
	n.resendEvery = firstVoterResend
	if !n.isVoter() {
		n.resendEvery = firstObserverResend
	}
	n.tellVoters()
	n.tally()
}

func (n *Node) adoptHeard() {
	for _, p := range n.peers {
		if p.heard && p.said.State == wire.Looking && n.counts(p) {
			n.adopt(p.said)
		}
	}
}

func (n *Node) tell(id membership.ServerID) {
	n.Host.SendVote(id, wire.Notification{Vote: n.vote, State: n.State(), Round: n.round, Config: n.configText})
}

func (n *Node) tellVoters() {
	n.resendAt = n.now + n.resendEvery
	for _, member := range n.Members.Members {
		if !member.Observer && member.ID != n.ID {
			n.tell(member.ID)
		}
	}
	if n.Next != nil {
		for _, id := range n.Next.Voters() {
			if id != n.ID && !n.Members.IsVoter(id) {
				n.tell(id)
			}
		}
	}
}

// tellSeekers saves the servers that are still looking from having to ask again.
func (n *Node) tellSeekers() {
	for _, p := range n.peers {
		if !n.isObserver() && p.heard && p.said.State == wire.Looking {
			n.tell(p.id)
		}
	}
}

// PeerUp reports a new election link.
func (n *Node) PeerUp(id membership.ServerID) {
	if n.stopped {
		return
	}
	p := n.peer(id)
	p.down, p.newLink = false, true
	if looking := n.State() == wire.Looking; (looking && n.hasSay(id)) || (!looking && !n.isObserver()) {
		n.tell(id)
	}
}

// PeerLost reports that an election link has closed. If the Node has no leader
// in service it tries again, and so learns whether the peer is down.
func (n *Node) PeerLost(id membership.ServerID) {
	if n.stopped {
		return
	}
	if !n.hasSay(id) {
		n.peers = slices.DeleteFunc(n.peers, func(p *peer) bool { return p.id == id })
	} else if !n.inService() {
		n.tell(id)
	}
}

// PeerDown reports that a server's election port could not be dialled.
func (n *Node) PeerDown(id membership.ServerID) {
	if n.stopped || !n.hasSay(id) || n.now < n.trustUntil {
		return
	}
	p := n.peer(id)
	p.down, p.heard = true, false
	if n.leading != nil {
		n.leading.checkSupport()
	} else if n.following == nil {
		n.tally()
	}
}

// Notify handles a notification from another server.
func (n *Node) Notify(from membership.ServerID, said wire.Notification) {
	if !n.stopped {
		n.compareMembers(from, &said)
	}
	if n.stopped {
		return
	}
	said.Config = nil
	p := n.peer(from)
	repeated := p.heard && p.said.Vote == said.Vote && p.said.Round == said.Round
	if said.State == wire.Looking && !p.newLink {
		p.lookingUntil = n.now + takingPart
	}
	*p = peer{id: from, said: said, saidAt: n.now, heard: true, lookingUntil: p.lookingUntil}
	n.noteHistory(p)
	if n.stopped {
		return
	}
	if n.State() != wire.Looking {
		n.notifySettled(p)
		return
	}
	n.reviewAbstention()
	if n.counts(p) && said.State == wire.Looking {
		switch {
		case n.adopt(said):
			n.tellVoters()
		case said.Round < n.round && n.hasSay(n.ID), !repeated && n.beats(n.vote, said.Vote):
			// It missed our vote, perhaps because it was still following.
			n.tell(from)
		}
	}
	n.tally()
}

func (n *Node) notifySettled(p *peer) {
	if f := n.following; f != nil && f.leader == p.id && f.stage == greeting && n.hasLeft(p) {
		f.leave(errors.New("the elected server is not going to lead"))
		return
	}
	if n.leading != nil && !n.leading.checkSupport() {
		return
	}
	if p.said.State == wire.Looking && !n.isObserver() {
		n.tell(p.id)
	}
}

// hasLeft reports whether a peer has moved on from the vote that the Node settled on.
func (n *Node) hasLeft(p *peer) bool {
	switch {
	case !p.heard:
		return false
	case p.said.State != wire.Looking:
		return p.said.Leader != n.vote.Leader
	case p.said.Round == n.round:
		return p.said.Leader != n.vote.Leader && n.beats(p.said.Vote, n.vote)
	default:
		return p.said.Round > n.round
	}
}

// counts reports whether a peer's latest notification may sway this server's vote.
func (n *Node) counts(p *peer) bool {
	return n.canVote() && n.hasSay(p.id) && (n.Members.IsVoter(p.said.Leader) || p.said.Leader == nobody) && p.said.Zxid >= 0
}

func (n *Node) beats(a, b wire.Vote) bool {
	order := cmp.Or(compareHistories(a, b), cmp.Compare(a.Leader, b.Leader))
	return n.Members.CanLead(a.Leader) && (order > 0 || !n.Members.CanLead(b.Leader))
}

// adopt takes a later round or a better vote, and reports whether it did.
func (n *Node) adopt(said wire.Notification) (changed bool) {
	if said.Round > n.round {
		n.round, n.vote, changed = said.Round, n.own, true
	}
	if said.Round == n.round && n.beats(said.Vote, n.vote) {
		n.vote, changed = said.Vote, true
	}
	if changed {
		n.decideAt = never
	}
	return changed
}

// tally ends the election if it can.
func (n *Node) tally() {
	if leader := n.settledLeader(); leader != nil {
		n.round, n.vote, n.backed = leader.said.Round, leader.said.Vote, false
		n.settle()
		return
	}
	n.reviewAbstention()
	// A proposed membership matters only if the winner holds it.
	if !n.canVote() || !n.Members.IsVoter(n.vote.Leader) || !n.mayBack(n.vote) ||
		!n.Members.IsQuorum(n.agrees) || (n.vote.Leader == n.ID && !n.isQuorum(n.agrees)) {
		n.decideAt = never
		return
	}
	awaited := func(m membership.Member) bool {
		return !m.Observer && !n.agrees(m.ID) && !n.peer(m.ID).down && !n.peer(m.ID).lost
	}
	if n.now >= n.decideAt || !slices.ContainsFunc(n.Members.Members, awaited) {
		n.backed = true
		n.settle()
		return
	}
	n.decideAt = min(n.decideAt, n.now+finalizeWait)
}

func (n *Node) agrees(id membership.ServerID) bool {
	if id == n.ID {
		return true
	}
	p := n.peer(id)
	return p.heard && p.said.Round == n.round && p.said.Vote == n.vote
}

// settledLeader finds a server that says it leads, and that a quorum has settled on.
func (n *Node) settledLeader() *peer {
	for _, candidate := range n.peers {
		if !candidate.heard || candidate.said.State != wire.Leading || candidate.said.Leader != candidate.id || !n.Members.IsVoter(candidate.id) {
			continue
		}
		backs := func(id membership.ServerID) bool {
			return slices.ContainsFunc(n.peers, func(p *peer) bool {
				return p.id == id && p.heard && p.said.State != wire.Looking && p.said.Leader == candidate.id
			})
		}
		if n.Members.IsQuorum(backs) {
			return candidate
		}
	}
	return nil
}

func (n *Node) settle() {
	n.counters.ElectionTime.Add(n.now - n.changedAt)
	n.changedAt = n.now
	if n.vote.Leader == n.ID {
		n.leading = newLeader(n)
	} else {
		n.dismissLearners()
		n.following = newFollower(n)
	}
	n.Logger.Info("role changed", "role", n.State().String(), "leader", int64(n.vote.Leader), "round", n.round)
	n.tellSeekers()
	if n.leading != nil {
		n.leading.advance()
	}
}

// enterService puts the new epoch in the vote. A Java server that joins later
// needs a quorum to agree on it.
func (n *Node) enterService() {
	n.vote.Epoch, n.failedJoins, n.wantSnapshot = int64(n.current), 0, false
	n.changedAt = n.now
	n.Logger.Info("serving", "role", n.State().String(), "leader", int64(n.vote.Leader), "epoch", n.vote.Epoch)
	n.tellSeekers()
}

func (n *Node) expireElection() {
	if n.now >= n.resendAt {
		n.resendEvery = min(2*n.resendEvery, slowestResend)
		n.tellVoters()
	}
	n.sayWhyNoVote()
	n.tally()
}
