//go:build linux

package fault

import (
	"bytes"
	"crypto/tls"
	"math"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

const frameLimit = 1<<20 - 1

// connectFrame asks for a new session.
var connectFrame = jute.AppendBuffer(nil, (&jute.ConnectRequest{TimeoutMillis: 60_000, Password: make([]byte, 16)}).Append(nil))

// wantRefused sends each request, and connects again whenever one costs the connection.
func wantRefused(p port, requests []zktest.Request) {
	c := p.connect(0)
	for _, request := range requests {
		switch r, err := c.Do(request); {
		case zktest.IsClosed(err), r.Code == jute.AuthFailed:
			c.Close()
			c = p.connect(0)
		case err != nil, r.Outcome() == jute.OK:
			p.t.Errorf("op %d %q got %v, %v; want an error or a close", request.Op, request.Body, r, err)
		}
	}
}

// wantSilentClose sends bytes that the server must answer with a close alone.
func wantSilentClose(p port, conn net.Conn, input []byte) {
	p.t.Helper()
	_, _ = conn.Write(input) // It fails if the server has already hung up.
	if received := p.awaitClose(conn); len(received) > 0 {
		p.t.Errorf("%q was answered with %q", input, received)
	}
}

func TestRecordsCutAtEveryByte(t *testing.T) {
	withstand(t, func(p port) {
		var cuts []zktest.Request
		for _, r := range zktest.Samples() {
			for size := range len(r.Body) {
				cuts = append(cuts, zktest.Request{Op: r.Op, Xid: r.Xid, Body: r.Body[:size]})
			}
		}
		wantRefused(p, cuts)
		for size := range len(connectFrame) - 4 {
			wantSilentClose(p, p.dial(), jute.AppendBuffer(nil, connectFrame[4:4+size]))
		}
		for size := range len(jute.RequestHeader{}.Append(nil)) {
			wantSilentClose(p, p.connect(0), jute.AppendBuffer(nil, make([]byte, size)))
		}
	})
}

func TestConnectionsCutAtEveryByte(t *testing.T) {
	stream := zktest.Multi(zktest.Delete("/p", jute.AnyVersion), zktest.Create("/q", nil, jute.Persistent)).AppendFrame(slices.Clone(connectFrame))
	withstand(t, func(p port) {
		for size := 1; size < len(stream); size++ {
			conn := p.dial()
			if _, err := conn.Write(stream[:size]); err != nil {
				p.t.Fatal(err)
			}
			if err := conn.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
				p.t.Fatal(err)
			}
			p.awaitClose(conn)
		}
	})
}

func TestImpossibleLengthsAndCounts(t *testing.T) {
	impossible := []int32{-2, math.MinInt32, frameLimit + 1, math.MaxInt32}
	var requests []zktest.Request
	for _, r := range zktest.Samples() {
		for _, field := range []string{"/", "/p", "/q", "/p/c", "/q/box", "/q/ttl", "value", "world", "anyone", "ip", "digest", "u:p", "token", "2"} {
			before, after, found := bytes.Cut(r.Body, jute.AppendString(nil, field))
			replace := func(with []byte) {
				requests = append(requests, zktest.Request{Op: r.Op, Xid: r.Xid, Body: slices.Concat(before, with, after)})
			}
			if !found {
				continue
			}
			for _, length := range impossible {
				replace(append(jute.AppendInt32(nil, length), field...))
			}
			if isPath := field[0] == '/'; isPath && r.Op != jute.OpSync && r.Op != jute.OpGetEphemerals { // These two take a null.
				replace(jute.AppendBuffer(nil, nil))
			}
		}
	}
	for _, count := range append(impossible, -1, 0, 2) {
		acl := jute.AppendInt32(nil, count)
		requests = append(requests,
			zktest.Request{Op: jute.OpCreate, Body: slices.Concat(jute.AppendBuffer(jute.AppendString(nil, "/q"), nil), acl, make([]byte, 4))},
			zktest.Request{Op: jute.OpSetACL, Body: slices.Concat(jute.AppendString(nil, "/p"), acl, make([]byte, 4))},
			zktest.Request{Op: jute.OpSetWatches, Body: jute.AppendInt32(make([]byte, 8), count)})
	}
	withstand(t, func(p port) {
		wantRefused(p, requests)
		for _, length := range append(impossible, -1) {
			wantSilentClose(p, p.dial(), jute.AppendInt32(nil, length))
			// Only its type tells a frame past the limit from a large setWatches.
			wantSilentClose(p, p.connect(0), jute.RequestHeader{Op: jute.OpSetData}.Append(jute.AppendInt32(nil, length)))
		}
		for _, length := range impossible {
			const passwordAt = 4 + 4 + 8 + 4 + 8
			wantSilentClose(p, p.dial(), slices.Concat(connectFrame[:passwordAt], jute.AppendInt32(nil, length), connectFrame[passwordAt+4:]))
		}
	})
}

func TestInvalidUTF8(t *testing.T) {
	var requests []zktest.Request
	// A stray byte, a lone continuation, a sequence cut short, an overlong "/", a surrogate, and a value past U+10FFFF.
	for _, bad := range []string{"\xff", "\x80", "\xe4\xb8", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"} {
		path := "/p" + bad
		requests = append(requests,
			zktest.Create(path, nil, jute.Persistent), zktest.Create(path, nil, jute.PersistentSequential), zktest.CreateContainer(path, nil),
			zktest.Multi(zktest.Delete("/p", jute.AnyVersion), zktest.Create(path, nil, jute.Ephemeral)),
			zktest.SetData(path, nil, jute.AnyVersion), zktest.SetACL(path, zktest.OpenACL, jute.AnyVersion), zktest.Delete(path, jute.AnyVersion),
			zktest.GetData(path, true), zktest.GetChildren(path, true), zktest.Auth(bad, bad),
			zktest.SetACL("/p", []jute.ACL{{Perms: jute.PermAll, Scheme: bad, ID: "anyone"}}, jute.AnyVersion),
			zktest.SetACL("/p", []jute.ACL{{Perms: jute.PermAll, Scheme: "ip", ID: bad}}, jute.AnyVersion))
	}
	withstand(t, func(p port) { wantRefused(p, requests) })
}

func TestOneByteAtATime(t *testing.T) {
	cut := zktest.Delete("/p", jute.AnyVersion)
	cut.Body = cut.Body[:len(cut.Body)-1]
	stream := zktest.CloseSession().AppendFrame(cut.AppendFrame(zktest.GetData("/p", false).AppendFrame(slices.Clone(connectFrame))))
	withstand(t, func(p port) {
		var conn net.Conn = trickle{p.dialTCP()}
		if p.tls != nil {
			conn = tls.Client(conn, p.tls)
		}
		if _, err := conn.Write(stream); err != nil {
			p.t.Fatal(err)
		}
		var codes []jute.Code
		_, replies, _ := jute.NextFrame(p.awaitClose(conn), frameLimit)
		for d := jute.NewDecoder(replies); len(d.Rest()) > 0; {
			var header jute.ReplyHeader
			reply := jute.NewDecoder(d.Buffer())
			header.Decode(&reply)
			codes = append(codes, header.Code)
		}
		if want := []jute.Code{jute.OK, jute.MarshallingError, jute.OK}; !slices.Equal(codes, want) {
			p.t.Errorf("got %v, want %v", codes, want)
		}
	})
}

// trickle sends each byte in a packet of its own.
type trickle struct{ net.Conn }

func (t trickle) Write(b []byte) (int, error) {
	for i := range b {
		if _, err := t.Conn.Write(b[i : i+1]); err != nil {
			return i, err
		}
		time.Sleep(50 * time.Microsecond) // Lets the server read it alone.
	}
	return len(b), nil
}

func TestFramesNeverFinished(t *testing.T) {
	t.Parallel()
	t.Run("only announced", func(t *testing.T) { withstand(t, neverFinishFrames(0)) })
	t.Run("all but a byte", func(t *testing.T) { withstand(t, neverFinishFrames(frameLimit-1)) })
}

// neverFinishFrames has clients announce the largest frame, and send only size bytes of it.
func neverFinishFrames(size int) func(port) {
	return func(p port) {
		sent := append(jute.AppendInt32(nil, int32(frameLimit)), make([]byte, size)...)
		conns := make([]*zktest.Client, many(150, 400))
		var senders sync.WaitGroup
		defer senders.Wait()
		for i := range conns {
			conns[i] = p.connect(2 * time.Second)
			senders.Go(func() { _, _ = conns[i].Write(sent) }) // It fails if the server hangs up first.
		}
		for _, c := range conns {
			c.WantClosed()
		}
	}
}

func TestHandshakesNeverFinished(t *testing.T) {
	hello := []byte("\x16\x03\x01\x3f\xff\x01\x00\x3f\xfb") // A TLS record announces a ClientHello of 16 KB.
	withstand(t, func(p port) {
		var conns []net.Conn
		for range many(90, 300) {
			silent, inConnect, inTLS := p.dialTCP(), p.dial(), p.dialTCP()
			// These fail if the server has already hung up.
			_, _ = inConnect.Write(connectFrame[:len(connectFrame)-1])
			_, _ = inTLS.Write(hello)
			conns = append(conns, silent, inConnect, inTLS)
		}
		p.connect(0).Get("/p")
		for _, conn := range conns {
			p.awaitClose(conn)
		}
	}, "rookery.handshakeTimeoutMs=3000")
}

func TestOtherProtocols(t *testing.T) {
	withstand(t, func(p port) {
		for _, greeting := range []string{"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "POST /commands HTTP/1.1\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "SSH-2.0-OpenSSH\r\n"} {
			wantSilentClose(p, p.dialTCP(), []byte(greeting))
			wantSilentClose(p, p.dial(), []byte(greeting))
			wantSilentClose(p, p.connect(0), []byte(greeting))
		}
		mistaken := zktest.Options{}
		if p.tls == nil {
			mistaken.TLS = &tls.Config{ServerName: "127.0.0.1"}
		}
		if _, err := zktest.Dial(p.addr, mistaken); !zktest.IsClosed(err) {
			p.t.Errorf("a client of the other port got %v, want a close", err)
		}
	})
}
