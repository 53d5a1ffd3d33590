package admin

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"rookery/internal/descriptors"
	"rookery/internal/security/tlsconf"
)

const (
	// maxHTTPConns is for each port. Further ones wait in the kernel's queue.
	maxHTTPConns   = 256
	maxHeaderBytes = 64 << 10
	// requestTimeout covers a request's header, and any body but a restore's.
	requestTimeout = 10 * time.Second
	// writePart is how much output must be taken within the idle timeout.
	writePart = 64 << 10
)

// Port describes an HTTP port.
type Port struct {
	// Network is "tcp", or "tcp4" to keep off IPv6.
	Network     string
	Address     string
	Handler     http.Handler
	IdleTimeout time.Duration
	// TLS is nil for plain HTTP. With AllowPlain, either is taken.
	TLS        *tls.Config
	AllowPlain bool
	Logger     *slog.Logger
}

// Listener is a Port that is being served.
type Listener struct {
	server *http.Server
	ended  chan struct{}
}

// Addr returns the address that was bound.
func (l *Listener) Addr() string { return l.server.Addr }

// Close frees the port and closes its connections.
func (l *Listener) Close() {
	l.server.Close()
	<-l.ended
}

// Listen binds the port and serves it.
func (p Port) Listen() (*Listener, error) {
	bound, err := net.Listen(p.Network, p.Address)
	if err != nil {
		return nil, err
	}
	return p.Serve(bound), nil
}

// Serve takes over a listener that is bound already.
func (p Port) Serve(bound net.Listener) *Listener {
	var listener net.Listener = impatientListener{netutil.LimitListener(bound, descriptors.ForStrangers(maxHTTPConns)), p.IdleTimeout}
	if p.TLS != nil && p.AllowPlain {
		listener = unify(listener, p.TLS)
	} else if p.TLS != nil {
		listener = tls.NewListener(listener, p.TLS)
	}
	server := &http.Server{
		Addr: bound.Addr().String(), Handler: p.Handler, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: requestTimeout, IdleTimeout: p.IdleTimeout,
		// Anyone can cause these lines, by failing a handshake.
		ErrorLog: slog.NewLogLogger(p.Logger.Handler(), slog.LevelDebug),
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = server.Serve(listener) // It retries what can be retried, and so ends only when closed.
	}()
	return &Listener{server, ended}
}

// impatientListener's connections fail once their peer has stopped reading, since an answer holds memory until it is sent.
type impatientListener struct {
	net.Listener
	patience time.Duration
}

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return impatientConn{conn, l.patience}, nil
}

type impatientConn struct {
	net.Conn
	patience time.Duration
}

func (c impatientConn) Write(p []byte) (written int, err error) {
	for n := 0; written < len(p) && err == nil; written += n {
		_ = c.SetWriteDeadline(time.Now().Add(c.patience)) // If that fails, so does the write.
		n, err = c.Conn.Write(p[written:min(written+writePart, len(p))])
	}
	return written, err
}

// unified takes TLS and plain connections, and tells them apart without letting a silent one hold up the rest.
type unified struct {
	net.Listener
	accepted chan accepted
	closed   chan struct{}
	close    func()
}

type accepted struct {
	conn net.Conn
	err  error
}

func unify(inner net.Listener, secure *tls.Config) net.Listener {
	l := &unified{Listener: inner, accepted: make(chan accepted), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	go func() {
		for {
			if conn, err := inner.Accept(); err == nil {
				go l.sniff(conn, secure)
			} else if !l.offer(accepted{err: err}) {
				return
			}
		}
	}()
	return l
}

func (l *unified) offer(a accepted) bool {
	select {
	case l.accepted <- a:
		return true
	case <-l.closed:
		return false
	}
}

func (l *unified) sniff(raw net.Conn, secure *tls.Config) {
	const allowPlain = true
	_ = raw.SetReadDeadline(time.Now().Add(requestTimeout)) // If that fails, so does the read.
	conn, err := tlsconf.Accept(raw, secure, allowPlain)
	if err != nil {
		raw.Close()
		return
	}
	taken := l.offer(accepted{conn: conn})
	if !taken {
		raw.Close()
	}
}

func (l *unified) Accept() (net.Conn, error) {
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *unified) Close() error {
	l.close()
	return l.Listener.Close()
}
