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
	// A Java voter restarts its own finalizeWait at every message, so a voter must resend more slowly than that.
	firstVoterResend    = 250 * time.Millisecond
	firstObserverResend = 25 * time.Millisecond
	slowestResend       = time.Second

	// nobody is whom a server votes for at first if it cannot lead itself.
	nobody membership.ServerID = math.MinInt64
)

// election is the state of fast leader election. Once the Node has a role, vote and round are those with which the
// election ended.
type election struct {
	round int64
	vote  wire.Vote
	// own is the vote for this server. Its zxid is that of the flushed log.
	own wire.Vote
	// peers is in order of first contact. The host bounds how many it reports that are not members.
	peers []*peer

	resendAt, decideAt Instant
	resendEvery        time.Duration
	// abstaining is true while the server withholds its vote (see incomplete.go and origin.go). explained is true once
	// an incomplete server has logged why.
	abstaining, explained bool
	// votedForLeader is true if the Node's own vote was part of the quorum that ended the election. It is false if the
	// Node found a leader that others had already elected.
	votedForLeader bool

	recovered
}

// peer is what is known of another server from the election port.
type peer struct {
	id membership.ServerID
	// latest is the peer's latest notification, and latestAt is when it came. They are valid if heard is true.
	latest   wire.Notification
	latestAt Instant
	heard    bool
	// lookingUntil is how long the peer counts as looking, after the last notification in which it was.
	lookingUntil Instant
	// newLink is true until a link's first notification. That one may be stale, because Java repeats its last
	// notification on each new connection.
	newLink bool
	// down means that the peer could not be dialled. lost means that it was this server's leader, and has said nothing
	// since the link to it ended. An election does not wait for the vote of either.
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

// canVote is false for an observer, and for a voter that has lost its data, which may have included txns that it
// acknowledged. It is true for a server that is not a member. That one repeats the best vote, because a reconfiguration
// that it has not heard of may have made it a voter.
func (n *Node) canVote() bool {
	return !n.isObserver() && n.own.Zxid != replication.NoHistory && !n.abstaining
}

// prepareOwnVote leaves the Node's role and works out its vote for itself. It reports whether the Node still runs.
func (n *Node) prepareOwnVote() bool {
	n.leaveRole()
	n.changedAt = n.now
	// Whatever is still queued for the log must be in the zxid that we vote with.
	if ok := n.flush(); !ok {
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

// startElection starts an election.
func (n *Node) startElection(reason error) {
	if ok := n.prepareOwnVote(); !ok {
		return
	}
	n.round++
	if !n.isVoter() && !n.isObserver() {
		n.round = 0 // Java's voters would not follow it into a later round.
	}
	n.vote, n.decideAt, n.handOverUntil = n.own, never, 0
	n.abstaining, n.explained = false, false
	n.counters.Elections++
	n.Logger.Info("role changed", "role", wire.Looking.String(), "round", n.round, "reason", reason.Error())

	// A peer that noticed the same failure a moment sooner has already sent its vote.
	for _, p := range n.peers {
		p.heard = p.heard && p.latest.State == wire.Looking && n.now-p.latestAt < finalizeWait
	}
	if n.mustAbstain() {
		n.abstain()
	}
	n.adoptHeard()
	n.resendEvery = firstVoterResend
	if !n.isVoter() {
		n.resendEvery = firstObserverResend
	}
	n.sendVoteToVoters()
	n.tally()
}

func (n *Node) adoptHeard() {
	for _, p := range n.peers {
		if p.heard && p.latest.State == wire.Looking && n.counts(p) {
			n.adopt(p.latest)
		}
	}
}

func (n *Node) sendVote(id membership.ServerID) {
	n.Host.SendVote(id, wire.Notification{Vote: n.vote, State: n.State(), Round: n.round, Config: n.configText, Recovery: n.recoveryToSend()})
}

func (n *Node) sendVoteToVoters() {
	n.resendAt = n.now + n.resendEvery
	for _, member := range n.Members.Members {
		if !member.Observer && member.ID != n.ID {
			n.sendVote(member.ID)
		}
	}
	if n.Next != nil {
		for _, id := range n.Next.Voters() {
			if id != n.ID && !n.Members.IsVoter(id) {
				n.sendVote(id)
			}
		}
	}
}

// sendVoteToLooking tells the servers that are still looking of the result, so that they need not ask again.
func (n *Node) sendVoteToLooking() {
	for _, p := range n.peers {
		if !n.isObserver() && p.heard && p.latest.State == wire.Looking {
			n.sendVote(p.id)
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
	if looking := n.State() == wire.Looking; (looking && n.isOrWillBeVoter(id)) || (!looking && !n.isObserver()) {
		n.sendVote(id)
	}
}

// PeerLost reports that an election link has closed. Unless the Node is serving, it sends its vote again. That makes
// the host dial, which shows whether the peer is down.
func (n *Node) PeerLost(id membership.ServerID) {
	if n.stopped {
		return
	}
	if !n.isOrWillBeVoter(id) {
		n.peers = slices.DeleteFunc(n.peers, func(p *peer) bool { return p.id == id })
	} else if !n.inService() {
		n.sendVote(id)
	}
}

// PeerDown reports that a server's election port could not be dialled.
func (n *Node) PeerDown(id membership.ServerID) {
	if n.stopped || !n.isOrWillBeVoter(id) || n.now < n.handOverUntil {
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
func (n *Node) Notify(from membership.ServerID, notification wire.Notification) {
	if ok := n.screen(from, &notification); !ok {
		return
	}
	n.compareMembers(from, &notification)
	if n.stopped {
		return
	}
	notification.Config = nil
	p := n.peer(from)
	repeated := p.heard && p.latest.Vote == notification.Vote && p.latest.Round == notification.Round
	if notification.State == wire.Looking && !p.newLink {
		p.lookingUntil = n.now + lookingTimeout
	}
	*p = peer{id: from, latest: notification, latestAt: n.now, heard: true, lookingUntil: p.lookingUntil}
	n.noteEmptyVoter(p)
	n.noteHistory(p)
	if n.stopped {
		return
	}
	if n.State() != wire.Looking {
		n.notifyAfterElection(p)
		return
	}
	n.reviewAbstention()
	if n.counts(p) && notification.State == wire.Looking {
		changed := n.adopt(notification)
		switch {
		case changed:
			n.sendVoteToVoters()
		case notification.Round < n.round && n.isOrWillBeVoter(n.ID), !repeated && n.beats(n.vote, notification.Vote):
			// The peer has missed this server's vote, perhaps because it was still following when that came.
			n.sendVote(from)
		}
	}
	n.tally()
}

// notifyAfterElection handles a notification while the Node leads or follows.
func (n *Node) notifyAfterElection(p *peer) {
	if f := n.following; f != nil && f.leader == p.id && f.stage == infoSent && n.hasLeft(p) {
		f.leave(errors.New("the elected server is not going to lead"))
		return
	}
	if n.leading != nil {
		if leads := n.leading.checkSupport(); !leads {
			return
		}
	}
	if p.latest.State == wire.Looking && !n.isObserver() {
		n.sendVote(p.id)
	}
}

// hasLeft reports whether a peer has moved on from the leader that this Node elected.
func (n *Node) hasLeft(p *peer) bool {
	switch {
	case !p.heard:
		return false
	case p.latest.State != wire.Looking:
		return p.latest.Leader != n.vote.Leader
	case p.latest.Round == n.round:
		return p.latest.Leader != n.vote.Leader && n.beats(p.latest.Vote, n.vote)
	default:
		return p.latest.Round > n.round
	}
}

// counts reports whether a peer's latest notification may change this server's vote.
func (n *Node) counts(p *peer) bool {
	return n.canVote() && n.isOrWillBeVoter(p.id) && (n.Members.IsVoter(p.latest.Leader) || p.latest.Leader == nobody) && p.latest.Zxid >= 0
}

// beats reports whether vote a is better than b: it names a server that can lead, with a newer history or else a higher
// id.
func (n *Node) beats(a, b wire.Vote) bool {
	order := cmp.Or(compareHistories(a, b), cmp.Compare(a.Leader, b.Leader))
	return n.Members.CanLead(a.Leader) && (order > 0 || !n.Members.CanLead(b.Leader))
}

// adopt takes a later round or a better vote, and reports whether it did.
func (n *Node) adopt(notification wire.Notification) (changed bool) {
	if notification.Round > n.round {
		n.round, n.vote, changed = notification.Round, n.own, true
	}
	if notification.Round == n.round && n.beats(notification.Vote, n.vote) {
		n.vote, changed = notification.Vote, true
	}
	if changed {
		n.decideAt = never
	}
	return changed
}

// tally ends the election if a leader is established, or if a quorum agrees with this server's vote. In the second case
// it first waits up to finalizeWait for the voters that may still bring a better one.
func (n *Node) tally() {
	if leader := n.establishedLeader(); leader != nil {
		n.round, n.vote, n.votedForLeader = leader.latest.Round, leader.latest.Vote, false
		n.endElection()
		return
	}
	n.reviewAbstention()
	// A proposed membership matters only if the winner has stored it, so only the winner needs a quorum of both.
	if !n.canVote() || !n.Members.IsVoter(n.vote.Leader) || !n.mayVoteFor(n.vote) ||
		!n.Members.IsQuorum(n.agrees) || (n.vote.Leader == n.ID && !n.isQuorum(n.agrees)) {
		n.decideAt = never
		return
	}
	awaited := func(m membership.Member) bool {
		return !m.Observer && !n.agrees(m.ID) && !n.peer(m.ID).down && !n.peer(m.ID).lost
	}
	if n.now >= n.decideAt || !slices.ContainsFunc(n.Members.Members, awaited) {
		n.votedForLeader = true
		n.endElection()
		return
	}
	n.decideAt = min(n.decideAt, n.now+finalizeWait)
}

func (n *Node) agrees(id membership.ServerID) bool {
	if id == n.ID {
		return true
	}
	p := n.peer(id)
	return p.heard && p.latest.Round == n.round && p.latest.Vote == n.vote
}

// establishedLeader returns the server that says that it leads, if a quorum says that it follows that server.
func (n *Node) establishedLeader() *peer {
	for _, candidate := range n.peers {
		if !candidate.heard || candidate.latest.State != wire.Leading || candidate.latest.Leader != candidate.id || !n.Members.IsVoter(candidate.id) {
			continue
		}
		backs := func(id membership.ServerID) bool {
			return slices.ContainsFunc(n.peers, func(p *peer) bool {
				return p.id == id && p.heard && p.latest.State != wire.Looking && p.latest.Leader == candidate.id
			})
		}
		if n.Members.IsQuorum(backs) {
			return candidate
		}
	}
	return nil
}

// endElection makes the Node the leader or a learner, as its vote says.
func (n *Node) endElection() {
	n.counters.ElectionTime.Add(n.now - n.changedAt)
	n.changedAt = n.now
	if n.vote.Leader == n.ID {
		n.leading = newLeader(n)
	} else {
		n.disconnectLearners()
		n.following = newFollower(n)
	}
	n.Logger.Info("role changed", "role", n.State().String(), "leader", int64(n.vote.Leader), "round", n.round)
	n.sendVoteToLooking()
	if n.leading != nil {
		n.leading.advance()
	}
}

// enterService puts the new epoch in the vote, because a Java server that joins later needs a quorum of votes that
// agree on it.
func (n *Node) enterService() {
	n.vote.Epoch, n.failedJoins, n.wantSnapshot = int64(n.current), 0, false
	n.outsider, n.pulse = outsider{}, pulse{nextBeat: n.now}
	n.changedAt = n.now
	n.Logger.Info("serving", "role", n.State().String(), "leader", int64(n.vote.Leader), "epoch", n.vote.Epoch)
	n.sendVoteToLooking()
}

func (n *Node) expireElection() {
	if n.now >= n.resendAt {
		n.resendEvery = min(2*n.resendEvery, slowestResend)
		n.sendVoteToVoters()
	}
	n.explainAbstention()
	n.tally()
}
