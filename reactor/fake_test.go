package reactor_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"rookery/internal/scheduler"
	"rookery/internal/testing/fakeloop"
	"rookery/reactor"
)

// rig is one loop with a fake clock and sockets in memory. It is the loop's Handler.
type rig struct {
	fakeloop.Poller
	t     *testing.T
	group *reactor.Group
	loop  *reactor.Loop

	readings, wakeUps int
	peers             []*peer
	// closes names each connection that has closed, with the reason.
	closes []string
}

var testSizes = reactor.Sizes{Read: 64, SmallInput: 8, Admitted: 2, HighWater: 16, SmallOutput: 4, Burst: 8, Chunk: 4, FarBehind: 32, LeastProgress: 4}

func newRig(t *testing.T, change func(*reactor.Options)) *rig {
	r := &rig{t: t}
	options := reactor.Options{
		Loops: 1, Logger: slog.New(slog.DiscardHandler), Sizes: testSizes,
		MaxUnsent: 1000, MaxUnsentInAll: 1000, MaxUnfinishedInAll: 1000,
		Now: func() scheduler.Instant {
			r.readings++
			return r.Now
		},
	}
	if change != nil {
		change(&options)
	}
	r.group = reactor.NewGroup(options)
	r.loop = r.group.Loops()[0]
	r.loop.SetHandler(r)
	r.Attach(t, r.group)
	return r
}

func (r *rig) Woken()                              { r.wakeUps++ }
func (r *rig) Open(*reactor.Conn) reactor.Receiver { return r.peers[len(r.peers)-1] }

// connect adds a connection whose socket takes room bytes.
func (r *rig) connect(room int) *peer {
	p := &peer{rig: r, index: len(r.peers)}
	r.peers = append(r.peers, p)
	p.Socket = r.Connect(room)
	return p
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
	*fakeloop.Socket
	rig   *rig
	index int

	// afterInput runs at the end of Input, and done in InputDone.
	afterInput, done func()
}

func (p *peer) queue(text []byte) { p.Conn.Queue(append(p.Conn.Buffer(), text...)) }

func (p *peer) Input(received []byte) (consumed int) {
	for p.Conn.Room() > 0 {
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
