package quorum

import (
	"context"

	"rookery/internal/model/membership"
)

// directory is where the servers are. It is read-only, and replaced at each reconfiguration.
type directory struct {
	// next is nil unless a change is proposed.
	members, next *membership.Config
	// self is this server's last line, if it is no longer a member.
	self membership.Member
}

func (d *directory) find(id membership.ServerID) (membership.Member, bool) {
	member, found := d.members.Member(id)
	if !found && d.next != nil {
		return d.next.Member(id)
	}
	return member, found
}

// port is a listener that a reconfiguration may move.
type port struct {
	// addr is "" while there is none.
	addr   string
	cancel context.CancelFunc
	closed chan struct{}
}

// SetMembers moves this server's ports if its line has changed. Links that are open stay open.
func (h host) SetMembers(members, next *membership.Config) {
	old := h.directory.Load()
	now := &directory{members: members, next: next, self: old.self}
	if self, found := members.Member(h.options.ID); found {
		now.self = self
	}
	h.directory.Store(now)
	if now.self == old.self {
		return
	}
	// A port that is busy now is tried again, since the membership cannot be taken back.
	_ = h.listen(true)
	if addr := now.self.ClientAddr(); addr != "" && addr != old.self.ClientAddr() {
		h.options.Replica.MoveClientPort(addr)
	}
}
