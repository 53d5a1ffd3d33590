package poll

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"slices"
	"time"
)

// Client returns a TLS connection over socket that a Poller from Secure can take over.
func Client(socket net.Conn, config *tls.Config) *tls.Conn {
	return tls.Client(&transport{Conn: socket}, config)
}

// transport is what crypto/tls reads and writes. During the handshakes that is the
// socket. Once a Poller has taken the socket over, it is buffers in memory.
type transport struct {
	net.Conn
	owner *secure
	// arrived is lent during Received.
	arrived []byte
}

func (t *transport) Read(p []byte) (int, error) {
	if t.owner == nil {
		return t.Conn.Read(p)
	}
	if len(t.arrived) == 0 {
		return 0, os.ErrDeadlineExceeded // After a timeout, crypto/tls keeps its place in a record.
	}
	n := copy(p, t.arrived)
	t.arrived = t.arrived[n:]
	return n, nil
}

func (t *transport) Write(p []byte) (int, error) {
	if t.owner == nil {
		return t.Conn.Write(p)
	}
	t.owner.sealed = append(t.owner.sealed, p...)
	return len(p), nil
}

// secure encrypts and decrypts records on the Poller's goroutine, so that TLS adds no system call.
type secure struct {
	Poller
	conns          []*tls.Conn
	handler        Handler
	sealed, opened []byte
}

// Secure returns a Poller for connections that Client made, once their handshakes are done.
func Secure(plain Poller, slots int) Poller {
	return &secure{Poller: plain, conns: make([]*tls.Conn, slots)}
}

func (s *secure) Add(slot int, conn net.Conn) error {
	s.conns[slot] = conn.(*tls.Conn)
	t := s.conns[slot].NetConn().(*transport)
	t.owner = s
	return s.Poller.Add(slot, t.Conn)
}

func (s *secure) Remove(slot int) {
	s.conns[slot] = nil
	s.Poller.Remove(slot)
}

func (s *secure) Send(slot int, b []byte) {
	_, _ = s.conns[slot].Write(b) // It fails only after a read has, which closes the slot.
	s.flush(slot)
}

func (s *secure) flush(slot int) {
	if len(s.sealed) > 0 {
		s.Poller.Send(slot, s.sealed)
		s.sealed = s.sealed[:0]
	}
}

func (s *secure) Wait(now, deadline time.Duration, h Handler) {
	s.handler = h
	s.Poller.Wait(now, deadline, s)
}

func (s *secure) Received(slot int, data []byte) {
	const largestRecord = 16 << 10
	conn := s.conns[slot]
	conn.NetConn().(*transport).arrived = data
	s.opened = s.opened[:0]
	var err error
	for n := 0; err == nil; s.opened = s.opened[:len(s.opened)+n] {
		s.opened = slices.Grow(s.opened, largestRecord)
		n, err = conn.Read(s.opened[len(s.opened):cap(s.opened)])
	}
	s.flush(slot) // A key update is answered.
	if len(s.opened) > 0 {
		s.handler.Received(slot, s.opened)
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) && s.conns[slot] == conn {
		s.Remove(slot)
		s.handler.Closed(slot)
	}
}

func (s *secure) Closed(slot int) {
	s.conns[slot] = nil
	s.handler.Closed(slot)
}
