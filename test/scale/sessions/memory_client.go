//go:build linux

package main

import (
	"net"
	"slices"
	"time"
)

// memoryTransport is a generator's side of the transport in memory.
type memoryTransport struct {
	crowd *crowd
	links []clientLink
	// ends has the connection of each slot.
	ends     []memoryEnd
	arrivals chan arrival
	ticks    <-chan time.Time
}

type clientLink struct {
	path           string
	conn           net.Conn // Nil while the server is down.
	triedAt        tick
	unsent, unread []byte
}

type memoryEnd struct {
	link    *clientLink // Nil while the slot has no connection.
	attempt uint8
}

// arrival is what was read from a link. It has no data at the link's end.
type arrival struct {
	link *clientLink
	data []byte
}

func newMemoryTransport(c *crowd) *memoryTransport {
	const moreThanAnyBurst = 1 << 14
	t := &memoryTransport{crowd: c, ends: make([]memoryEnd, c.Sessions), arrivals: make(chan arrival, moreThanAnyBurst), ticks: time.Tick(tickLength)}
	for _, path := range c.Servers {
		t.links = append(t.links, clientLink{path: path})
	}
	return t
}

func (t *memoryTransport) dial(slot int32, server int) bool {
	l, end := &t.links[server], &t.ends[slot]
	if l.conn == nil && l.triedAt != t.crowd.now {
		l.triedAt = t.crowd.now
		if conn, err := net.Dial("unix", l.path); err == nil {
			l.conn = conn
			go t.read(l, conn)
		}
	}
	if l.conn == nil {
		return false
	}
	end.link = l
	end.attempt++
	t.post(slot, dialPacket, nil)
	return true
}

func (t *memoryTransport) read(l *clientLink, conn net.Conn) {
	for buffer := make([]byte, linkBuffer); ; {
		n, err := conn.Read(buffer)
		if err != nil {
			t.arrivals <- arrival{link: l}
			return
		}
		t.arrivals <- arrival{link: l, data: slices.Clone(buffer[:n])}
	}
}

func (t *memoryTransport) post(slot int32, kind packetKind, data []byte) {
	if end := t.ends[slot]; end.link != nil {
		end.link.unsent = packet{slot: slot, attempt: end.attempt, kind: kind, data: data}.append(end.link.unsent)
	}
}

func (t *memoryTransport) send(slot int32, b []byte) { t.post(slot, dataPacket, b) }

func (t *memoryTransport) hangUp(slot int32) {
	t.post(slot, closePacket, nil)
	t.ends[slot].link = nil
}

func (t *memoryTransport) wait() {
	for i := range t.links {
		if l := &t.links[i]; len(l.unsent) > 0 {
			_, _ = l.conn.Write(l.unsent) // Its reader reports a failure.
			l.unsent = l.unsent[:0]
		}
	}
	select {
	case first := <-t.arrivals:
		t.crowd.readClock()
		t.take(first)
		for range len(t.arrivals) {
			t.take(<-t.arrivals)
		}
	case <-t.ticks:
	}
}

func (t *memoryTransport) take(a arrival) {
	l := a.link
	if a.data == nil {
		t.lose(l)
		return
	}
	l.unread = append(l.unread, a.data...)
	p, rest, isWhole := nextPacket(l.unread)
	for ; isWhole; p, rest, isWhole = nextPacket(rest) {
		switch end := &t.ends[p.slot]; {
		case end.link != l || end.attempt != p.attempt:
		case p.kind == dialPacket:
			t.crowd.connected(p.slot)
		case p.kind == dataPacket:
			t.crowd.received(p.slot, p.data)
		default:
			end.link = nil
			t.crowd.disconnect(p.slot)
		}
	}
	l.unread = append(l.unread[:0], rest...)
}

func (t *memoryTransport) lose(l *clientLink) {
	l.conn.Close()
	*l = clientLink{path: l.path}
	for slot := range t.ends {
		if t.ends[slot].link == l {
			t.ends[slot].link = nil
			t.crowd.disconnect(int32(slot))
		}
	}
}
