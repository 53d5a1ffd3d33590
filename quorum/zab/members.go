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
const handOverWait = 2 * longestWait

func (n *Node) isVoter() bool { return n.Members.IsVoter(n.ID) }

// isObserver is false for a server that is not a member: it follows, so that it can be made a voter.
func (n *Node) isObserver() bool {
	self, _ := n.Members.Member(n.ID)
	return self.Observer
}

// hasSay reports whether id is a voter in the committed or the proposed membership.
func (n *Node) hasSay(id membership.ServerID) bool {
	return n.Members.IsVoter(id) || (n.Next != nil && n.Next.IsVoter(id))
}

func (n *Node) isQuorum(agrees func(membership.ServerID) bool) bool {
	return n.Members.IsQuorum(agrees) && (n.Next == nil || n.Next.IsQuorum(agrees))
}

// expect stores a proposed membership. One that is not newer than the committed one cancels the proposal.
func (n *Node) expect(next *membership.Config) bool {
	if next != nil && next.Version <= n.Members.Version {
		next = nil
	}
	// Two servers that chose one epoch give the same first version to files that may differ.
	if next == n.Next || (next != nil && n.Next != nil && slices.Equal(next.Text(), n.Next.Text())) {
		return true
	}
	if !n.survives("storing the proposed membership", n.Store.SaveNext(next)) {
		return false
	}
	n.Next = next
	n.Host.SetMembers(n.Members, n.Next)
	return true
}

// activate makes a committed membership the one in force.
func (n *Node) activate(members *membership.Config) bool {
	if !n.survives("storing the membership", n.Store.SaveActive(members)) {
		return false
	}
	n.Members, n.configText, n.holdersChanged = members, members.Text(), true
	n.Logger.Info("membership changed", "version", members.Version.String(), "voters", fmt.Sprint(members.Voters()))
	n.Host.SetMembers(n.Members, n.Next)
	return n.expect(n.Next)
}

// keepsLeader reports whether a leader can carry on through a change of membership.
func keepsLeader(id membership.ServerID, from, to *membership.Config) bool {
	before, _ := from.Member(id)
	after, _ := to.Member(id)
	return to.IsVoter(id) && before.QuorumAddr == after.QuorumAddr
}

// compareMembers takes a newer membership from a notification, since only committed
// ones are sent, and tells a server that looks for a leader with an older one.
func (n *Node) compareMembers(from membership.ServerID, said *wire.Notification) {
	if n.Store == nil || slices.Equal(said.Config, n.configText) {
		return
	}
	theirs, err := parseMembers(said.Config)
	switch {
	case err != nil:
	case theirs.Version < n.Members.Version && said.State == wire.Looking:
		n.tell(from)
	case theirs.Version > n.Members.Version && n.following == nil && (n.leading == nil || n.leading.phase < broadcasting):
		same := slices.Equal(theirs.WithVersion(n.Members.Version).Text(), n.configText)
		if n.activate(theirs) && (!same || n.leading != nil) {
			n.look(errNewMembers)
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
	// The reconfiguration is applied, and so answered, before the clients are let go.
	if !n.flush() || !n.standDown() {
		return
	}
	n.peers, n.trustUntil = nil, n.now+handOverWait
	n.vote = wire.Vote{Leader: to, Zxid: zxid, Epoch: int64(n.current)}
	n.settle()
}
