package wire

import (
	"net"
	"testing"

	"rookery/internal/clientproto"
	"rookery/internal/testing/fakeserver"
)

// lagging closes its first connections, as a follower does until it has the zxid that the client has seen.
type lagging struct {
	net.Listener
	refusals int
}

func (l *lagging) Accept() (net.Conn, error) {
	for ; l.refusals > 0; l.refusals-- {
		if conn, err := l.Listener.Accept(); err == nil {
			conn.Close()
		}
	}
	return l.Listener.Accept()
}

func TestANewSessionWaitsForItsOwnServerToCatchUp(t *testing.T) {
	server, d := fakeserver.New(fakeserver.Options{}), &Dialer{SessionTimeout: testTimeout}
	for _, refusals := range []int{3, 0} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		go server.Serve(&lagging{listener, refusals})
		d.Servers = append(d.Servers, listener.Addr().String())
	}
	conn, err := d.Connect(t.Context(), 0, clientproto.Session{LastZxid: 1}, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if conn.Server != 0 {
		t.Errorf("the session went to server %d: %v", conn.Server, conn.Refusal.Err)
	}
}
