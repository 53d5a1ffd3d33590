package fakeserver

import (
	"net"
	"slices"
	"sync"
)

// Gate makes one of a Server's listeners a member that can freeze while the others go on.
type Gate struct {
	net.Listener

	mu     sync.Mutex
	frozen bool
	conns  []*gatedConn
}

// gatedConn holds back what is written to it, so that no write blocks the whole Server.
type gatedConn struct {
	net.Conn
	gate *Gate
	held []byte
}

// Accept implements net.Listener.
func (g *Gate) Accept() (net.Conn, error) {
	conn, err := g.Listener.Accept()
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	gated := &gatedConn{Conn: conn, gate: g}
	g.conns = append(g.conns, gated)
	return gated, nil
}

func (c *gatedConn) Write(b []byte) (int, error) {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	if c.gate.frozen {
		c.held = append(c.held, b...)
		return len(b), nil
	}
	return c.Conn.Write(b)
}

// Close leaves a connection with something held to the client, which closes it after the thaw.
func (c *gatedConn) Close() error {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	if len(c.held) > 0 {
		return nil
	}
	return c.Conn.Close()
}

// Freeze holds back every reply and notification.
func (g *Gate) Freeze() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.frozen = true
}

// Holding says whether anything has been held back.
func (g *Gate) Holding() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.conns, func(c *gatedConn) bool { return len(c.held) > 0 })
}

// Thaw sends what was held.
func (g *Gate) Thaw() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.frozen = false
	for _, c := range g.conns {
		_, _ = c.Conn.Write(c.held) // The reader notices a broken connection.
		c.held = nil
	}
}

// Kill refuses new connections, and breaks the others without sending what was held.
func (g *Gate) Kill() {
	g.Close()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.conns {
		c.Conn.Close()
	}
}
