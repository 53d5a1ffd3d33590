// Package fakeloop drives a reactor.Loop on the test's own goroutine, with sockets in memory and a clock that the test moves.
package fakeloop

import (
	"net/netip"
	"testing"
	"time"

	"rookery/internal/scheduler"
	"rookery/reactor"
)

// Poller is a reactor.Poller. Its zero value is ready for Attach.
type Poller struct {
	// Now is the clock, which the group's Options.Now must return. Alarm is scheduler.Never unless one is set.
	Now, Alarm scheduler.Instant
	Driver     reactor.Driver

	t       testing.TB
	group   *reactor.Group
	woken   bool
	sockets []*Socket
}

// Attach drives the group's first loop, which must have its handler.
func (p *Poller) Attach(t testing.TB, group *reactor.Group) {
	p.t, p.group, p.Alarm = t, group, scheduler.Never
	p.Driver = group.Loops()[0].Attach(p)
}

// Wake implements reactor.Poller.
func (p *Poller) Wake() { p.woken = true }

// SetAlarm implements reactor.Poller.
func (p *Poller) SetAlarm(at scheduler.Instant) { p.Alarm = at }

// HandOff implements reactor.Poller.
func (p *Poller) HandOff() {}

// Connect adds a connection whose socket takes room bytes.
func (p *Poller) Connect(room int) *Socket {
	s := &Socket{poller: p, Room: room}
	p.sockets = append(p.sockets, s)
	remote := netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), uint16(len(p.sockets)))
	if !p.group.Admit(remote.Addr()) {
		p.t.Fatal("a connection was refused")
	}
	s.Conn = p.Driver.Adopt(s, reactor.Arrival{Remote: remote})
	return s
}

// Run serves batches until nothing is ready. It ends a batch only when a real driver would.
func (p *Poller) Run() {
	for range 10_000 {
		if wasReady := p.RunBatch(); !wasReady {
			return
		}
	}
	p.t.Fatal("the loop spins")
}

// RunBatch serves one batch, if anything is ready.
func (p *Poller) RunBatch() (wasReady bool) {
	wasReady, p.woken = p.woken, false
	for _, s := range p.sockets {
		wasReady = s.report() || wasReady
	}
	if wasReady {
		p.Driver.EndBatch()
	}
	return wasReady
}

// Pass moves the clock on, and stops at each alarm.
func (p *Poller) Pass(d time.Duration) {
	end := p.Now + d
	for p.Alarm <= end {
		p.Now, p.Alarm = p.Alarm, scheduler.Never
		p.Driver.CheckDeadlines()
		p.Driver.EndBatch()
		p.Run()
	}
	p.Now = end
}

// Socket is a reactor.Socket, and the peer at its other end.
type Socket struct {
	Conn *reactor.Conn
	// Unread is what the peer has sent and the loop has not read. Got is what the loop has sent, and Room how much more it can.
	Unread, Got []byte
	Room        int
	Watched     reactor.Interest
	// OutputEnded means that the loop has called CloseWrite.
	OutputEnded bool
	// Reason is why the loop closed it.
	Reason error

	poller *Poller
}

// Write sends text from the peer, and runs the loop.
func (s *Socket) Write(text string) {
	s.Unread = append(s.Unread, text...)
	s.poller.Run()
}

func (s *Socket) report() (ready bool) {
	d := s.poller.Driver
	if s.Watched&reactor.Readable != 0 && len(s.Unread) > 0 {
		n := copy(d.ReadBuffer(s.Conn), s.Unread)
		s.Unread, ready = s.Unread[n:], true
		d.Received(s.Conn, n)
	}
	if s.Watched&reactor.Writable != 0 && s.Room > 0 {
		ready = true
		d.Writable(s.Conn)
	}
	return ready
}

// Send implements reactor.Socket.
func (s *Socket) Send(b []byte) (int, error) {
	n := min(len(b), s.Room)
	s.Got, s.Room = append(s.Got, b[:n]...), s.Room-n
	return n, nil
}

// Watch implements reactor.Socket.
func (s *Socket) Watch(old, wanted reactor.Interest) error {
	if old != s.Watched {
		s.poller.t.Errorf("Watch says that the interest was %d, but it was %d", old, s.Watched)
	}
	s.Watched = wanted
	return nil
}

// CloseWrite implements reactor.Socket.
func (s *Socket) CloseWrite() { s.OutputEnded = true }

// Close implements reactor.Socket.
func (s *Socket) Close(reason error) { s.Watched, s.Reason = 0, reason }
