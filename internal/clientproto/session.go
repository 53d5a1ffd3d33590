package clientproto

import (
	"errors"
	"fmt"
	"io"
	"time"

	"rookery/jute"
)

// MaxHandshakeReply bounds the reply to a connect or auth request.
const MaxHandshakeReply = 1 << 10

const passwordSize = 16

// ErrSessionExpired is a server's refusal to resume a session. No other server will resume it either.
var ErrSessionExpired = errors.New("session expired")

// Session is what a client needs to resume a session. The zero value asks for a new one.
type Session struct {
	ID       jute.SessionID
	Password []byte
	// Timeout is the one that the server granted.
	Timeout time.Duration
	// LastZxid is the newest zxid in any reply. A server that is behind it closes the connection.
	LastZxid jute.Zxid
}

// Handshake opens or resumes s on a new connection, and stores what the server
// granted. It reads nothing past the reply. If it fails, s is unchanged.
func (s *Session) Handshake(conn io.ReadWriter, timeout time.Duration, allowReadOnly bool) error {
	request := jute.ConnectRequest{
		LastZxidSeen: s.LastZxid, TimeoutMillis: int32(timeout.Milliseconds()),
		Session: s.ID, Password: s.Password, HasReadOnly: true, ReadOnly: allowReadOnly,
	}
	if request.Password == nil {
		request.Password = make([]byte, passwordSize)
	}
	b, start := jute.BeginFrame(nil)
	if _, err := conn.Write(jute.EndFrame(request.Append(b), start)); err != nil {
		return err
	}
	frame, err := ReadFrame(conn, MaxHandshakeReply)
	if err != nil {
		return err
	}
	var reply jute.ConnectReply
	d := jute.NewDecoder(frame)
	reply.Decode(&d)
	if d.Err() != nil {
		return fmt.Errorf("connect reply: %w", d.Err())
	}
	if reply.TimeoutMillis <= 0 {
		return ErrSessionExpired
	}
	s.ID, s.Password, s.Timeout = reply.Session, reply.Password, time.Duration(reply.TimeoutMillis)*time.Millisecond
	return nil
}

// PingInterval is how long a client may send nothing before it pings.
func (s *Session) PingInterval() time.Duration { return s.Timeout / 3 }

// SilenceLimit is how long a client waits for a silent server. That leaves a third of the timeout to find another.
func (s *Session) SilenceLimit() time.Duration { return s.Timeout * 2 / 3 }

// AuthBody returns the body of an auth request. The credentials of the digest scheme are "user:password".
func AuthBody(scheme string, credentials []byte) []byte {
	const authType = int32(0) // Servers ignore it.
	return jute.AppendBuffer(jute.AppendString(jute.AppendInt32(nil, authType), scheme), credentials)
}
