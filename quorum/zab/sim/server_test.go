package sim

import (
	"errors"
	"log/slog"
	"math"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

// server is one machine: the real state machine, its host, and a pipeline with clients.
type server struct {
	world *world
	id    membership.ServerID
	disk  *disk
	files files
	// members and proposal are whom its host can dial.
	members, proposal *membership.Config
	client            *idleClient
	// node is nil while the power is off. life changes at every boot and crash.
	node    *zab.Node
	life    int
	booting bool
	// likeJava hides that this server truncates exactly and shares a keyring, so the others treat it as they do Java.
	likeJava  bool
	wantsJava bool
	// downgraded hides only that it knows origins. alarms are the reasons that it has given for staying out.
	downgraded bool
	alarms     []string
	// wiped lasts from the loss of its disk until it serves again.
	wiped, initialized bool

	inbox       []func()
	draining    bool
	pausedUntil zab.Instant
	alarm       zab.Instant
	atNewLeader bool

	ends []*end
	// routes is indexed by the other server's id less one.
	routes [maxServers]route

	serving bool
	// These are for replication.Clients.
	answersUntil                             zab.Instant
	isDraining, hasLightWrites, sharesWrites bool
	connections                              int32
	rebalanced                               []replication.Rebalance
	tracing                                  replication.Tracing
	// quorum is set while it leads. proposed and next are its sequencer's.
	quorum   replication.Reconfigurer
	proposed *entry
	next     jute.Zxid
	changed  jute.Zxid
	// uplink is set while it follows. syncs are those of its clients that have no answer yet.
	uplink *end
	// forwarder is uplink itself, or on an observer master the relay in front of it.
	forwarder replication.Uplink
	syncs     []openSync
}

func newServer(w *world, id membership.ServerID) *server {
	s := &server{world: w, id: id}
	s.files = files{server: s, active: w.members}
	s.disk = &disk{server: s, base: w.committed, durable: w.committed}
	s.disk.reload()
	return s
}

// replica is the server as a replication.Replica.
type replica struct {
	*disk
	service
}

func (s *server) boot() {
	if s.node != nil {
		return
	}
	w := s.world
	s.life++
	s.disk.reload()
	s.booting, s.alarm = true, math.MaxInt64
	if w.stormy {
		s.downgraded = w.chance(w.downgrades)
	}
	var store replication.ConfigStore
	s.members, s.proposal = s.files.load()
	if w.reconfigurable {
		store = &s.files
	} else {
		s.members = w.believed()
	}
	s.node = zab.Start(zab.Config{
		ID: s.id, Members: s.members, Next: s.proposal, Store: store, Tick: tick, InitLimit: initLimit, SyncLimit: syncLimit,
		Lease: lease, Sender: replication.NewSender(w.rand.Uint64()),
		LongestDiff: w.longestDiff, NearlyCaughtUp: w.nearlyCaughtUp, ObserverMasters: w.observerMasters,
		Initialized: s.initialized, JavaPasswords: s.wantsJava, Replica: replica{s.disk, service{s}}, Host: host{s},
		Logger: slog.New(alarmHandler{w.logger(s.id).Handler(), s}),
	}, w.now)
	s.booting = false
	s.post(func() {})
}

// crash cuts the power. Half of the time the peers hear of it, as they would of a killed process.
func (s *server) crash() {
	if s.node == nil {
		return
	}
	s.world.logger(s.id).Info("power cut")
	s.node, s.inbox, s.draining, s.pausedUntil = nil, nil, false, 0
	s.life++
	service{s}.StopServing()
	s.client = nil
	s.disk.losePower()
	s.disconnect(!s.world.stormy || s.world.chance(0.5))
}

// stop is an orderly exit.
func (s *server) stop() {
	s.post(func() {
		if s.world.stormy {
			s.node.Stop()
			s.crash()
		}
	})
}

// post queues an event for the state machine, as the real inbox does.
func (s *server) post(event func()) {
	if s.node == nil && !s.booting {
		return
	}
	s.inbox = append(s.inbox, event)
	if !s.draining {
		s.draining = true
		s.drainLater()
	}
}

func (s *server) drainLater() {
	life := s.life
	s.world.after(max(0, s.pausedUntil-s.world.now), func() {
		if s.life == life {
			s.drain()
		}
	})
}

func (s *server) drain() {
	if s.world.now < s.pausedUntil {
		s.drainLater()
		return
	}
	node, life := s.node, s.life
	node.SetTime(s.world.now)
	for i := 0; i < len(s.inbox); i++ {
		s.inbox[i]()
		if s.life != life {
			return
		}
	}
	s.inbox, s.draining = s.inbox[:0], false
	node.Expire()
	if s.life != life {
		return
	}
	if deadline := node.Deadline(); deadline < s.alarm || s.alarm <= s.world.now {
		s.alarm = deadline
		s.world.after(max(0, deadline-s.world.now), func() {
			if s.life == life && s.alarm == deadline {
				s.post(func() {})
			}
		})
	}
}

func (s *server) pause(d time.Duration) { s.pausedUntil = s.world.now + d }

// write has the sequencer propose one batch, if the server leads.
func (s *server) write(count int) {
	w := s.world
	if s.quorum == nil || s.next.Counter() > w.epochLength {
		return
	}
	batch := txn.NewBatch()
	for ; count > 0 && s.next.Counter() <= w.epochLength; count-- {
		s.proposed = &entry{zxid: s.next, parent: s.proposed, depth: s.proposed.depth + 1}
		w.txns[s.next] = s.proposed
		batch.Add(s.next, nil)
		s.next++
	}
	s.quorum.Propose(batch)
	if s.next.Counter() > w.epochLength {
		w.seen["rollover"]++
		s.quorum.Exhausted()
	}
}

// service is the server as a replication.Service and Learner.
type service struct{ s *server }

func (v service) Lead(first jute.Zxid, tracing replication.Tracing, quorum replication.Leader) replication.Sequencer {
	s, w, d := v.s, v.s.world, v.s.disk
	if s.node == nil && !s.booting {
		return nil
	}
	if other := w.leaders[first.Epoch()]; other != nil {
		w.failf("%w: servers %d and %d both lead epoch %d", errDiverged, other.id, s.id, first.Epoch())
	}
	if d.applied != d.appended || d.current != first.Epoch() || first.Counter() != 1 {
		w.failf("%w: server %d leads from %v before its history and epoch are stored", errProtocol, s.id, first)
	}
	// A leader may come into service late, when later epochs have already committed more.
	earlier := w.committed
	for earlier.zxid > first {
		earlier = earlier.parent
	}
	if !d.applied.extends(earlier) {
		w.failf("%w: server %d leads epoch %d without %v", errLost, s.id, first.Epoch(), earlier.zxid)
	}
	w.leaders[first.Epoch()] = s
	s.serving, s.wiped, s.quorum, s.proposed, s.next = true, false, quorum.(replication.Reconfigurer), d.applied, first
	s.changed, s.answersUntil = 0, math.MaxInt64
	s.tracing = tracing
	s.beginRole()
	s.answerClient(first.Epoch(), d.applied)
	w.show(s, d.applied)
	return sequencer{s}
}

func (v service) Follow(observer bool, tracing replication.Tracing, leader replication.Uplink) replication.Learner {
	if s := v.s; s.node != nil {
		if self, _ := s.members.Member(s.id); observer != self.Observer {
			s.world.failf("%w: server %d serves in the wrong role", errProtocol, s.id)
		}
		s.serving, s.wiped, s.forwarder, s.answersUntil = true, false, leader, math.MaxInt64
		s.tracing = tracing
		s.answerClient(s.disk.current, s.disk.committed)
		s.world.show(s, s.disk.committed)
	}
	return v
}

func (v service) StopServing() {
	v.s.serving, v.s.quorum, v.s.uplink, v.s.syncs = false, nil, nil, nil
	v.s.holdClient()
}

func (v service) MoveClientPort(string)       {}
func (v service) SetConfig([]byte, jute.Zxid) {}

func (v service) Revalidated(jute.SessionID, bool) {}
func (v service) Touches() []replication.Touch     { return nil }

// host is the server as a zab.Host. Its network methods are in net_test.go.
type host struct{ *server }

func (h host) Admit(link replication.LinkID, sequencer replication.Sequencer) {
	if e := h.end(link); e != nil {
		e.sequencer = sequencer
	}
}

func (h host) Post(call func(*zab.Node)) { h.post(func() { call(h.node) }) }

func (h host) Uplink(link replication.LinkID) zab.Uplink {
	h.uplink = h.end(link)
	return h.uplink
}

func (h host) Complain(message string, args ...any) { h.world.logger(h.id).Warn(message, args...) }

func (h host) Fail(err error) {
	if !errors.Is(err, errPowerCut) {
		h.world.failf("server %d stopped: %w", h.id, err)
	}
}

func (s *server) receive(link replication.LinkID, m wire.Message) {
	s.atNewLeader = m.Type == wire.NewLeader
	s.node.Receive(link, m)
	s.atNewLeader = false
	if m.Type == wire.NewLeader && s.node != nil {
		s.serveEarly(servedBeforeUpToDate)
	} else if m.Type == wire.LeaderInfo && s.node != nil {
		s.serveEarly(servedBeforeSync)
	}
}
