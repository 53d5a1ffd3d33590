//go:build linux

package fault

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

// peerPort is a port of a test's own server, and how a stranger talks to it.
type peerPort struct {
	addr string
	// hello introduces a server with that id. next is a whole message that may follow, and its length is at lengthAt.
	hello    func(id int64) []byte
	next     []byte
	lengthAt int
}

func peerPacket(kind int32, data []byte) []byte {
	return jute.AppendInt32(jute.AppendBuffer(jute.AppendInt64(jute.AppendInt32(nil, kind), int64(0)), data), int32(-1))
}

func learnerPort(addr string) peerPort {
	const ping, observerInfo, protocolVersion = 5, 16, int32(0x10000)
	return peerPort{addr: addr, next: peerPacket(ping, make([]byte, 12)), lengthAt: 12, hello: func(id int64) []byte {
		return peerPacket(observerInfo, jute.AppendInt64(jute.AppendInt32(jute.AppendInt64(nil, id), protocolVersion), int64(0)))
	}}
}

func electionPort(addr string) peerPort {
	return peerPort{addr: addr, next: jute.AppendBuffer(nil, make([]byte, 28)), hello: func(id int64) []byte {
		return jute.AppendString(jute.AppendInt64(jute.AppendInt64(nil, int64(-65536)), id), addr)
	}}
}

func (p peerPort) announcing(id int64, length int32) []byte {
	return slices.Concat(p.hello(id), jute.AppendInt32(slices.Clone(p.next[:p.lengthAt]), length), make([]byte, 4))
}

func TestBadInputOnThePeerPortsDisturbsNothing(t *testing.T) {
	t.Parallel()
	for _, withTLS := range []bool{false, true} {
		t.Run(fmt.Sprint("TLS ", withTLS), func(t *testing.T) {
			t.Parallel()
			// Callers get an hour, so only the bound on their number can make room for a real server.
			masterPort := cluster.SparePort(t)
			settings := []string{fmt.Sprint("observerMasterPort=", masterPort), "cnxTimeout=3600000"}
			wrap := func(conn net.Conn) net.Conn { return conn }
			if withTLS {
				authority := tlstest.NewAuthority(t)
				certificate := authority.Issue(t, "peer", "127.0.0.1", "127.0.0.2", "127.0.0.3")
				for key, value := range authority.Settings(t, "ssl.quorum.", certificate) {
					settings = append(settings, key+"="+value, "sslQuorum=true")
				}
				wrap = func(conn net.Conn) net.Conn { return tls.Client(conn, authority.ClientConfig(certificate)) }
			}
			e := cluster.NewPeers(t, 3, 0, cluster.Config{Settings: settings})
			e.StartInTurn(cluster.Rookery)
			leader, followers := e.Settle()
			load := workload.Start(t, e.Addrs(), 100*time.Millisecond)
			load.AwaitProgress()
			epoch, memory, logged := leader.Status().Zxid.Epoch(), leader.PeakMemory(), strings.Count(leader.Log(), "\n")
			began := time.Now()

			quorum, election := leader.PeerAddrs()
			master := learnerPort(fmt.Sprintf("127.0.0.%d:%d", followers[0].ID, masterPort))
			for _, p := range []peerPort{learnerPort(quorum), electionPort(election), master} {
				sendBadInput(t, p, wrap)
			}
			for range 800 {
				dialPeer(t, quorum)
				dialPeer(t, election)
			}
			followers[1].Kill()
			start(followers[1])
			e.Settle()
			load.AwaitProgress()
			if now := leader.Status(); now.Mode != "leader" || now.Zxid.Epoch() != epoch {
				t.Errorf("the leader of epoch %d now has %v", epoch, now)
			}
			lines, growth := strings.Count(leader.Log(), "\n")-logged, leader.PeakMemory()-memory
			t.Logf("the leader logged %d lines, and its memory peaked %d MiB above its start", lines, growth>>20)
			// The race detector's shadow memory is resident too.
			if lines > 40+int(time.Since(began).Seconds()) || (growth > memoryBudget && !cluster.RaceDetector()) {
				t.Error("that is too much")
			}

			load.Stop()
			load.Check(e.Tree())
		})
	}
}

func dialPeer(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.DialTimeout("tcp", addr, zktest.Patience)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func sendBadInput(t *testing.T, p peerPort, wrap func(net.Conn) net.Conn) {
	const stranger = 100 // Above every member's id, so nothing calls it back.
	wantClosed := func(conn net.Conn, input []byte, thenEnd bool) {
		t.Helper()
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(zktest.Patience))
		_, _ = conn.Write(input)
		if thenEnd {
			_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		}
		if _, err := io.Copy(io.Discard, conn); err != nil && !zktest.IsClosed(err) {
			t.Fatalf("%s, after %x: %v", p.addr, input, err)
		}
	}
	whole := slices.Concat(p.hello(stranger), p.next)
	for cut := range whole {
		wantClosed(wrap(dialPeer(t, p.addr)), whole[:cut], true)
	}
	for _, length := range []int32{-2, -1 << 31, 1<<31 - 1} {
		wantClosed(wrap(dialPeer(t, p.addr)), p.announcing(stranger, length), false)
	}
	for _, other := range []string{"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "\x16\x03\x01\x00\x10\xff\x00\x00\x0c\xff\xfe invalid  "} {
		wantClosed(dialPeer(t, p.addr), []byte(other), false)
	}
	conn := wrap(dialPeer(t, p.addr))
	for _, b := range whole {
		_, _ = conn.Write([]byte{b})
	}
	wantClosed(conn, nil, true)
	for id := range int64(30) {
		_, _ = wrap(dialPeer(t, p.addr)).Write(p.announcing(stranger+id, 500<<10))
	}
}
