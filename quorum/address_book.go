package quorum

import (
	"context"

	"rookery/internal/model/membership"
)

// addressBook says where the servers are. It is read-only, and is replaced at each reconfiguration.
type addressBook struct {
	// next is nil unless a change is proposed.
	members, next *membership.Config
	// self is this server's own line. If it has been removed from the membership, it is the last line that it had.
	self membership.Member
}

func (d *addressBook) find(id membership.ServerID) (membership.Member, bool) {
	member, found := d.members.Member(id)
	if !found && d.next != nil {
		return d.next.Member(id)
	}
	return member, found
}

// port is a listener that a reconfiguration may move.
type port struct {
	// addr is "" while nothing is listening.
	addr   string
	cancel context.CancelFunc
	closed chan struct{}
}

// SetMembers moves this server's ports if its line has changed. Links that are open stay open.
func (h host) SetMembers(members, next *membership.Config) {
	old := h.addressBook.Load()
	now := &addressBook{members: members, next: next, self: old.self}
	if self, found := members.Member(h.options.ID); found {
		now.self = self
	}
	h.addressBook.Store(now)
	if now.self == old.self {
		return
	}
	// A port that is busy now is tried again, since the membership cannot be taken back.
	_ = h.listen(true)
	if addr := now.self.ClientAddr(); addr != "" && addr != old.self.ClientAddr() {
		h.options.Replica.MoveClientPort(addr)
	}
}
