package sim

import (
	"fmt"
	"slices"

	"rookery/internal/model/membership"
	"rookery/jute"
	"rookery/quorum/wire"
)

// change is a proposed membership, and the version that it replaces.
type change struct {
	members *membership.Config
	from    jute.Zxid
}

// allowChanges enables reconfiguration, and adds servers that only their own files list.
func (w *world) allowChanges(spares int) {
	w.reconfigurable = true
	for range spares {
		id := membership.ServerID(len(w.servers) + 1)
		s := newServer(w, id)
		listed := slices.Concat(w.members.Members, mustParse(line(id, 1, "participant")).Members)
		s.files.active = &membership.Config{Members: listed}
		w.servers = append(w.servers, s)
	}
}

func line(id membership.ServerID, port int, role string) string {
	return fmt.Sprintf("server.%d=host%d:%d:2:%s\n", id, id, port, role)
}

// files is a server's replication.ConfigStore.
type files struct {
	*server
	active, next *membership.Config
}

func (f *files) SaveNext(next *membership.Config) error {
	return f.disk.store("next membership", func() {
		if f.world.bug != nextNotStored {
			f.next = next
		}
	})
}

func (f *files) SaveActive(members *membership.Config) error {
	return f.disk.store("membership", func() {
		f.active = members
		f.world.activated(f.server, members)
	})
}

// load is what a start finds.
func (f *files) load() (active, next *membership.Config) {
	if f.next != nil && f.next.Version > f.active.Version {
		return f.active, f.next
	}
	return f.active, nil
}

// activated checks that committed memberships make one chain.
func (w *world) activated(s *server, members *membership.Config) {
	version := members.Version
	if w.inForce[version] {
		return
	}
	// A first version replaces version 0, which is also what a missing change gives.
	if from := w.changes[version].from; from != w.members.Version {
		w.failf("%w: server %d replaces membership %v by %v, but %v is in force", errDiverged, s.id, from, version, w.members.Version)
	}
	w.members, w.inForce[version] = members, true
	if version.Counter() != 0 {
		w.seen["reconfig"]++
		if s.quorum == nil {
			w.seen["reconfig finished by a later leader"]++
		}
	}
}

// reconfigure has the sequencer propose a membership between other txns, if it passes the sequencer's checks.
func (s *server) reconfigure(config string) bool {
	w := s.world
	next, err := membership.ParseText([]byte(config))
	if err != nil || len(next.Members) == 0 || s.quorum == nil || s.next.Counter()+1 > w.epochLength || s.quorum.Roster().Members.Version < s.changed ||
		!next.IsQuorum(func(id membership.ServerID) bool { return slices.Contains(s.quorum.Roster().InSync, id) }) {
		return false
	}
	before := w.rand.IntN(2)
	s.changed = s.next + jute.Zxid(before)
	next.Version = s.changed
	w.changes[s.changed] = change{next, s.quorum.Roster().Members.Version}
	s.quorum.Reconfigure(next)
	s.write(before + 1 + w.rand.IntN(3))
	return true
}

// anyMembership gives every server a role at random, and now and then another port or a group.
func (w *world) anyMembership() (config string) {
	groups := [3]string{}
	for _, s := range w.servers {
		port := 1
		if w.chance(0.1) {
			port = 3
		}
		switch w.rand.IntN(6) {
		case 0, 1:
		case 2:
			config += line(s.id, port, "observer")
		default:
			config += line(s.id, port, "participant")
			groups[w.rand.IntN(len(groups))] += fmt.Sprintf("%d:", s.id)
		}
	}
	if w.chance(0.15) {
		for i, group := range groups {
			if group != "" {
				config += fmt.Sprintf("group.%d=%s\n", i, group)
			}
		}
		config += fmt.Sprintf("weight.%d=%d\n", w.anyServer().id, w.rand.IntN(4))
	}
	return config
}

// reconfigureUnderFire also reaches a leader that has been deposed, and often strikes before the change commits.
func (w *world) reconfigureUnderFire() {
	for _, s := range w.servers {
		if s.quorum != nil && s.reconfigure(w.anyMembership()) && w.chance(0.5) {
			victim := []*server{s, w.anyServer()}[w.rand.IntN(2)]
			w.after(3*w.delay(), func() { w.strike(victim) })
		}
	}
}

func (h host) SetMembers(members, next *membership.Config) { h.members, h.proposal = members, next }

func (s *server) knows(id membership.ServerID) bool {
	return slices.ContainsFunc([]*membership.Config{s.members, s.proposal}, func(c *membership.Config) bool {
		return c != nil && slices.ContainsFunc(c.Members, func(m membership.Member) bool { return m.ID == id })
	})
}

// transmitChange ends a PROPOSAL at its first reconfig txn, as the real reader does, and reports whether it had to.
func (e *end) transmitChange(m wire.Message) bool {
	if m.Batch == nil || m.Data != nil {
		return false
	}
	for zxid := range m.Batch.All() {
		if c, found := e.server.world.changes[zxid]; found && zxid >= m.First && zxid <= m.Zxid {
			head := wire.Message{Type: m.Type, First: m.First, Zxid: zxid, Batch: m.Batch.Retain(), Data: c.members.Text()}
			e.transmit(head)
			m.First = zxid + 1
			if m.First <= m.Zxid {
				e.transmit(m)
			} else {
				m.Release()
			}
			return true
		}
	}
	return false
}

// forgeAck answers a reconfiguration for a voter of one membership only, so that the other's quorum alone commits it.
func (b bug) forgeAck(from *end, m *wire.Message) {
	leader, voter := from.server, from.far.server.id
	c, found := leader.world.changes[m.Zxid]
	if m.Type != wire.Proposal || !found || leader.quorum == nil {
		return
	}
	if (b == oldQuorumAlone && !leader.members.IsVoter(voter)) || (b == newQuorumAlone && !c.members.IsVoter(voter)) {
		ack := wire.Message{Type: wire.Ack, Zxid: m.Zxid}
		leader.post(func() { leader.receive(from.link, ack) })
	}
}

func (s *server) String() string {
	describe := func(c *membership.Config) string {
		if c == nil {
			return "none"
		}
		return fmt.Sprintf("%v with voters %v of %d", c.Version, c.Voters(), len(c.Members))
	}
	return fmt.Sprintf("\nserver %d: %v at %v, epochs %d and %d, membership %s, next %s",
		s.id, s.node.State(), s.disk.durable.zxid, s.disk.accepted, s.disk.current, describe(s.members), describe(s.proposal))
}
