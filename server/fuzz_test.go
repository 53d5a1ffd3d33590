//go:build linux

package server

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"rookery/internal/zktest"
	"rookery/jute"
)

// separator stands between requests in a fuzz input. Unlike a length, it survives a change of size.
var separator = []byte("\n--\n")

func fuzzInput(requests ...zktest.Request) []byte {
	var pieces [][]byte
	for _, r := range requests {
		pieces = append(pieces, append(jute.AppendInt32(nil, r.Op), r.Body...))
	}
	return bytes.Join(pieces, separator)
}

// FuzzRequests sends the input to a new server twice: as a connection's first
// bytes, and as requests in a session. Whatever tree that leaves must survive a power cut.
func FuzzRequests(f *testing.F) {
	for _, request := range zktest.Samples() {
		f.Add(fuzzInput(request))
	}
	f.Add(fuzzInput(zktest.Samples()...))
	f.Add(fuzzInput(zktest.SASL([]byte{}), zktest.SASL([]byte(`username="u",realm="zk-sasl-md5",nonce="n",nc=00000001,cnonce="c",response=00,qop=auth`))))
	f.Add(fuzzInput(zktest.Create("/zookeeper/quota/p", nil, jute.Persistent),
		zktest.Create("/zookeeper/quota/p/zookeeper_limits", []byte("count=1,bytes=-1=;byteHardLimit=9;countHardLimit=2"), jute.Persistent),
		zktest.Create("/zookeeper/quota/p/zookeeper_stats", []byte("count=0,bytes=0"), jute.Persistent),
		zktest.Create("/p/", []byte("value"), jute.EphemeralSequential), zktest.Create("/p/c", nil, jute.Persistent)))
	f.Add(jute.AppendBuffer(nil, (&jute.ConnectRequest{TimeoutMillis: 60_000}).Append(nil)))
	f.Add([]byte("srvr"))

	jaas := filepath.Join(f.TempDir(), "jaas.conf")
	if err := os.WriteFile(jaas, []byte(`Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_u="p"; };`), 0o600); err != nil {
		f.Fatal(err)
	}
	const super = "super:a password that no input holds"
	extra := settings{
		"rookery.reactors": "1", "extendedTypesEnabled": "true", "enforceQuota": "true", "4lw.commands.whitelist": "srvr",
		"java.security.auth.login.config": jaas, "DigestAuthenticationProvider.superDigest": zktest.DigestID(super),
	}
	dump := func(s *fixture) zktest.Tree {
		c := s.connect() // Its session is a write, and so comes after every one that was taken.
		c.OK(zktest.Auth("digest", super))
		return c.Tree()
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		zktest.LimitAllocation(t, 64<<20+1000*len(input))
		s := startWith(t, extra)
		c := s.connect()
		c.Create("/p", "value", jute.Persistent)
		var frames []byte
		for piece := range bytes.SplitSeq(input, separator) {
			frames = jute.AppendBuffer(frames, slices.Concat(jute.AppendInt32(nil, int32(1)), piece))
		}
		sendUntilClosed(t, c.Conn.Conn, zktest.CloseSession().AppendFrame(frames), false)

		stranger, err := net.Dial("tcp", s.Addr())
		if err != nil {
			t.Fatal(err)
		}
		sendUntilClosed(t, stranger, input, true)

		before := dump(s)
		if diff := dump(startOn(t, s.disk.Crash(0), readSettings(t, extra))).Diff(before); diff != "" {
			t.Errorf("after a power cut:\n%s", diff)
		}
	})
}

func sendUntilClosed(t *testing.T, conn net.Conn, input []byte, halfClose bool) {
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(zktest.Patience)); err != nil {
		t.Fatal(err)
	}
	go func() {
		// These fail only if the server has already hung up.
		if _, err := conn.Write(input); err == nil && halfClose {
			_ = conn.(*net.TCPConn).CloseWrite()
		}
	}()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the server never closed the connection")
	}
}
