package reactor

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/panjf2000/ants/v2"
	"golang.org/x/sys/unix"
)

const (
	// handshakeRecord is the first byte of every TLS connection. As a frame's length it would mean over 350 MiB.
	handshakeRecord = 0x16
	// handshakePatience is how long a silent peer may keep a worker that others are waiting for.
	handshakePatience = time.Second
)

var errNotTLS = errors.New("the client does not speak TLS, which this port requires")

// negotiate runs the handshake on the pool. It returns nil for a plain connection, if those are allowed.
// A connection that has said nothing takes no worker.
func (g *Group) negotiate(socket *net.TCPConn, allowPlain bool) (*tlsSession, error) {
	defer context.AfterFunc(g.stopping, func() { socket.Close() })()
	deadline := time.Now().Add(g.options.HandshakeTimeout)
	if err := socket.SetDeadline(deadline); err != nil {
		return nil, err
	}
	switch first, err := peek(socket); {
	case err != nil:
		return nil, err
	case first != handshakeRecord && allowPlain:
		return nil, nil
	case first != handshakeRecord:
		return nil, errNotTLS
	}
	session := &tlsSession{wire: wire{Conn: &handshakeSocket{TCPConn: socket, deadline: deadline, pool: g.handshakes}}}
	session.conn = tls.Server(&session.wire, g.options.TLS)
	result := make(chan error, 1)
	if err := g.handshakes.Submit(func() { result <- session.conn.HandshakeContext(context.Background()) }); err != nil {
		return nil, err
	}
	err := <-result
	session.wire.Conn = nil
	return session, err
}

func peek(socket *net.TCPConn) (byte, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var first [1]byte
	var n int
	waitErr := raw.Read(func(fd uintptr) bool {
		n, _, err = unix.Recvfrom(int(fd), first[:], unix.MSG_PEEK)
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case err == nil && n == 0:
		return 0, io.EOF
	}
	return first[0], err
}

func (g *Group) handshakeFailed(remote netip.AddrPort, reason error) {
	// A probe that connects and leaves is no failure.
	if errors.Is(reason, io.EOF) || errors.Is(reason, net.ErrClosed) {
		return
	}
	g.failedHandshakes.Add(1)
	g.handshakeWarnings.Do(func() { g.options.Logger.Warn("a TLS handshake failed", "from", remote.String(), "reason", reason) })
}

// handshakeSocket gives up on a slow peer early while other handshakes are waiting.
type handshakeSocket struct {
	*net.TCPConn
	deadline time.Time
	pool     *ants.Pool
	// waited adds up the time spent on the peer.
	waited time.Duration
}

func (s *handshakeSocket) Read(p []byte) (int, error) {
	for {
		began := time.Now()
		left := s.deadline.Sub(began)
		if err := s.SetReadDeadline(began.Add(min(left, handshakePatience))); err != nil {
			return 0, err
		}
		n, err := s.TCPConn.Read(p)
		s.waited += time.Since(began)
		// A worker that lacked a processor also seems to have waited, but then it gets more than a scrap.
		const scrap = 16
		if n < scrap && s.waited >= handshakePatience && s.pool.Waiting() > 0 {
			return 0, os.ErrDeadlineExceeded
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) || left <= handshakePatience {
			return n, err
		}
	}
}
