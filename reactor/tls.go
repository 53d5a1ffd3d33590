package reactor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"slices"
	"time"
)

// TLSSession is a connection's TLS state. After the handshake it only turns bytes into bytes, on the loop.
type TLSSession struct {
	conn *tls.Conn
	wire wire
}

// AcceptTLS runs the server's side of a handshake, and blocks for as long as socket does. The session
// does not keep socket: its later records pass through the Socket with which it is adopted.
func AcceptTLS(socket net.Conn, config *tls.Config) (*TLSSession, error) {
	session := &TLSSession{wire: wire{Conn: socket}}
	session.conn = tls.Server(&session.wire, config)
	if err := session.conn.HandshakeContext(context.Background()); err != nil {
		return nil, err
	}
	session.wire.Conn = nil
	return session, nil
}

// wire is what crypto/tls takes for the network: the socket during the handshake, and then two slices.
type wire struct {
	net.Conn // Nil after the handshake.
	in       []byte
	out      *[]byte
}

// wouldBlock is temporary, which makes crypto/tls keep a partial record and go on later.
type wouldBlock struct{}

func (wouldBlock) Error() string   { return "no more input yet" }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }

func (w *wire) Read(p []byte) (int, error) {
	if w.Conn != nil {
		return w.Conn.Read(p)
	}
	if len(w.in) == 0 {
		return 0, wouldBlock{}
	}
	n := copy(p, w.in)
	w.in = w.in[n:]
	return n, nil
}

func (w *wire) Write(p []byte) (int, error) {
	if w.Conn != nil {
		return w.Conn.Write(p)
	}
	*w.out = append(*w.out, p...)
	return len(p), nil
}

func (w *wire) SetWriteDeadline(time.Time) error { return nil }

// IsSecure reports whether the connection uses TLS.
func (c *Conn) IsSecure() bool { return c.tls != nil }

// PeerCertificates returns the chain that the client presented in its TLS handshake, if any.
func (c *Conn) PeerCertificates() []*x509.Certificate {
	if c.tls == nil {
		return nil
	}
	return c.tls.conn.ConnectionState().PeerCertificates
}

// receivedSealed offers all the plain text that records completes.
func (c *Conn) receivedSealed(records []byte) {
	const largestRecord = 16 << 10
	l := c.loop
	c.tls.wire.in, l.opened = records, l.opened[:0]
	var err error
	for err == nil {
		l.opened = slices.Grow(l.opened, largestRecord)
		var n int
		n, err = c.tls.conn.Read(l.opened[len(l.opened):cap(l.opened)])
		l.opened = l.opened[:len(l.opened)+n]
	}
	c.tls.wire.in = nil
	c.transmitSealed() // An alert, or the answer to a change of keys.
	if len(l.opened) > 0 && c.state == open {
		c.offer(l.opened)
		c.endTurn()
	}
	if !errors.Is(err, wouldBlock{}) && (!c.outlivesEOF || !errors.Is(err, io.EOF)) {
		c.Close(err)
	}
}

// seal encrypts and sends plain, a piece at a time, so that the loop's buffer stays small.
func (c *Conn) seal(plain []byte) {
	for piece := range slices.Chunk(plain, c.loop.sizes.HighWater) {
		if _, err := c.tls.conn.Write(piece); err != nil {
			c.Close(err)
		}
		c.transmitSealed()
	}
}

func (c *Conn) transmitSealed() {
	l := c.loop
	if len(l.sealed) > 0 && c.state != closed {
		c.transmit(l.sealed)
	}
	l.sealed = l.sealed[:0]
}

// sayGoodbye sends close_notify if the socket takes it, so that the peer can tell an end from a cut.
func (c *Conn) sayGoodbye() {
	l := c.loop
	if c.tls.conn.CloseWrite() == nil {
		_, _ = c.socket.Send(l.sealed)
	}
	l.sealed = l.sealed[:0]
}
