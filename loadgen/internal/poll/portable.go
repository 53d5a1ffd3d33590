package poll

import (
	"net"
	"sync"
	"time"
)

// portable runs a reader and a writer goroutine for each connection.
type portable struct {
	links []*link
	// Each link has at most one arrival outstanding.
	arrivals chan arrival
	wake     chan struct{}
	timer    *time.Timer
}

type link struct {
	slot     int
	conn     net.Conn
	consumed chan struct{} // The Handler has finished with the reader's buffer.
	queued   chan struct{}
	removed  chan struct{}

	mu     sync.Mutex
	unsent []byte
}

// arrival holds no data when the connection has ended.
type arrival struct {
	from *link
	data []byte
}

// NewPortable returns a Poller that needs only package net.
func NewPortable(slots int) Poller {
	return &portable{
		links: make([]*link, slots), arrivals: make(chan arrival, slots),
		wake: make(chan struct{}, 1), timer: time.NewTimer(0),
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (p *portable) Add(slot int, conn net.Conn) error {
	l := &link{
		slot: slot, conn: conn,
		consumed: make(chan struct{}, 1), queued: make(chan struct{}, 1), removed: make(chan struct{}),
	}
	p.links[slot] = l
	go l.read(p.arrivals)
	go l.write()
	return nil
}

func (l *link) read(arrivals chan<- arrival) {
	const smallest, largest = 1 << 10, 256 << 10
	buffer := make([]byte, smallest)
	for {
		n, _ := l.conn.Read(buffer) // A socket returns either bytes or an error.
		select {
		case arrivals <- arrival{from: l, data: buffer[:n]}:
		case <-l.removed:
			return
		}
		select {
		case <-l.consumed:
		case <-l.removed:
			return
		}
		if n == len(buffer) && n < largest {
			buffer = make([]byte, 2*n)
		}
	}
}

func (l *link) write() {
	var sending []byte
	for {
		select {
		case <-l.queued:
		case <-l.removed:
			return
		}
		l.mu.Lock()
		sending, l.unsent = l.unsent, sending[:0]
		l.mu.Unlock()
		if _, err := l.conn.Write(sending); err != nil {
			return
		}
	}
}

func (p *portable) Remove(slot int) {
	if l := p.links[slot]; l != nil {
		close(l.removed)
		l.conn.Close()
		p.links[slot] = nil
	}
}

func (p *portable) Send(slot int, b []byte) {
	l := p.links[slot]
	l.mu.Lock()
	l.unsent = append(l.unsent, b...)
	l.mu.Unlock()
	signal(l.queued)
}

func (p *portable) Wait(now, deadline time.Duration, h Handler) {
	p.timer.Reset(deadline - now)
	select {
	case first := <-p.arrivals:
		p.deliver(first, h)
	case <-p.wake:
	case <-p.timer.C:
	}
	for range len(p.arrivals) {
		p.deliver(<-p.arrivals, h)
	}
}

func (p *portable) deliver(a arrival, h Handler) {
	switch slot := a.from.slot; {
	case p.links[slot] != a.from:
	case len(a.data) == 0:
		p.Remove(slot)
		h.Closed(slot)
	default:
		h.Received(slot, a.data)
		signal(a.from.consumed)
	}
}

func (p *portable) Wake() { signal(p.wake) }

func (p *portable) Close() {
	for slot := range p.links {
		p.Remove(slot)
	}
}
