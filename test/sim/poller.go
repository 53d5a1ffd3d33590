package sim

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"rookery/internal/scheduler"
	"rookery/reactor"
)

// A reactor takes this long for each byte that it reads and sends, so that a flood takes time.
// That is a very slow machine, on which a short flood does the work of a long one.
const (
	costOfReading = 2 * time.Microsecond
	costOfSending = 100 * time.Nanosecond
)

// poller takes the place of epoll for one reactor. The reactor's connections, and so its back-pressure, are the real ones.
type poller struct {
	instance *instance
	driver   reactor.Driver
	wakeUp   *signal
	alarm    scheduler.Instant

	arrivals []*socket
	// sockets are those that the reactor has not closed, and ready is the part of them in this batch.
	sockets, ready []*polledSocket
	// owed is the time that the batch has taken so far.
	owed              time.Duration
	stopping, stopped bool
}

func startPoller(in *instance, loop *reactor.Loop) *poller {
	p := &poller{instance: in, wakeUp: in.newSignal(), alarm: scheduler.Never}
	p.driver = loop.Attach(p)
	in.Go(p.run)
	return p
}

func (p *poller) Wake()                         { p.wakeUp.raise() }
func (p *poller) SetAlarm(at scheduler.Instant) { p.alarm = at }
func (p *poller) HandOff()                      {}

func (p *poller) run() {
	w := p.instance.world
	for !p.stopping {
		if slices.ContainsFunc(p.sockets, (*polledSocket).isReady) {
			p.wakeUp.raise()
		}
		p.wakeUp.Wait(p.alarm)
		p.adoptArrivals()
		p.ready = p.ready[:0]
		for _, s := range p.sockets {
			if s.isReady() {
				p.ready = append(p.ready, s)
			}
		}
		w.Shuffle(len(p.ready), func(i, j int) { p.ready[i], p.ready[j] = p.ready[j], p.ready[i] })
		for _, s := range p.ready {
			p.report(s)
			p.spendTime()
		}
		if p.instance.Now() >= p.alarm {
			p.alarm = scheduler.Never
			p.driver.CheckDeadlines()
		}
		p.driver.EndBatch()
		p.spendTime()
	}
	p.driver.CloseAll()
	p.stopped = true
	p.instance.changed.raise()
}

func (p *poller) spendTime() {
	if owed := p.owed; owed > 200*time.Microsecond {
		p.owed = 0
		p.instance.sleep(owed)
	} else {
		p.instance.Yield()
	}
}

func (p *poller) adoptArrivals() {
	for _, arrival := range p.arrivals {
		s := &polledSocket{socket: arrival, poller: p}
		s.onReady = func() {
			if s.isReady() {
				p.wakeUp.raise()
			}
		}
		p.sockets = append(p.sockets, s)
		s.conn = p.driver.Adopt(s, reactor.Arrival{Remote: netip.AddrPortFrom(clientAddress, 50000)})
	}
	p.arrivals = nil
}

var clientAddress = netip.AddrFrom4([4]byte{192, 0, 2, 1})

func (p *poller) report(s *polledSocket) {
	if s.interest&reactor.Writable != 0 && s.isWritable() {
		p.driver.Writable(s.conn)
	}
	if s.interest&reactor.Readable != 0 && s.arrived > 0 && s.failure == nil {
		if buffer := p.driver.ReadBuffer(s.conn); buffer != nil {
			n, _ := s.read(buffer)
			p.owed += time.Duration(n) * costOfReading
			p.driver.Received(s.conn, n)
			return
		}
	}
	if s.hasHungUp() {
		s.reportedHangUp = true
		p.driver.HungUp(s.conn)
	}
}

// polledSocket is the server's end of a client's connection, as a reactor.Socket.
type polledSocket struct {
	*socket
	poller         *poller
	conn           *reactor.Conn
	interest       reactor.Interest
	reportedHangUp bool
}

func (s *polledSocket) isReady() bool {
	return !s.reportedHangUp && (s.hasHungUp() ||
		s.interest&reactor.Readable != 0 && s.arrived > 0 || s.interest&reactor.Writable != 0 && s.isWritable())
}

// hasHungUp is as epoll reports it: only while something is watched, and before the last bytes unless those are being read.
func (s *polledSocket) hasHungUp() bool {
	return s.interest != 0 && (s.failure != nil || s.ended && (s.arrived == 0 || s.interest&reactor.Readable == 0))
}

// Send may lose the processor, as any system call may. A reactor that called it under the tree's lock would stop the simulator.
func (s *polledSocket) Send(b []byte) (int, error) {
	s.poller.instance.Yield()
	n, err := s.write(b)
	s.poller.owed += time.Duration(n) * costOfSending
	if err == nil && n < len(b) {
		s.machine.world.count("partial write to a client")
	}
	return n, err
}

func (s *polledSocket) Watch(old, wanted reactor.Interest) error {
	if old != s.interest {
		return errors.New("the reactor has lost track of what it watches")
	}
	s.interest = wanted
	return nil
}

func (s *polledSocket) CloseWrite() { s.closeWrite() }

func (s *polledSocket) Close(reason error) {
	s.machine.world.logf("%v closes a client's connection: %v", s.poller.instance.server, reason)
	s.close()
	s.poller.sockets = slices.DeleteFunc(s.poller.sockets, func(other *polledSocket) bool { return other == s })
}
