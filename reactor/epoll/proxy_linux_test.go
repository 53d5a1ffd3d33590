package epoll

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/reactor"
)

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}

func header(client string) string { return "PROXY TCP4 " + client + " 127.0.0.1 7 2181\r\n" }

// sayWho answers with the connection's address and its first input.
func sayWho(c *served, received []byte) int {
	c.Queue(fmt.Appendf(c.Buffer(), "%v %s", c.RemoteAddr().Addr(), received))
	c.Finish(io.EOF)
	return len(received)
}

func wantAnswer(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	if got, err := io.ReadAll(conn); string(got) != want || (err != nil && !zktest.IsClosed(err)) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestOnlyAListedProxyNamesItsClient(t *testing.T) {
	f := start(t, reactor.Options{}, Options{Proxies: loopback, HandshakeTimeout: time.Hour}, sayWho)
	wantAnswer(t, f.dial(header("192.0.2.7")+"ruok"), "192.0.2.7 ruok")
	wantAnswer(t, f.dial("PROXY UNKNOWN\r\nruok"), "127.0.0.1 ruok")
	wantAnswer(t, f.dial("ruok"), "127.0.0.1 ruok")
	wantAnswer(t, f.dial(header("192.0.2.7")+header("192.0.2.8")), "192.0.2.7 "+header("192.0.2.8"))
	slow := f.dial("")
	_, _ = trickle{slow}.Write([]byte(header("192.0.2.7") + "x"))
	wantAnswer(t, slow, "192.0.2.7 x")
	f.dial("").Close()
	wantAnswer(t, f.dial("\x00\x00\x00\x2d and the rest of a connect request"), "")
	zktest.WaitFor(t, "one failure, and no connection left", func() bool { return f.Usage().FailedHeaders == 1 && f.group.Conns() == 0 })

	others := []netip.Prefix{netip.MustParsePrefix("127.0.0.2/32")}
	f = start(t, reactor.Options{}, Options{Proxies: others, HandshakeTimeout: time.Hour}, sayWho)
	wantAnswer(t, f.dial(header("192.0.2.7")), "127.0.0.1 "+header("192.0.2.7"))
}

func TestTheLimitOnConnectionsCountsAProxysClients(t *testing.T) {
	f := start(t, reactor.Options{MaxConnsPerAddress: 1}, Options{Proxies: loopback, HandshakeTimeout: time.Hour}, sayWho)
	f.dial(header("192.0.2.7"))
	zktest.WaitFor(t, "the first to be admitted", func() bool { return f.group.Conns() == 1 })
	wantAnswer(t, f.dial(header("192.0.2.7")+"x"), "")
	wantAnswer(t, f.dial(header("192.0.2.8")+"x"), "192.0.2.8 x")
}

func TestTLSFollowsTheHeader(t *testing.T) {
	ca, seen := tlstest.NewAuthority(t), make(chan string, 1)
	secure, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	f := start(t, reactor.Options{}, Options{
		Proxies: loopback, HandshakeTimeout: time.Hour, SecureListener: secure, MaxHandshakes: 1,
		TLS: &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "zk", "127.0.0.1")}, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			seen <- hello.Conn.RemoteAddr().String()
			return nil, nil
		}},
	}, sayWho)
	f.options.Listener = secure // That is where dial goes.
	conn := tls.Client(f.dial(header("192.0.2.7")), ca.ClientConfig())
	if _, err := conn.Write([]byte("x")); err != nil {
		t.Fatal(err)
	}
	wantAnswer(t, conn, "192.0.2.7 x")
	if host := <-seen; host != "192.0.2.7:7" {
		t.Errorf("a certificate would be checked against %s", host)
	}
}

func TestAHeaderHasOneDeadlineHoweverItTrickles(t *testing.T) {
	f := start(t, reactor.Options{}, Options{Proxies: loopback, HandshakeTimeout: 100 * time.Millisecond}, sayWho)
	conn := f.dial("\r\n\r\n\x00\r\nQUIT\n\x20\x00\xff\xff")
	zktest.WaitFor(t, "the connection to be closed", func() bool {
		_, _ = conn.Write([]byte{0})
		return f.Usage().FailedHeaders == 1
	})
}

func TestLateHeadersMakeRoomForPromptOnes(t *testing.T) {
	f := start(t, reactor.Options{}, Options{Proxies: loopback, HandshakeTimeout: time.Hour}, sayWho)
	f.headers.mu.Lock()
	f.headers.limit = 2
	f.headers.mu.Unlock()
	oldest, _ := f.dial("PROXY"), f.dial("") // The second is still awaited when the server closes.
	wantAnswer(t, f.dial(header("192.0.2.7")+"x"), "192.0.2.7 x")
	wantAnswer(t, oldest, "")
}
