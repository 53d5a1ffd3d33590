package reactor

import (
	"iter"
	"net"
)

// Receivers yields the receiver of each connection. It runs on the loop, which may do
// other work between yields; a connection that comes or goes meanwhile may be left out.
func (l *Loop) Receivers() iter.Seq[Receiver] {
	return func(yield func(Receiver) bool) {
		for c := range l.conns {
			if !yield(c.receiver) {
				return
			}
		}
	}
}

// Parked reports whether the connection waits for its turn to finish a large message.
func (c *Conn) Parked() bool { return c.parked }

// Ports returns the ports of Listener and SecureListener, or -1 for one that is nil.
func (g *Group) Ports() (plain, secure int) {
	plain, secure = -1, -1
	for _, p := range g.ports {
		if number := p.current().Addr().(*net.TCPAddr).Port; p.plain {
			plain = number
		} else {
			secure = number
		}
	}
	return plain, secure
}
