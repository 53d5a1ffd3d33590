package tlsconf

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
)

// ErrPlaintext is the reason for refusing a plain connection on a port that requires TLS.
var ErrPlaintext = errors.New("the client does not speak TLS, which this port requires")

// handshakeRecord is the first byte of every TLS connection. No plain protocol of ours starts with
// it: it is not a letter, and as the start of a frame's length it would mean over 350 MiB.
const handshakeRecord = 0x16

// StartsTLS tells from the first byte of a connection whether it uses TLS. Unless
// allowPlain is set, it fails with ErrPlaintext for one that does not.
func StartsTLS(first byte, allowPlain bool) (bool, error) {
	if first != handshakeRecord && !allowPlain {
		return false, ErrPlaintext
	}
	return first == handshakeRecord, nil
}

// Accept waits for the first byte of an accepted socket, and returns the connection to use in the socket's
// place, from which that byte can still be read. If the peer starts TLS, it is a *tls.Conn whose
// handshake has not run yet. The caller sets the socket's deadline, and closes it after an error.
func Accept(socket net.Conn, config *tls.Config, allowPlain bool) (net.Conn, error) {
	conn := &rewound{Conn: socket, unread: make([]byte, 1)}
	if _, err := io.ReadFull(socket, conn.unread); err != nil {
		return nil, err
	}
	secure, err := StartsTLS(conn.unread[0], allowPlain)
	switch {
	case err != nil:
		return nil, err
	case secure:
		return tls.Server(conn, config), nil
	}
	return conn, nil
}

// rewound is a socket that gives again what has already been read from it.
type rewound struct {
	net.Conn
	unread []byte
}

func (c *rewound) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
