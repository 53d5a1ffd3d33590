//go:build linux

package server

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/config"
	"rookery/internal/testing/memfs"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

const fuzzSuper = "super:a password that no input holds"

// separator stands between requests in a fuzz input. Unlike a length, it survives a change of size.
var separator = []byte("\n--\n")

func fuzzInput(requests ...zktest.Request) []byte {
	var pieces [][]byte
	for _, r := range requests {
		pieces = append(pieces, append(jute.AppendInt32(nil, r.Op), r.Body...))
	}
	return bytes.Join(pieces, separator)
}

// FuzzRequests sends the input to a server twice: as a connection's first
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
	extra := settings{
		"rookery.reactors": "1", "extendedTypesEnabled": "true", "enforceQuota": "true", "4lw.commands.whitelist": "srvr",
		"java.security.auth.login.config": jaas, "DigestAuthenticationProvider.superDigest": zktest.DigestID(fuzzSuper),
	}
	var current *fuzzedServer
	f.Cleanup(func() { current.close(f) })
	f.Fuzz(func(t *testing.T, input []byte) {
		zktest.LimitAllocation(t, 64<<20+1000*len(input))
		if current == nil {
			current = startFuzzed(t, memfs.New(), readSettings(t, extra))
			zktest.Connect(t, current.Addr()).Create("/p", "value", jute.Persistent)
			current.tree = current.dump(t)
		}
		var frames []byte
		for piece := range bytes.SplitSeq(input, separator) {
			frames = jute.AppendBuffer(frames, slices.Concat(jute.AppendInt32(nil, int32(1)), piece))
		}
		sendUntilClosed(t, zktest.Connect(t, current.Addr()), zktest.CloseSession().AppendFrame(frames), false)
		stranger, err := net.Dial("tcp", current.Addr())
		if err != nil {
			t.Fatal(err)
		}
		sendUntilClosed(t, stranger, input, true)

		// Most inputs change nothing, and the server can take the next as a new one would.
		const maxInputs = 100
		tree := current.dump(t)
		current.inputs++
		if current.inputs < maxInputs && tree.Diff(current.tree) == "" {
			return
		}
		recovered := startFuzzed(t, current.disk.Crash(0), readSettings(t, extra))
		if diff := recovered.dump(t).Diff(tree); diff != "" {
			t.Errorf("after a power cut:\n%s", diff)
		}
		recovered.close(t)
		current.close(t)
		current = nil
	})
}

// fuzzedServer outlives the input that started it.
type fuzzedServer struct {
	*Server
	disk   *memfs.FS
	log    logBuffer
	tree   zktest.Tree // Before any input.
	inputs int
}

func startFuzzed(t *testing.T, disk *memfs.FS, c *config.Config) *fuzzedServer {
	s := &fuzzedServer{disk: disk}
	var err error
	s.Server, err = start(c, disk, slog.New(slog.NewTextHandler(&s.log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *fuzzedServer) dump(t *testing.T) zktest.Tree {
	c := zktest.Connect(t, s.Addr()) // Its session is a write, and so comes after every one that was taken.
	c.OK(zktest.Auth("digest", fuzzSuper))
	return c.Tree()
}

func (s *fuzzedServer) close(t testing.TB) {
	if s == nil {
		return
	}
	if err := s.Close(); err != nil || strings.Contains(s.log.String(), `msg="digest mismatch`) {
		t.Errorf("%v; the server logged:\n%s", err, &s.log)
	}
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
