package zab

import (
	"errors"
	"fmt"
	"slices"

	"rookery/internal/model/membership"
	"rookery/jute"
	"rookery/quorum/wire"
)

// A reconfiguration is safe by four more rules:
//   - A proposed membership is stored before its txn is logged, and dropped only for a later leader's.
//   - While one is proposed, every quorum is a quorum of both memberships.
//   - A learner counts under the new membership alone only once it has stored it as committed.
//   - A leader refuses a learner that has a newer committed membership.
//
// So either the old members can see that a change was under way, or the new ones refuse their leader.

var (
	errReconfigDisabled = errors.New("the leader has changed the membership, and reconfigEnabled is false here; set it to true on every server")
	errNewMembers       = errors.New("the membership has changed")
)

// handOverWait is how long servers keep trying the leader that a reconfiguration
// named. Java closes and reopens its ports meanwhile, and must not be taken for dead.
const handOverWait = 2 * longestLearnerWait

func (n *Node) isVoter() bool { return n.Members.IsVoter(n.ID) }

// isObserver is false for a server that is not a member: it follows, so that it can be made a voter.
func (n *Node) isObserver() bool {
	self, _ := n.Members.Member(n.ID)
	return self.Observer
}

// isOrWillBeVoter reports whether id is a voter in the committed or the proposed membership.
func (n *Node) isOrWillBeVoter(id membership.ServerID) bool {
	return n.Members.IsVoter(id) || (n.Next != nil && n.Next.IsVoter(id))
}

func (n *Node) isQuorum(agrees func(membership.ServerID) bool) bool {
	return n.Members.IsQuorum(agrees) && (n.Next == nil || n.Next.IsQuorum(agrees))
}

// storeProposed stores a proposed membership, or cancels the proposal if next is not newer than the committed one. It
// reports whether the Node still runs.
func (n *Node) storeProposed(next *membership.Config) bool {
	if next != nil && next.Version <= n.Members.Version {
		next = nil
	}
	// The texts are compared and not only the versions. Two servers that chose the same epoch give the same first
	// version to config files that may differ.
	if next == n.Next || (next != nil && n.Next != nil && slices.Equal(next.Text(), n.Next.Text())) {
		return true
	}
	err := n.Store.SaveNext(next)
	if !n.diskSucceeded("storing the proposed membership", err) {
		return false
	}
	n.Next = next
	n.Host.SetMembers(n.Members, n.Next)
	return true
}

// activate makes a committed membership the one in force.
func (n *Node) activate(members *membership.Config) bool {
	err := n.Store.SaveActive(members)
	if !n.diskSucceeded("storing the membership", err) {
		return false
	}
	n.Members, n.configText, n.holdersChanged = members, members.Text(), true
	n.Logger.Info("membership changed", "version", members.Version.String(), "voters", fmt.Sprint(members.Voters()))
	n.Host.SetMembers(n.Members, n.Next)
	return n.storeProposed(n.Next)
}

// keepsLeader reports whether a leader can carry on through a change of membership.
func keepsLeader(id membership.ServerID, from, to *membership.Config) bool {
	before, _ := from.Member(id)
	after, _ := to.Member(id)
	return to.IsVoter(id) && before.QuorumAddr == after.QuorumAddr
}

// compareMembers compares the membership in a notification with this server's. Notifications carry only committed
// memberships, so a newer one is adopted. A looking server that has an older one is sent this server's.
func (n *Node) compareMembers(from membership.ServerID, notification *wire.Notification) {
	if n.Store == nil || slices.Equal(notification.Config, n.configText) {
		return
	}
	theirs, err := parseMembers(notification.Config)
	switch {
	case err != nil:
	case theirs.Version < n.Members.Version && notification.State == wire.Looking:
		n.sendVote(from)
	case theirs.Version > n.Members.Version && n.following == nil && (n.leading == nil || n.leading.phase < broadcasting):
		same := slices.Equal(theirs.WithVersion(n.Members.Version).Text(), n.configText)
		activated := n.activate(theirs)
		if activated && (!same || n.leading != nil) {
			n.startElection(errNewMembers)
		}
	}
}

func parseMembers(text []byte) (*membership.Config, error) {
	members, err := membership.ParseText(text)
	if err == nil && len(members.Members) == 0 {
		err = errors.New("it has no server")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the leader's membership: %w", err)
	}
	return members, nil
}

// handOver goes to the leader that a reconfiguration named, with no election, as Java does.
func (n *Node) handOver(to membership.ServerID, zxid jute.Zxid) {
	// The flush applies the reconfig txn, so its client is answered before the server stops serving.
	if ok := n.flush(); !ok {
		return
	}
	if ok := n.prepareOwnVote(); !ok {
		return
	}
	n.peers, n.handOverUntil = nil, n.now+handOverWait
	n.vote = wire.Vote{Leader: to, Zxid: zxid, Epoch: int64(n.current)}
	n.endElection()
}
