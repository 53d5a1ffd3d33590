package sim

import (
	"maps"
	"slices"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

// finishWait is how long a leader that steps down tries to deliver what it has queued.
const finishWait = 500 * time.Millisecond

// peer takes the place of package quorum: it drives a real zab.Node, and is its zab.Host on the simulated network.
type peer struct {
	*instance
	replica replication.Replica
	// known are the memberships whose servers it can dial.
	known [2]*membership.Config

	inbox  []func(*zab.Node)
	wakeUp *signal

	links map[replication.LinkID]*link
	// finishing counts the links that deliver their last messages, and busyLinks the goroutines of all links.
	finishing, busyLinks int
	// uplink is the newest link that it has dialled.
	uplink   *link
	contacts map[membership.ServerID]*contact

	isLeaving, isStopped bool
}

func startPeer(in *instance) *peer {
	replica := in.pipeline.Replica()
	p := &peer{instance: in, wakeUp: in.newSignal(), links: map[replication.LinkID]*link{}, contacts: map[membership.ServerID]*contact{}}
	p.replica = observedReplica{replica, in.server}
	p.SetMembers(in.server.memberships())
	replica.OnLogged(func(zxid jute.Zxid) { p.Post(func(n *zab.Node) { n.Logged(zxid) }) })
	replica.OnProgress(func() {
		if p.uplink != nil && p.uplink.awaitsRoom {
			p.uplink.readable.raise()
		}
	})
	in.Go(p.run)
	return p
}

func (p *peer) run() {
	scenario := &p.world.scenario
	config := zab.Config{
		ID: p.server.id, Members: p.known[0], Next: p.known[1], Tick: tick, InitLimit: initLimit, SyncLimit: syncLimit,
		Lease: lease, Sender: replication.NewSender(p.world.Uint64()),
		LongestDiff: scenario.longestDiff, NearlyCaughtUp: scenario.nearlyCaughtUp, ObserverMasters: scenario.observerMasters,
		Initialized: p.pipeline.Initialized(), Replica: p.replica, Host: p, Logger: p.logger,
	}
	if scenario.reconfig {
		config.Store = p
	}
	node := zab.Start(config, p.Now())
	var calls []func(*zab.Node)
	for last := false; !last; {
		p.wakeUp.Wait(node.Deadline())
		last = p.isLeaving
		node.SetTime(p.Now())
		calls, p.inbox = p.inbox, calls[:0]
		for _, call := range calls {
			call(node)
			p.Yield()
		}
		node.Expire()
	}
	node.Stop()
	p.isStopped = true
	p.changed.raise()
}

func (p *peer) leave() {
	p.isLeaving = true
	p.wakeUp.raise()
}

// stepDown must run on a goroutine of the process.
func (p *peer) stepDown(to membership.ServerID) (err error) {
	answered := p.newSignal()
	p.Post(func(n *zab.Node) {
		n.StepDown(to, func(_ membership.ServerID, failure error) {
			err = failure
			answered.raise()
		})
	})
	answered.Wait(scheduler.Never)
	return err
}

// hasLeft closes every connection once the Node has stopped and its last messages are out.
func (p *peer) hasLeft() bool {
	if !p.isStopped || p.finishing > 0 {
		return false
	}
	p.hangUp()
	return p.busyLinks == 0
}

func (p *peer) hangUp() {
	for _, id := range slices.Sorted(maps.Keys(p.links)) {
		p.Close(id)
	}
	for _, id := range slices.Sorted(maps.Keys(p.contacts)) {
		p.contacts[id].disconnect()
	}
}

// listener returns the peer that answers on a server's ports, or nil.
func (s *server) listener() *peer {
	if in := s.instance; in != nil && in.peer != nil && !in.peer.isStopped {
		return in.peer
	}
	return nil
}

func (p *peer) Post(call func(*zab.Node)) {
	p.inbox = append(p.inbox, call)
	p.wakeUp.raise()
	p.Yield()
}

func (p *peer) SendVote(to membership.ServerID, n wire.Notification) {
	if p.contacts[to] != nil || p.knows(to) {
		p.contact(to).send(n.Append(nil))
	}
}

func (p *peer) knows(id membership.ServerID) bool {
	return slices.ContainsFunc(p.known[:], func(members *membership.Config) bool {
		return members != nil && slices.ContainsFunc(members.Members, func(m membership.Member) bool { return m.ID == id })
	})
}

func (p *peer) Dial(leader membership.ServerID) replication.LinkID {
	return p.dial(leader, (*zab.Node).Accepted)
}

func (p *peer) DialMaster(follower membership.ServerID) replication.LinkID {
	p.world.count("observer turned to a follower")
	return p.dial(follower, (*zab.Node).AcceptedObserver)
}

func (p *peer) Send(id replication.LinkID, m wire.Message) {
	if l := p.links[id]; l != nil {
		l.send(m)
	}
	m.Release()
}

func (p *peer) Transfer(id replication.LinkID, t zab.Transfer) {
	if l := p.links[id]; l != nil && l.cause == nil {
		l.push(outgoing{transfer: &t})
	} else if t.Snapshot != nil {
		t.Snapshot.Close()
	}
}

func (p *peer) Close(id replication.LinkID) {
	if l := p.links[id]; l != nil {
		l.end(errLinkClosed)
		delete(p.links, id)
	}
}

func (p *peer) Finish(id replication.LinkID) {
	l := p.links[id]
	delete(p.links, id)
	if l != nil && l.cause == nil {
		l.push(outgoing{isLast: true})
		l.isFinishing = true
		p.finishing++
		p.world.after(finishWait, func() { l.end(errLinkClosed) })
	}
}

func (p *peer) SetMembers(members, next *membership.Config) {
	p.known = [...]*membership.Config{members, next}
}

func (p *peer) Admit(id replication.LinkID, sequencer replication.Sequencer) {
	if l := p.links[id]; l != nil {
		l.sequencer = sequencer
	}
}

func (p *peer) Uplink(id replication.LinkID) zab.Uplink { return p.links[id] }

func (p *peer) Complain(message string, args ...any) { p.logger.Warn(message, args...) }

func (p *peer) Fail(err error) {
	p.hangUp()
	p.fail(err)
}

// SaveActive implements replication.ConfigStore.
func (p *peer) SaveActive(members *membership.Config) error {
	return p.disk.replaceFile(func() { p.server.members = members })
}

// SaveNext implements replication.ConfigStore.
func (p *peer) SaveNext(next *membership.Config) error {
	return p.disk.replaceFile(func() { p.server.next = next })
}

// observedReplica tells the simulator of each change of role.
type observedReplica struct {
	replication.Replica
	server *server
}

func (r observedReplica) Lead(first jute.Zxid, tracing replication.Tracing, quorum replication.Leader) replication.Sequencer {
	w := r.server.world
	if _, led := w.leaders[first.Epoch()]; led {
		w.failf("%w: epoch %d has a second leader", errDiverged, first.Epoch())
	}
	w.leaders[first.Epoch()] = leadership{server: r.server, began: w.now, base: r.History().Last()}
	r.server.noteService(first.Epoch())
	if base := r.History().Last(); base.Counter() == w.scenario.epochLength && base.Counter() != 0 {
		w.count("epoch used up")
	}
	return r.Replica.Lead(first, tracing, quorum)
}

func (r observedReplica) Follow(observer bool, tracing replication.Tracing, leader replication.Uplink) replication.Learner {
	_, current := r.Epochs()
	r.server.noteService(current)
	return r.Replica.Follow(observer, tracing, leader)
}

func (r observedReplica) StopServing() {
	s, w := r.server, r.server.world
	r.Replica.StopServing()
	s.serviceEnds, w.lastChangeOfRole = append(s.serviceEnds, w.now), w.now
}
