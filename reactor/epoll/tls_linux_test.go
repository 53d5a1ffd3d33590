package epoll

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/reactor"
)

// startTLS serves TLS and plain text on one port, and returns a client's settings.
func startTLS(t *testing.T, input func(*served, []byte) int) (fixture, *tls.Config) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"server"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.NewChaCha8([32]byte{}), template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	certificate, _ := x509.ParseCertificate(der)
	client := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "server"}
	client.RootCAs.AddCert(certificate)
	secure, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	return start(t, reactor.Options{}, Options{
		TLS:      &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}},
		OfferTLS: true, SecureListener: secure, MaxHandshakes: 2, HandshakeTimeout: time.Hour,
	}, input), client
}

// trickle sends one byte at a time.
type trickle struct{ net.Conn }

func (c trickle) Write(p []byte) (int, error) {
	for i := range p {
		if _, err := c.Conn.Write(p[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(p), nil
}

func TestEveryByteComesBackOverTLS(t *testing.T) {
	f, settings := startTLS(t, echoBlocks)
	older := settings.Clone()
	older.MaxVersion = tls.VersionTLS12
	for _, tt := range []struct {
		name string
		conn net.Conn
		size int
	}{
		{"TLS 1.3", tls.Client(f.dial(""), settings), 8_000_000},
		{"TLS 1.2", tls.Client(f.dial(""), older), 8_000_000},
		{"a byte at a time", tls.Client(trickle{f.dial("")}, settings), 3000},
		{"plain text on the same port", f.dial(""), 3000},
	} {
		sent, got := make([]byte, tt.size), make([]byte, tt.size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent[1:])
		go func() { _, _ = tt.conn.Write(sent) }()
		if _, err := io.ReadFull(tt.conn, got); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("%s: the echo differs: %v", tt.name, err)
		}
	}
}

func TestFinishSendsALargeReplyWholeOverTLS(t *testing.T) {
	const size = 3 << 20
	f, settings := startTLS(t, func(c *served, received []byte) int {
		c.Queue(append(c.Buffer(), make([]byte, size)...))
		c.Finish(io.EOF)
		return len(received)
	})
	conn := tls.Client(f.dial(""), settings)
	_, _ = conn.Write([]byte("x"))
	if n, err := io.Copy(io.Discard, conn); n != size || err != nil {
		t.Errorf("read %d bytes, %v; want %d", n, err, size)
	}
}

// halting never sends its second flight.
type halting struct {
	net.Conn
	flights int
}

func (c *halting) Write(p []byte) (int, error) {
	c.flights++
	if c.flights == 1 {
		return c.Conn.Write(p)
	}
	return 0, io.ErrClosedPipe
}

func TestSlowHandshakesHoldNoWorker(t *testing.T) {
	f, settings := startTLS(t, echoBlocks)
	for range 10 {
		f.dial("\x16\x03\x01\x3f\xff" + strings.Repeat("x", 100))
		if err := tls.Client(&halting{Conn: f.dial("")}, settings).HandshakeContext(t.Context()); !errors.Is(err, io.ErrClosedPipe) {
			t.Fatalf("a hello got %v", err)
		}
	}
	if err := tls.Client(f.dial(""), settings).HandshakeContext(t.Context()); err != nil {
		t.Error(err)
	}
	if failed := f.Usage().FailedHandshakes; failed > 0 {
		t.Errorf("%d slow handshakes had to be closed to let the others in", failed)
	}
}

func TestATrickledHandshakeGivesUpItsPlace(t *testing.T) {
	f, settings := startTLS(t, echoBlocks)
	places := f.handshakes.places.taken
	for range cap(places) - 1 {
		places <- struct{}{}
	}
	slow := f.dial("\x16\x03\x01\x3f\xff")
	zktest.WaitFor(t, "the last place to be taken", func() bool { return len(places) == cap(places) })
	go func() {
		for err := error(nil); err == nil; time.Sleep(200 * time.Millisecond) { // At this pace the record outlasts the test.
			_, err = slow.Write(make([]byte, 32))
		}
	}()
	if err := tls.Client(f.dial(""), settings).HandshakeContext(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestPlainTextOnTheSecurePortIsClosed(t *testing.T) {
	f, _ := startTLS(t, echoBlocks)
	conn, err := net.DialTCP("tcp", nil, f.options.SecureListener.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = conn.Write(make([]byte, 1000))
	if n, _ := io.Copy(io.Discard, conn); n != 0 {
		t.Errorf("got %d bytes in reply", n)
	}
	zktest.WaitFor(t, "the failure is counted", func() bool { return f.Usage().FailedHandshakes == 1 && f.group.Conns() == 0 })
}

func TestABrokenRecordClosesTheConnection(t *testing.T) {
	f, settings := startTLS(t, echoBlocks)
	socket := f.dial("")
	if err := tls.Client(socket, settings).HandshakeContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	_, _ = socket.Write([]byte("\x17\x03\x03\x00\x20" + strings.Repeat("x", 32)))
	if reason := <-f.closed; errors.Is(reason, io.EOF) || !strings.Contains(reason.Error(), "bad record MAC") {
		t.Errorf("closed with %v", reason)
	}
}
