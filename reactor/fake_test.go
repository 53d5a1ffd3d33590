package reactor

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"testing"
	"time"

	"rookery/internal/scheduler"
)

// rig is one loop with a fake clock and sockets in memory. It is the loop's Poller and its Handler.
type rig struct {
	t      *testing.T
	group  *Group
	loop   *Loop
	driver Driver

	now, alarm        scheduler.Instant
	readings, wakeUps int
	woken             bool
	peers             []*peer
	// closes names each connection that has closed, with the reason.
	closes []string
}

var testSizes = Sizes{Read: 64, SmallInput: 8, Admitted: 2, HighWater: 16, SmallOutput: 4, Burst: 8, Chunk: 4, FarBehind: 32, LeastProgress: 4}

func newRig(t *testing.T, change func(*Options)) *rig {
	r := &rig{t: t, alarm: scheduler.Never}
	options := Options{
		Loops: 1, Logger: slog.New(slog.DiscardHandler), Sizes: testSizes,
		MaxUnsent: 1000, MaxUnsentInAll: 1000, MaxUnfinishedInAll: 1000,
		Now: func() scheduler.Instant {
			r.readings++
			return r.now
		},
	}
	if change != nil {
		change(&options)
	}
	r.group = NewGroup(options)
	r.loop = r.group.Loops()[0]
	r.loop.SetHandler(r)
	r.driver = r.loop.Attach(r)
	return r
}

func (r *rig) Wake()                         { r.woken = true }
func (r *rig) SetAlarm(at scheduler.Instant) { r.alarm = at }
func (r *rig) HandOff()                      {}
func (r *rig) Woken()                        { r.wakeUps++ }
func (r *rig) Open(*Conn) Receiver           { return r.peers[len(r.peers)-1] }

// connect adds a connection whose socket takes room bytes.
func (r *rig) connect(room int) *peer {
	p := &peer{rig: r, index: len(r.peers), room: room}
	r.peers = append(r.peers, p)
	remote := netip.MustParseAddrPort("192.0.2.1:1")
	if !r.group.Admit(remote.Addr()) {
		r.t.Fatal("a connection was refused")
	}
	p.conn = r.driver.Adopt(socket{p}, Arrival{Remote: remote})
	return p
}

// run serves batches until nothing is ready. It ends a batch only when a real driver would.
func (r *rig) run() {
	for range 10_000 {
		ready := r.woken
		r.woken = false
		for _, p := range r.peers {
			ready = p.report() || ready
		}
		if !ready {
			return
		}
		r.driver.EndBatch()
	}
	r.t.Fatal("the loop spins")
}

// pass moves the clock on, and stops at each alarm.
func (r *rig) pass(d time.Duration) {
	end := r.now + d
	for r.alarm <= end {
		r.now, r.alarm = r.alarm, scheduler.Never
		r.driver.CheckDeadlines()
		r.driver.EndBatch()
		r.run()
	}
	r.now = end
}

func (r *rig) wantCloses(want ...string) {
	r.t.Helper()
	if !slices.Equal(r.closes, want) {
		r.t.Errorf("closed %q, want %q", r.closes, want)
	}
}

func closeOf(index int, reason error) string { return fmt.Sprint(index, ": ", reason) }

// peer is both ends of a connection. As a Receiver it echoes whole lines.
type peer struct {
	rig   *rig
	index int
	conn  *Conn

	unread, got []byte
	room        int
	watched     Interest
	// afterInput runs at the end of Input, and done in InputDone.
	afterInput, done func()
}

func (p *peer) write(text string) {
	p.unread = append(p.unread, text...)
	p.rig.run()
}

func (p *peer) report() (ready bool) {
	d := p.rig.driver
	if p.watched&Readable != 0 && len(p.unread) > 0 {
		n := copy(d.ReadBuffer(p.conn), p.unread)
		p.unread, ready = p.unread[n:], true
		d.Received(p.conn, n)
	}
	if p.watched&Writable != 0 && p.room > 0 {
		ready = true
		d.Writable(p.conn)
	}
	return ready
}

func (p *peer) queue(text []byte) { p.conn.Queue(append(p.conn.Buffer(), text...)) }

func (p *peer) Input(received []byte) (consumed int) {
	for p.conn.Room() > 0 {
		length := bytes.IndexByte(received[consumed:], '\n') + 1
		if length == 0 {
			break
		}
		p.queue(received[consumed:][:length])
		consumed += length
	}
	if p.afterInput != nil {
		p.afterInput()
	}
	return consumed
}

func (p *peer) InputDone() {
	if p.done != nil {
		p.done()
	}
}

func (p *peer) InputWaits() {}

func (p *peer) Closed(reason error) { p.rig.closes = append(p.rig.closes, closeOf(p.index, reason)) }

type socket struct{ *peer }

func (s socket) Send(b []byte) (int, error) {
	n := min(len(b), s.room)
	s.got, s.room = append(s.got, b[:n]...), s.room-n
	return n, nil
}

func (s socket) Watch(old, wanted Interest) error {
	if old != s.watched {
		s.rig.t.Errorf("Watch says that the interest was %d, but it was %d", old, s.watched)
	}
	s.watched = wanted
	return nil
}

func (s socket) Close(error) { s.watched = 0 }
