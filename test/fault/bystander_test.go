//go:build linux

package fault

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/soak"
	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// memoryBudget is how much resident memory a server may gain from one kind of misbehaviour. A soak
// run holds the default limits to the documented figure. A quick run lowers both, to need less traffic.
var (
	memoryBudget = soak.Size(128<<20, 256<<20)
	bufferLimits = soak.Size([]string{
		fmt.Sprint("rookery.maxUnsentBytes=", 16<<20), fmt.Sprint("rookery.maxUnsentBytesInAll=", 16<<20),
		fmt.Sprint("rookery.maxUnfinishedBytesInAll=", 8<<20),
	}, nil)
)

// bigSize is that of the data in /big.
const bigSize = 500 << 10

// many returns the size of a flood. It is smaller under the race detector, which is slow and spoils the measure of memory anyway.
func many(quick, full int) int {
	if cluster.RaceDetector() {
		return soak.Size(quick/3, full/5)
	}
	return soak.Size(quick, full)
}

// port is a client port as a misbehaving client sees it.
type port struct {
	t    *testing.T
	addr string
	tls  *tls.Config // Nil on the plain port.
}

// run runs misbehave as a subtest, so that it may fail on any goroutine.
func (p port) run(name string, misbehave func(port)) {
	p.t.Run(name, func(t *testing.T) { misbehave(port{t: t, addr: p.addr, tls: p.tls}) })
}

// connect opens a session that ends after timeout, or that outlasts the test if that is zero.
func (p port) connect(timeout time.Duration) *zktest.Client {
	p.t.Helper()
	return zktest.ConnectWith(p.t, p.addr, zktest.Options{Timeout: timeout, TLS: p.tls})
}

// dial opens a socket and sends nothing. On the secure port its first use runs the TLS handshake.
func (p port) dial() net.Conn {
	if p.tls != nil {
		return tls.Client(p.dialTCP(), p.tls)
	}
	return p.dialTCP()
}

func (p port) dialTCP() net.Conn {
	conn, err := net.DialTimeout("tcp", p.addr, zktest.Patience)
	if err == nil {
		p.t.Cleanup(func() { conn.Close() })
		err = conn.SetDeadline(time.Now().Add(zktest.Patience))
	}
	if err != nil {
		p.t.Fatal(err)
	}
	return conn
}

// awaitClose returns all that the server sends before it closes the connection.
func (p port) awaitClose(conn net.Conn) []byte {
	p.t.Helper()
	received, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatal("the server never closed the connection")
	}
	return received
}

// withstand runs misbehave against a server's plain port, and then against another's secure port.
// Meanwhile a bystander must be answered, and memory stay within the budget. No znode but /scratch may change.
func withstand(t *testing.T, misbehave func(port), settings ...string) {
	withstandWithin(t, memoryBudget, misbehave, settings...)
}

func withstandWithin(t *testing.T, budget int, misbehave func(port), settings ...string) {
	t.Parallel()
	// With one reactor the bystander shares a loop with the others.
	settings = slices.Concat(settings, bufferLimits, []string{"rookery.reactors=1"})
	t.Run("plain", func(t *testing.T) {
		s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: settings})
		standBy(s, budget, port{t: t, addr: s.Addr}, misbehave)
	})
	t.Run("TLS", func(t *testing.T) {
		authority, number := tlstest.NewAuthority(t), cluster.SparePort(t)
		settings = append(settings, "secureClientPortAddress=127.0.0.1", fmt.Sprint("secureClientPort=", number))
		for key, value := range authority.Settings(t, "ssl.", authority.Issue(t, "server", "127.0.0.1")) {
			settings = append(settings, key+"="+value)
		}
		s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: settings})
		standBy(s, budget, port{t: t, addr: fmt.Sprint("127.0.0.1:", number), tls: authority.ClientConfig(authority.Issue(t, "client", "127.0.0.1"))}, misbehave)
	})
}

func standBy(s *cluster.Server, budget int, p port, misbehave func(port)) {
	t, bystander := p.t, p.connect(0)
	for path, size := range map[string]int{"/p": 100, "/big": bigSize, "/scratch": 0, "/own": 0} {
		bystander.Create(path, strings.Repeat("x", size), jute.Persistent)
	}
	tree, memory := bystander.Tree(), s.PeakMemory()
	if cluster.RaceDetector() {
		budget *= 4 // Its shadow memory is resident too.
	}

	ended := make(chan struct{})
	defer func() { <-ended }()
	go func() {
		defer close(ended)
		p.run("client", misbehave)
	}()
	var longest time.Duration
	for going := true; going; {
		select {
		case <-ended:
			going = false
		case <-time.After(10 * time.Millisecond):
		}
		began := time.Now()
		bystander.Set("/own", began.String())
		if got := bystander.Get("/own"); got != began.String() {
			t.Errorf("the bystander read %q, want %q", got, began)
		}
		longest = max(longest, time.Since(began))
		if growth := s.PeakMemory() - memory; growth > budget {
			s.Kill()
			t.Fatalf("resident memory grew by %d MiB, limit is %d", growth>>20, budget>>20)
		}
	}
	t.Logf("resident memory grew by %d MiB; the bystander's longest write and read took %v", (s.PeakMemory()-memory)>>20, longest)

	after := p.connect(0).Tree()
	for path := range after {
		if path == "/own" || strings.HasPrefix(path, "/scratch") {
			delete(tree, path)
			delete(after, path)
		}
	}
	if diff := after.Diff(tree); diff != "" {
		t.Errorf("the tree has changed:\n%s", diff)
	}
}
