package sim

import (
	"slices"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/jute"
)

// ongoing is one disturbance.
type ongoing struct {
	began instant
	// victims may lose their connections. drained must first answer every write that takes effect.
	victims []*server
	drained *server
}

// disturb strikes a calm ensemble a few times, each time with requests of every kind in flight on every connection.
func (w *world) disturb() {
	if w.scenario.isStandalone() {
		return
	}
	for range 2 {
		w.settle()
		leader := slices.IndexFunc(w.servers, func(s *server) bool { return s.status().Mode == figures.Leader })
		if w.violation != nil || leader < 0 {
			return
		}
		w.phase, w.disturbance = disturbance, ongoing{began: w.now}
		strike := byWeight(w.dice, []weighted[func(*server)]{
			{3, w.killLeader}, {3, w.stepDown}, {2, w.resetUplink}, {2, w.restartAny}, {1, w.freezeLeader}, {1, w.reuseXids},
		})
		sent := w.keepClientsBusy(func() { strike(w.servers[leader]) })
		w.settle()
		w.checkAnswered(sent)
		w.phase = calm
	}
}

// keepClientsBusy has the clients send requests before, during and after a strike.
func (w *world) keepClientsBusy(strike func()) (sent []*request) {
	strikeAt := 1 + w.IntN(2)
	for round := range 5 {
		if round == strikeAt {
			strike()
		}
		for _, c := range w.clients {
			c.habits.writes = 0.6
			for range w.IntN(4) {
				if c.isServed() {
					sent = append(sent, c.send(c.randomOperation()))
				}
			}
		}
		w.runFor(w.spread(8*time.Millisecond, 5))
	}
	return sent
}

func (w *world) checkAnswered(sent []*request) {
	for _, r := range sent {
		conn := r.connection
		switch {
		case r.reply == nil && conn.client.connection == conn:
			w.failf("%w: %s has had no reply from %v to xid %d, %v", errService, conn.client.name, conn.server, r.xid, r.operation)
		case r.reply != nil && conn.server.stoppedServingBetween(r.sentAt, r.repliedAt) && r.isWrite():
			w.count("write answered through an election")
		case r.reply != nil && conn.server.stoppedServingBetween(r.sentAt, r.repliedAt) && r.kind == jute.OpSync:
			w.count("sync answered through an election")
		}
	}
}

func (w *world) killLeader(leader *server) {
	w.disturbance.victims = []*server{leader}
	leader.kill()
}

func (w *world) resetUplink(*server) {
	s := oneOf(w.dice, w.servers...)
	if mode := s.status().Mode; mode == figures.Follower || mode == figures.Observer {
		w.logf("the link from %v to its leader is reset", s)
		s.instance.peer.uplink.socket.reset()
	}
}

func (w *world) restartAny(*server) {
	s := oneOf(w.dice, w.servers...)
	w.logf("%v is told to stop", s)
	w.disturbance.drained = s
	s.instance.stop(10 * tick)
	w.count("planned restart")
}

// freezeLeader stops the leader for longer than its lease, or cuts it off, perhaps with a follower. Whoever is on its
// side must stop answering within the lease, and so before the others can have gone on for long.
func (w *world) freezeLeader(leader *server) {
	side, until := []*server{leader}, w.now+2*lease
	if other := oneOf(w.dice, w.servers...); other != leader && len(w.scenario.members.Voters()) == 5 && !w.scenario.reconfig {
		side = append(side, other)
	}
	if members, _ := leader.memberships(); len(members.Voters()) < 3 || w.scenario.epochLength != 0 {
		return
	}
	w.logf("%v are cut off until %v", side, until)
	w.disturbance.victims = w.servers // A lease is longer than the patience of some of these clients.
	for _, inside := range side {
		for _, outside := range w.servers {
			if !slices.Contains(side, outside) {
				w.cut(inside.machine, outside.machine, until)
				w.cut(outside.machine, inside.machine, until)
			}
		}
	}
	stopBy := w.now + lease + 2*lease/8
	if len(side) == 1 && w.chance(0.5) {
		leader.instance.stalledUntil = stopBy + tick/4
	}
	var probes []*request
	w.after(stopBy-w.now, func() {
		for _, c := range w.clients {
			if c.isServed() && slices.Contains(side, c.connection.server) && !c.connection.isReadOnly {
				probes = append(probes, c.send(operation{kind: jute.OpPing}))
			}
		}
	})
	w.after(until-w.now, func() {
		for _, r := range probes {
			w.count("request to a server that had lost its lease")
			if r.reply != nil {
				w.failf("%w: %v answered a ping %v after it was cut off", errSession, r.connection.server, r.repliedAt-w.disturbance.began)
			}
		}
		if !slices.ContainsFunc(w.servers, func(s *server) bool { return s.status().Mode == figures.Leader && s != leader }) {
			w.failf("%w: nobody leads two leases after %v was cut off", errService, leader)
		}
	})
	w.count("leader frozen or cut off")
	w.runFor(until - w.now)
}

// reuseXids has a client move while its writes are held up behind its old server, and use their xids again. The refusals
// of the old writes then reach the new server while that waits for the txns of the new ones.
func (w *world) reuseXids(leader *server) {
	c, to := oneOf(w.dice, w.clients...), oneOf(w.dice, w.servers...)
	if !c.isServed() || w.scenario.localSessions || c.connection.server == leader || to == leader || to == c.connection.server {
		return
	}
	old, until := c.connection, w.now+tick/4
	w.cut(old.server.machine, leader.machine, until)
	for range 3 {
		c.send(c.smallWrite("/b"))
	}
	w.runFor(2 * time.Millisecond)
	c.habits.reusesXids = true
	c.leave(true)
	c.connect(to)
	if w.runUntil(until-w.now, c.isServed) {
		w.cut(to.machine, leader.machine, until+10*time.Millisecond)
		for range 3 {
			c.send(c.smallWrite("/b"))
		}
	}
	w.runFor(tick / 2)
	c.closeAbandoned()
}

// judgeLoss fails a run in which a disturbance closes a connection that could have been kept.
func (w *world) judgeLoss(conn *connection) {
	d, s := &w.disturbance, conn.server
	if w.phase != disturbance || !conn.isEstablished() {
		return
	}
	withholdsLittle := w.scenario.limits.Withheld < 1<<20 // Any election may then pass the bound, also that of a step-down.
	switch {
	case s == d.drained:
		conn.wasDrained = w.scenario.epochLength == 0 && !withholdsLittle
		w.count("connection drained")
	case slices.Contains(d.victims, s):
	case s.snapAt != 0 && s.snapAt >= conn.handshake.sentAt:
		w.count("connection closed because a SNAP hid the history")
	case d.drained != nil && s.missedEpochAt >= d.began: // The restarted server may lead, and has forgotten that epoch's terms.
		w.count("connection closed because its server missed an epoch")
	case withholdsLittle:
	case s.wasOutOfServiceFor(conn.session.timeout/4-tick/4, d.began):
		w.count("connection closed by a long election")
	default:
		w.failf("%w: %s lost its connection to %v, which could have kept it", errService, conn.client.name, s)
	}
}
