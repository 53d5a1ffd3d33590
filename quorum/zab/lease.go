package zab

import (
	"fmt"
	"time"

	"rookery/internal/replication"
	"rookery/quorum/wire"
)

// Servers that have terms with each other notice a silence after one lease, where Java waits for syncLimit:
//   - Each end sends heartbeats by its own timer, so a server that is behind with its reading or its disk is still heard.
//   - A learner sends its first once it serves. The leader then holds it to the lease, and answers with heartbeats of
//     its own. Only then does the learner hold the leader to it. So no leader counts on a learner that has given it up.
//   - A leader steps down when it has not heard from a quorum. Its heartbeats say how long that has been, so that the
//     learners which are cut off with it stop at the same time.
//   - The replica is told until when it may answer, so it stops in time even if the Node's goroutine does not run.

// BeatsPerLease is how many heartbeats a server sends in one lease.
const BeatsPerLease = 8

// LeaseFor returns the lease that goes with syncLimit ticks: a fifth, unless that is so short that a busy machine would break it.
func LeaseFor(syncTimeout time.Duration) time.Duration {
	const shortest = 500 * time.Millisecond
	return min(max(syncTimeout/5, shortest), syncTimeout)
}

// pulse is the state of a serving Node's heartbeats.
type pulse struct {
	nextBeat Instant
	// The Node did not run from stalledAt until shortly before doubtUntil.
	stalledAt, doubtUntil Instant
	// answersUntil is what the replica was last told.
	answersUntil Instant
	// ensembleLoad is as the leader last added it up.
	ensembleLoad replication.Load
}

// contact is when the other end of a link was last heard.
type contact struct {
	heard Instant
	// surelyAlive is heard, but allows for messages that waited while this server was stalled.
	surelyAlive Instant
	// lastPulse is nil until the other end has sent a heartbeat.
	lastPulse *wire.Pulse
}

func (n *Node) hear(c *contact) {
	c.heard = n.now
	if n.now >= n.doubtUntil {
		c.surelyAlive = n.now
	} else {
		c.surelyAlive = max(c.surelyAlive, n.stalledAt)
	}
}

// hearPulse handles HEARTBEAT.
func (n *Node) hearPulse(c *contact, data []byte) error {
	pulse, err := wire.ParsePulse(data)
	if err != nil {
		return err
	}
	if c.lastPulse == nil {
		c.surelyAlive = n.now // The stall may have been the start of service itself.
	}
	c.lastPulse = &pulse
	return nil
}

func (n *Node) lease() time.Duration {
	if f := n.following; f != nil && f.terms != nil {
		return f.terms.Lease
	}
	return n.Lease
}

func (n *Node) beatInterval() time.Duration { return n.lease() / BeatsPerLease }

// noteStall comes before the time is set to now. What is read just after a stall may have been sent at its start.
func (n *Node) noteStall(now Instant) {
	if !n.inService() || now <= n.nextBeat+n.beatInterval() {
		return
	}
	n.stalledAt, n.doubtUntil = n.now, now+n.beatInterval()/4
}

// beat sends the heartbeats that are due, and makes the checks that go with them.
func (n *Node) beat() {
	if !n.inService() || n.now < n.nextBeat {
		return
	}
	n.nextBeat = n.now + n.beatInterval()
	if n.leading != nil {
		n.leading.beat()
	} else {
		n.following.beat()
	}
	n.Replica.ShareWrites(n.ensembleLoad.LightWrites)
}

func (l *leader) beat() {
	if leads := l.checkSupport(); !leads {
		return
	}
	if l.hasDiskStalled() {
		l.startElection(fmt.Errorf("this server's log has stood still for %v, while a quorum went on", (l.now - l.logMovedAt).Round(time.Millisecond)))
		return
	}
	l.checkStepDown()
	l.ensembleLoad = l.loadWithLearners()
	for _, to := range l.learners {
		l.sendPulse(to, l.supportEnds(to))
	}
}

// hearLearnersPulse answers the first at once, so that the learner too goes by the lease from then on.
func (n *Node) hearLearnersPulse(from *learner, data []byte) error {
	isFirst := from.lastPulse == nil
	if err := n.hearPulse(&from.contact, data); err != nil || !isFirst {
		return err
	}
	if l := n.leading; l != nil {
		// The replica has counted on this learner for syncLimit. It must know better before the learner does, in case this process freezes.
		l.supportedUntil = min(l.supportedUntil, l.supportEnds(nil))
		n.renewAnswering()
		n.sendPulse(from, l.supportEnds(from))
	} else {
		n.sendPulse(from, n.following.trustEnds())
	}
	return nil
}

// sendPulse tells a learner when this server, with that learner's help, will have to stop.
func (n *Node) sendPulse(to *learner, stopAt Instant) {
	if to.lastPulse != nil {
		pulse := wire.Pulse{Silence: max(n.lease()-(stopAt-n.now), 0), Load: n.ensembleLoad}
		n.Host.Send(to.link, wire.Message{Type: wire.Heartbeat, Data: pulse.Encode()})
	}
}

func (f *follower) beat() {
	if f.terms == nil {
		return
	}
	if !f.Replica.HasRoom() {
		f.deafAt = f.now
	}
	pulse := wire.Pulse{Load: f.loadWithLearners(), Draining: f.Replica.IsDraining()}
	f.send(wire.Message{Type: wire.Heartbeat, Data: pulse.Encode()})
	for _, to := range f.learners {
		f.sendPulse(to, f.trustEnds())
	}
}

// countsUntil returns when a voter's silence will stop it from counting towards the leader's quorum.
func (l *leader) countsUntil(v *learner) Instant {
	switch {
	case v.stage < syncing:
		return 0
	case v.lastPulse != nil:
		return v.surelyAlive + l.Lease
	default:
		return v.heard + l.syncTimeout()
	}
}

// supportEnds returns when the leader will have no quorum, if it hears from nobody but sure, which may be nil.
func (l *leader) supportEnds(sure *learner) (end Instant) {
	lastsUntil := func(at Instant) bool {
		return l.hasQuorum(func(v *learner) bool { return v == sure || l.countsUntil(v) >= at })
	}
	if lastsUntil(never) {
		return never
	}
	for _, v := range l.learners {
		if at := l.countsUntil(v); at > end && lastsUntil(at) {
			end = at
		}
	}
	return end
}

// trustEnds returns when a serving learner must take it that its leader may have been replaced.
func (f *follower) trustEnds() Instant {
	if f.lastPulse == nil {
		return f.heard + f.syncTimeout()
	}
	return f.surelyAlive + f.terms.Lease - f.lastPulse.Silence
}

// leaveAt is later than trustEnds for a learner that has not been reading its link, because its own log is behind.
func (f *follower) leaveAt() Instant {
	if f.deafAt == 0 {
		return f.trustEnds()
	}
	return max(f.trustEnds(), min(f.deafAt+f.terms.Lease, f.heard+f.syncTimeout()))
}

// hasDiskStalled reports whether the others have long committed txns while the leader's own log has not moved. If every
// disk is slow, nothing commits, and no other leader would do better. An election costs Java's clients their
// connections, so a leader with Java followers waits longer.
func (l *leader) hasDiskStalled() bool {
	if l.logged >= l.committed || l.logged != l.logWasAt {
		l.logWasAt, l.logMovedAt = l.logged, l.now
	}
	limit := l.Lease
	for _, v := range l.learners {
		if !v.observer && v.lastPulse == nil {
			limit = l.syncTimeout()
		}
	}
	return l.now-l.logMovedAt > limit
}

// renewAnswering tells the replica until when it may answer. A learner's limit moves with every message, so small steps are left out.
func (n *Node) renewAnswering() {
	if !n.inService() {
		return
	}
	var until Instant
	if n.leading != nil {
		until = n.leading.supportedUntil
	} else {
		until = n.following.trustEnds()
	}
	if until < n.answersUntil || until-n.answersUntil > n.beatInterval()/2 || until > n.answersUntil && n.now >= n.answersUntil {
		n.answersUntil = until
		n.Replica.AnswerUntil(until)
	}
}
