package quorum

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"rookery/internal/security/tlsconf"
	"rookery/quorum/wire"
)

var errPlaintext = errors.New("it does not use TLS, and sslQuorum is on; set portUnification=true to accept both")

// channel is a connection to another server, over TLS or not.
type channel struct {
	// socket is what is closed, since closing a TLS connection can block.
	socket net.Conn
	in     *bufio.Reader
	out    halfCloser
}

type halfCloser interface {
	io.Writer
	CloseWrite() error
}

func newChannel(socket net.Conn) *channel {
	return &channel{socket: socket, in: bufio.NewReaderSize(socket, wire.FirstPacketLimit), out: socket.(*net.TCPConn)}
}

func (c *channel) close() { _ = c.socket.Close() }

// closeWith closes the channel when ctx ends, unless stop is called first.
func (c *channel) closeWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, c.close)
}

// part waits for the other end to close first. A reset could destroy what it has not read yet.
func (c *channel) part(ctx context.Context, patience time.Duration) {
	defer c.close()
	defer c.closeWith(ctx)()
	_ = c.socket.SetDeadline(time.Now().Add(patience))
	_ = c.out.CloseWrite()
	_, _ = io.Copy(io.Discard, c.in)
}

func (c *channel) startTLS(ctx context.Context, conn *tls.Conn) error {
	c.in, c.out = bufio.NewReaderSize(conn, wire.FirstPacketLimit), conn
	if err := conn.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	return nil
}

// secureDialled starts TLS if sslQuorum is on.
func (p *Peer) secureDialled(ctx context.Context, c *channel, addr string) error {
	if !p.options.SSLQuorum {
		return nil
	}
	hostname, _, _ := net.SplitHostPort(addr)
	return c.startTLS(ctx, tls.Client(c.socket, p.options.TLS.Client(hostname, c.socket.RemoteAddr(), p.options.Logger)))
}

// secureAccepted starts TLS if the caller does, and refuses a caller that should have.
// Nothing may have been read from the channel yet.
func (p *Peer) secureAccepted(c *channel) error {
	if p.serverTLS == nil {
		return nil
	}
	conn, err := tlsconf.Accept(c.socket, p.serverTLS, p.options.PortUnification)
	if errors.Is(err, tlsconf.ErrPlaintext) {
		return errPlaintext
	}
	if err != nil {
		return err
	}
	if secure, ok := conn.(*tls.Conn); ok {
		return c.startTLS(p.ctx, secure)
	}
	c.in.Reset(conn)
	return nil
}
