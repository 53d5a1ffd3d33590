package tlsconf

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"testing"
)

func TestAccept(t *testing.T) {
	tests := []struct {
		name, sent          string
		allowPlain, wantTLS bool
		wantErr             error
	}{
		{name: "a handshake is TLS", sent: "\x16\x03\x01", wantTLS: true},
		{name: "a handshake is TLS where plain text is allowed too", sent: "\x16\x03\x03x", allowPlain: true, wantTLS: true},
		{name: "one byte is enough to tell", sent: "\x16", allowPlain: true, wantTLS: true},
		{name: "a frame is plain", sent: "\x00\x00\x00", allowPlain: true},
		{name: "a four-letter word is plain", sent: "ruok", allowPlain: true},
		{name: "plain text is refused where TLS is required", sent: "ruok", wantErr: ErrPlaintext},
		{name: "a peer that leaves in silence is an EOF", allowPlain: true, wantErr: io.EOF},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			socket, peer := net.Pipe()
			defer socket.Close()
			go func() {
				_, _ = io.WriteString(peer, tt.sent)
				peer.Close()
			}()
			conn, err := Accept(socket, new(tls.Config), tt.allowPlain)
			secure, isTLS := conn.(*tls.Conn)
			if isTLS != tt.wantTLS || !errors.Is(err, tt.wantErr) {
				t.Fatalf("got TLS %v, %v; want %v, %v", isTLS, err, tt.wantTLS, tt.wantErr)
			}
			if err != nil {
				return
			}
			if isTLS {
				conn = secure.NetConn()
			}
			if got, err := io.ReadAll(conn); string(got) != tt.sent || err != nil {
				t.Errorf("read %q, %v; want %q", got, err, tt.sent)
			}
		})
	}
}
