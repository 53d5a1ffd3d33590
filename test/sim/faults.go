package sim

import (
	"fmt"
	"syscall"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/jute"
	"rookery/quorum/zab"
)

func (w *world) runStorm() {
	if w.scenario.serverFaults {
		w.repeatInStorm(w.scenario.faultPause, w.strikeServer)
	}
	w.repeatInStorm(w.scenario.faultPause, w.strikeClient)
	if w.scenario.reconfig {
		w.repeatInStorm(4*tick, w.reconfigure)
	}
	if w.scenario.readOnly {
		w.after(3*tick, func() { w.cutOff(oneOf(w.dice, w.servers...), w.duringStorm(20*tick)) })
	}
	w.runFor(w.scenario.stormLength)
}

func (w *world) repeatInStorm(pause time.Duration, do func()) {
	w.after(w.upTo(pause), func() {
		if w.phase == storm {
			do()
			w.repeatInStorm(pause, do)
		}
	})
}

// duringStorm returns the end of a fault that lasts for d. None outlasts the storm.
func (w *world) duringStorm(d time.Duration) instant {
	if w.phase != storm {
		return w.now + min(d, tick/4)
	}
	return min(w.now+d, w.scenario.stormLength)
}

// outage returns the end of a fault that may or may not be long enough for others to give up.
func (w *world) outage() instant { return w.duringStorm(w.spread(16*tick, 4)) }

// heal ends the faults that have no end of their own.
func (w *world) heal() {
	for _, s := range w.servers {
		s.setCapacity(unlimited)
		if s.instance != nil {
			s.instance.disk.trap = nil
		}
		if in := s.instance; in != nil && in.peer != nil {
			in.Go(in.pipeline.Undrain)
		}
	}
	for _, c := range w.clients {
		c.closeAbandoned()
		c.isDeaf, c.floodLeft = false, 0
		c.speakAgain()
	}
}

var serverFaults = []weighted[func(*world, *server)]{
	{3, (*world).cutPower}, {3, (*world).cutPowerAtDiskOperation}, {1, (*world).cutAllPower},
	{2, (*world).killProcess}, {3, (*world).restartInOrder}, {3, (*world).stepDown}, {1, (*world).drainBriefly}, {1, (*world).rebalance},
	{2, (*world).stall}, {1, (*world).jumpClock},
	{2, (*world).stallDisk}, {1, (*world).failDisk}, {1, (*world).fillDisk},
	{4, (*world).isolate}, {2, (*world).deposeUnnoticed}, {4, (*world).electBehindAMove}, {2, (*world).strikeTwice}, {1, (*world).partition}, {2, (*world).cutOneWay}, {5, (*world).resetConnection},
}

// strikeServer aims at the leader more often than at the others, and mostly with requests in flight.
func (w *world) strikeServer() {
	victim, fault := oneOf(w.dice, w.servers...), byWeight(w.dice, serverFaults)
	if w.chance(0.4) {
		for _, s := range w.servers {
			if s.status().Mode == figures.Leader {
				victim = s
			}
		}
	}
	if w.chance(0.7) {
		for _, c := range w.clients {
			c.sendSome(w.IntN(3))
		}
	}
	w.after(w.spread(8*time.Millisecond, 4), func() {
		if w.phase == storm && victim.instance != nil {
			fault(w, victim)
		}
	})
}

func (w *world) cutPower(s *server) {
	w.count("power cut")
	s.losePower()
}

func (w *world) cutAllPower(*server) {
	w.count("power cut of every server")
	for _, s := range w.servers {
		s.losePower()
	}
}

// cutPowerAtDiskOperation sometimes waits for the next start, so that it strikes during recovery or a sync with the leader.
func (w *world) cutPowerAtDiskOperation(s *server) {
	if w.chance(0.4) {
		s.losePower()
		w.cancel(&s.restart)
		s.start()
	}
	in := s.instance
	in.disk.fuse, in.disk.trap = 1+w.IntN(20), func() error {
		w.count("power cut at a disk operation")
		w.after(0, s.losePower)
		in.sleep(time.Hour)
		return nil
	}
}

func (w *world) killProcess(s *server) {
	w.count("process killed")
	s.kill()
}

func (w *world) restartInOrder(s *server) {
	w.logf("%v is told to stop", s)
	s.instance.stop(oneOf(w.dice, 0, tick/4, 2*tick))
}

// stepDown names any server, or none.
func (w *world) stepDown(s *server) {
	if p := s.listener(); p != nil {
		to := oneOf(w.dice, zab.AnyFollower, oneOf(w.dice, w.servers...).id)
		w.logf("%v is told to step down", s)
		p.Go(func() { _ = p.stepDown(to) })
	}
}

func (w *world) drainBriefly(s *server) {
	if in := s.instance; in.peer != nil {
		in.Go(func() {
			in.pipeline.Drain(drainRate)
			in.sleep(w.outage() - w.now)
			in.pipeline.Undrain()
		})
	}
}

func (w *world) rebalance(s *server) {
	if p := s.listener(); p != nil {
		p.Go(func() { p.Post(func(n *zab.Node) { _, _, _ = n.Rebalance(drainRate) }) })
	}
}

// strikeTwice ends a leader, and then strikes again during the election or the sync, which may so be taken back.
func (w *world) strikeTwice(s *server) {
	oneOf(w.dice, w.killProcess, w.stepDown, w.resetConnection)(s)
	w.after(w.spread(40*time.Millisecond, 4), func() {
		if next := oneOf(w.dice, w.servers...); w.phase == storm && next.instance != nil {
			oneOf(w.dice, w.killProcess, w.cutPower, w.isolate, w.resetConnection)(next)
		}
	})
}

func (w *world) stall(s *server) {
	s.instance.stalledUntil = max(s.instance.stalledUntil, w.outage())
	w.logf("%v stalls until %v", s, s.instance.stalledUntil)
}

// jumpClock spares a server that has yet to choose its session ids. As in Java, those start from the clock.
func (w *world) jumpClock(s *server) {
	if s.instance.isListening {
		s.instance.wallClockError += w.upTo(2*time.Hour) - time.Hour
		w.logf("the clock of %v is off by %v", s, s.instance.wallClockError)
	}
}

func (w *world) stallDisk(s *server) {
	s.instance.disk.stalledUntil = w.outage()
	w.logf("the disk of %v stalls until %v", s, s.instance.disk.stalledUntil)
}

func (w *world) failDisk(s *server) {
	d := s.instance.disk
	d.fuse, d.trap = 1+w.IntN(10), func() error {
		w.logf("the disk of %v fails once", s)
		w.count("disk error")
		return syscall.EIO
	}
}

func (w *world) fillDisk(s *server) {
	s.setCapacity(s.image.Used() + w.Int64N(16<<10))
	w.logf("the disk of %v is nearly full", s)
	w.after(w.outage()-w.now, func() {
		if w.phase == storm {
			s.setCapacity(w.scenario.diskCapacity)
		}
	})
}

func (w *world) cut(from, to *machine, until instant) {
	from.cutUntil[to] = max(from.cutUntil[to], until)
}

func (w *world) cutOff(s *server, until instant) {
	for _, other := range w.servers {
		w.cut(s.machine, other.machine, until)
		w.cut(other.machine, s.machine, until)
	}
}

// isolate leaves a server its clients, who may then be served by one that the rest have given up on.
func (w *world) isolate(s *server) {
	until := w.outage()
	w.logf("%v is cut off until %v", s, until)
	w.cutOff(s, until)
	// A leader then logs txns that no other server has, and must later drop them.
	for _, c := range w.clients {
		if c.isServed() && c.connection.server == s && w.chance(0.5) {
			c.send(c.randomWrite())
		}
	}
}

// deposeUnnoticed cuts a leader off, and only its learners notice at once. So for a while there
// are two leaders, and the old one must answer no sync, even within its lease. Its clients do not write, which would hold their syncs up.
func (w *world) deposeUnnoticed(s *server) {
	if s.status().Mode != figures.Leader {
		return
	}
	w.count("leader deposed without its knowledge")
	until := w.duringStorm((syncLimit + 1) * tick)
	w.logf("%v is deposed, and cut off until %v", s, until)
	w.cutOff(s, until)
	for _, other := range w.servers {
		if p := other.listener(); p != nil && p.uplink != nil && p.uplink.socket.far.machine == s.machine {
			p.uplink.socket.reset()
		}
	}
	for _, c := range w.clients {
		if c.isServed() && c.connection.server == s {
			w.set(&c.urge, until)
			w.after(lease/2+w.upTo(lease/2), func() {
				if w.phase == storm && c.isServed() {
					c.send(operation{kind: jute.OpSync, path: "/"})
				}
			})
		}
	}
}

// electBehindAMove has writes arrive on an old connection after the leader that saw their session move has gone.
func (w *world) electBehindAMove(s *server) {
	if s.status().Mode != figures.Leader {
		return
	}
	for _, c := range w.clients {
		if c.isServed() && !c.isDeaf && c.connection.server != s {
			c.moveAheadOfWrites(oneOf(w.dice, tick/2, 2*tick) + w.upTo(tick))
		}
	}
	in := s.instance
	w.after(tick/2, func() {
		if w.phase == storm && !in.dead {
			oneOf(w.dice, w.restartInOrder, w.killProcess, w.stepDown)(s)
		}
	})
}

func (w *world) partition(*server) {
	sides, until := w.Uint64(), w.outage()
	w.logf("the servers are split as %06b until %v", sides%64, until)
	for i, a := range w.servers {
		for j, b := range w.servers {
			if sides>>i&1 != sides>>j&1 {
				w.cut(a.machine, b.machine, until)
			}
		}
	}
}

func (w *world) cutOneWay(s *server) {
	to, until := oneOf(w.dice, w.servers...), w.outage()
	if w.chance(0.5) {
		s, to = to, s
	}
	w.logf("nothing gets from %v to %v until %v", s, to, until)
	w.cut(s.machine, to.machine, until)
}

// resetConnection prefers a learner's link, whose loss starts the shortest kind of election.
func (w *world) resetConnection(s *server) {
	if p := s.instance.peer; p != nil && p.uplink != nil && p.uplink.cause == nil && w.chance(0.7) {
		w.logf("the link from %v to its leader is reset", s)
		p.uplink.socket.reset()
		// The others write meanwhile, so that its held connections have something to miss.
		until := w.duringStorm(w.upTo(tick))
		for _, other := range w.servers {
			w.cut(s.machine, other.machine, until)
		}
		w.after(5*time.Millisecond, func() { w.writeElsewhere(s) })
	} else if len(s.machine.sockets) > 0 {
		w.logf("a connection of %v is reset", s)
		oneOf(w.dice, s.machine.sockets...).reset()
	}
}

func (w *world) writeElsewhere(than *server) {
	for _, c := range w.clients {
		for range w.IntN(8) {
			if w.phase == storm && c.isServed() && c.connection.server != than && c.habits.writes > 0 {
				c.send(c.randomWrite())
			}
		}
	}
}

// reconfigure makes a server a voter or an observer, or removes it. One that is removed keeps following and serving.
func (w *world) reconfigure() {
	operator, id := w.clients[0], oneOf(w.dice, w.servers...).id
	change := operation{kind: jute.OpReconfig, joining: memberLine(id, w.chance(0.4))}
	if w.chance(0.25) {
		change = operation{kind: jute.OpReconfig, leaving: fmt.Sprint(id)}
	}
	if operator.isServed() {
		operator.send(change)
	}
}
