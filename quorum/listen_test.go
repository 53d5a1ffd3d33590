package quorum

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestPeerPortsFollowTheServersName(t *testing.T) {
	e := newEnsemble(t, voter, voter)
	var own atomic.Pointer[netip.Addr]
	var lookUps atomic.Int64
	pointAt := func(address string) { own.Store(new(netip.MustParseAddr(address))) }
	pointAt("127.0.0.2")
	// Server 2 must lead, so both of its ports are needed. The other knows its right address from the start.
	moved := e.members[1]
	moved.options.Members = parse(t, strings.Replace(e.config, "server.2=127.0.0.1", "server.2=zk2.test", 1))
	moved.options.lookUp = func(context.Context, string, string) ([]netip.Addr, error) {
		lookUps.Add(1)
		return []netip.Addr{*own.Load()}, nil
	}
	e.start(e.members...)
	pointAt("127.0.0.1")
	if leader, _ := e.settle(); leader != moved {
		t.Fatal("server 1 leads")
	}

	pointAt("192.0.2.1") // Not this machine's.
	before := lookUps.Load()
	e.await("more look-ups", func() bool { return lookUps.Load() > before+6 })
	self, _ := e.members[0].options.Members.Member(2)
	conn, err := net.Dial("tcp", self.QuorumAddr)
	if err != nil {
		t.Fatalf("the port was given up for an address that cannot be bound: %v", err)
	}
	conn.Close()
}

// wildcardListener is what Go makes of 0.0.0.0.
type wildcardListener struct{ net.Listener }

func (wildcardListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv6unspecified} }

func TestPortStaysOpenWhenTheNameMeansEveryAddress(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	lookUps := 0
	p := &Peer{options: Options{Tick: time.Millisecond, Logger: slog.New(slog.DiscardHandler)}}
	p.options.lookUp = func(context.Context, string, string) ([]netip.Addr, error) {
		lookUps++
		if lookUps == 3 {
			cancel()
		}
		return []netip.Addr{netip.IPv4Unspecified()}, nil
	}
	p.awaitNewAddress(ctx, "zk1.test:3888", wildcardListener{})
	if ctx.Err() == nil {
		t.Error("the port was given up though the name had not changed")
	}
}
