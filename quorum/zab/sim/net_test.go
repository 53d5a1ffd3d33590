package sim

import (
	"errors"
	"slices"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

var errReset = errors.New("connection reset")

// route is the way from one server to another.
type route struct {
	// Nothing arrives before cutUntil. As in TCP, it is late and not lost.
	cutUntil zab.Instant
	// linked is whether the election link is up, and lastVote keeps its votes in order.
	linked, dialling bool
	lastVote         zab.Instant
}

func (s *server) routeTo(other *server) *route { return &s.routes[other.id-1] }

// inOrder runs do after a network delay, and not before what was sent earlier.
func (s *server) inOrder(to *server, last *zab.Instant, do func()) {
	w := s.world
	*last = max(*last, max(w.now, s.routeTo(to).cutUntil)+w.delay())
	w.after(*last-w.now, do)
}

func (h host) SendVote(id membership.ServerID, n wire.Notification) {
	s, w := h.server, h.world
	if s.node == nil && !s.booting {
		return
	}
	to, life := w.server(id), w.server(id).life
	route := s.routeTo(to)
	if !route.linked {
		if s.knows(id) {
			s.dialElection(to)
		}
		return
	}
	if w.stormy && w.chance(0.02) {
		return
	}
	w.bug.alterVote(&n)
	s.inOrder(to, &route.lastVote, func() {
		if to.life == life {
			to.post(func() { to.node.Notify(s.id, n) })
		}
	})
}

func (s *server) dialElection(to *server) {
	w, route, life := s.world, s.routeTo(to), s.life
	if route.dialling {
		return
	}
	route.dialling = true
	w.after(s.dialDelay(to), func() {
		route.dialling = false
		switch {
		case s.life != life:
		case !s.reaches(to):
			s.post(func() { s.node.PeerDown(to.id) })
		default:
			route.linked, to.routeTo(s).linked = true, true
			s.post(func() { s.node.PeerUp(to.id) })
			to.post(func() { to.node.PeerUp(s.id) })
		}
	})
}

func (s *server) isCutFrom(to *server) bool {
	return s.world.now < max(s.routeTo(to).cutUntil, to.routeTo(s).cutUntil)
}

func (s *server) reaches(to *server) bool { return to.node != nil && !s.isCutFrom(to) }

func (s *server) dialDelay(to *server) time.Duration {
	if s.isCutFrom(to) {
		return 2 * tick
	}
	return s.world.delay()
}

// disconnect ends every link of a server that has crashed.
func (s *server) disconnect(noticed bool) {
	for _, e := range slices.Clone(s.ends) {
		if noticed {
			e.hangUp()
		} else {
			e.close()
		}
	}
	for _, other := range s.world.servers {
		if route := other.routeTo(s); route.linked && noticed {
			s.inOrder(other, &s.routeTo(other).lastVote, func() { other.post(func() { other.node.PeerLost(s.id) }) })
		}
		other.routeTo(s).linked, s.routeTo(other).linked = false, false
	}
}

// end is one end of a link on the quorum port.
type end struct {
	server *server
	link   replication.LinkID
	far    *end
	closed bool
	// lastArrival keeps what this end sends in order.
	lastArrival zab.Instant
	// snap is a SNAP packet that waits for its snapshot.
	snap *wire.Message
	java javaRules
	// reachesJava means that the far server was like Java when the link was made.
	reachesJava bool
	// sequencer is set on the accepting end, once requests may come.
	sequencer replication.Sequencer
}

func (w *world) newEnd(s *server) *end {
	w.lastLink++
	return &end{server: s, link: w.lastLink}
}

func (s *server) end(link replication.LinkID) *end {
	for _, e := range s.ends {
		if e.link == link {
			return e
		}
	}
	return nil
}

func (e *end) close() {
	e.closed = true
	e.server.ends = slices.DeleteFunc(e.server.ends, func(other *end) bool { return other == e })
}

// fail closes an end and tells its server.
func (e *end) fail(cause error) {
	if s := e.server; !e.closed {
		e.close()
		s.post(func() { s.node.Closed(e.link, cause) })
	}
}

// hangUp closes an end. In a storm, the reset may overtake what is in flight.
func (e *end) hangUp() {
	e.close()
	if w := e.server.world; w.stormy && w.chance(0.5) {
		e.lastArrival = 0
	}
	e.server.inOrder(e.far.server, &e.lastArrival, func() { e.far.fail(errReset) })
}

func (e *end) breakWith(cause error) {
	if !e.closed {
		e.fail(cause)
		e.hangUp()
	}
}

func (h host) Dial(id membership.ServerID) replication.LinkID {
	return h.dial(id, (*zab.Node).Accepted)
}

func (h host) dial(id membership.ServerID, announce func(*zab.Node, replication.LinkID)) replication.LinkID {
	s, w, to := h.server, h.world, h.world.server(id)
	near, far := w.newEnd(s), w.newEnd(to)
	near.far, far.far, near.reachesJava, far.reachesJava = far, near, to.likeJava, s.likeJava
	if s.node == nil && !s.booting {
		return near.link
	}
	s.beginRole()
	s.ends = append(s.ends, near)
	wait := s.dialDelay(to)
	near.lastArrival = w.now + wait
	w.after(wait, func() {
		if near.closed || !s.reaches(to) {
			far.closed = true
			near.fail(zab.ErrUnreachable)
			return
		}
		to.ends = append(to.ends, far)
		to.post(func() { announce(to.node, far.link) })
	})
	return near.link
}

func (h host) Close(link replication.LinkID) {
	if e := h.end(link); e != nil {
		e.hangUp()
	}
}

func (h host) Finish(link replication.LinkID) {
	if e := h.end(link); e != nil {
		e.close()
		h.inOrder(e.far.server, &e.lastArrival, func() { e.far.fail(errReset) })
	}
}

func (h host) Send(link replication.LinkID, m wire.Message) {
	e := h.end(link)
	if e == nil {
		m.Release()
		return
	}
	if m.Type == wire.Snap {
		e.snap = &m
		return
	}
	e.send(m)
}

func (e *end) send(m wire.Message) {
	w := e.server.world
	if e.closed {
		m.Release()
		return
	}
	if err := e.java.check(e.far, &m); err != nil && w.bug == noBug {
		w.failf("%w: server %d to %d: %w", errProtocol, e.server.id, e.far.server.id, err)
	}
	if m.Type == wire.Diff || m.Type == wire.Trunc || m.Type == wire.Snap {
		w.seen[m.Type.String()]++
	}
	if e.server.uplink != nil && e != e.server.uplink && m.Type >= wire.Sync && m.Type != wire.Inform {
		w.seen["relayed "+m.Type.String()]++
	}
	if e.server.likeJava && (m.Type == wire.FollowerInfo || m.Type == wire.ObserverInfo) {
		m.Data = m.Data[:20]
	}
	if m.Type == wire.LeaderInfo && (e.server.likeJava || e.far.server.likeJava) {
		m.Data = m.Data[:4]
	}
	e.hideOrigins(&m)
	if (m.Type >= wire.Keyring || m.Data != nil && (m.Type == wire.Ack || m.Type == wire.UpToDate)) && e.reachesJava {
		w.failf("%w: server %d sends %v to Java", errProtocol, e.server.id, m.Type)
	}
	w.bug.alterMessage(&m)
	w.bug.forgeAck(e, &m)
	if m.Type == wire.CommitAndActivate && e.server.world.reconfigurable {
		if successor, _ := wire.ParseSuccessor(m.Data); successor != e.server.id {
			w.seen["told of a successor"]++
		}
	}
	if w.onSend == nil || w.onSend(e, &m) {
		e.transmit(m)
	}
}

// transmit delivers a message in the form that the real reader gives it.
func (e *end) transmit(m wire.Message) {
	if m.Type == wire.InformAndActivate {
		e.server.world.seen[m.Type.String()]++
		e.transmit(wire.Message{Type: wire.Proposal, First: m.Zxid, Zxid: m.Zxid, Batch: batchOf(m.Zxid, m.Zxid)})
		m.Type = wire.CommitAndActivate
	}
	if e.transmitChange(m) {
		return
	}
	if m.Batch != nil && (m.First != m.Batch.First || m.Zxid != m.Batch.Last) {
		m.Release()
		m.Batch = batchOf(m.First, m.Zxid)
	}
	if m.Type == wire.Inform {
		m.Type = wire.Proposal
		defer e.transmit(wire.Message{Type: wire.Commit, Zxid: m.Zxid})
	}
	far, to := e.far, e.far.server
	e.server.inOrder(to, &e.lastArrival, func() {
		if far.closed {
			m.Release()
			return
		}
		to.post(func() { to.receive(far.link, m) })
	})
}

func batchOf(first, last jute.Zxid) *txn.Batch {
	batch := txn.NewBatch()
	for zxid := first; zxid <= last; zxid++ {
		batch.Add(zxid, nil)
	}
	return batch
}

func (h host) Transfer(link replication.LinkID, t zab.Transfer) {
	s, w, e := h.server, h.world, h.end(link)
	if e == nil {
		return
	}
	if t.Snapshot != nil {
		label, state := e.snap.Zxid, t.Snapshot.(snapshot).state
		e.send(wire.Message{Type: wire.Snap, Zxid: label, Data: e.snap.Data, Install: func() error { return e.far.server.disk.install(label, state) }})
	} else if entries, ok := s.disk.logAbove(t.After, t.Through); !ok || (w.stormy && w.chance(0.03)) {
		w.seen["unreadable log"]++
		e.breakWith(zab.ErrDiffFailed)
	} else {
		e.sendLog(w.bug.alterDiff(entries))
	}
	w.after(max(0, e.lastArrival-w.now), func() {
		if !e.closed {
			s.post(func() { s.node.Transferred(link) })
		}
	})
}

// sendLog cuts a DIFF into runs at random, as reads do.
func (e *end) sendLog(entries []*entry) {
	for len(entries) > 0 {
		n := 1
		for n < len(entries) && entries[n].zxid == entries[n-1].zxid+1 && e.server.world.chance(0.9) {
			n++
		}
		first, last := entries[0].zxid, entries[n-1].zxid
		e.send(wire.Message{Type: wire.Proposal, First: first, Zxid: last, Batch: batchOf(first, last)})
		e.send(wire.Message{Type: wire.Commit, First: first, Zxid: last})
		entries = entries[n:]
	}
}
