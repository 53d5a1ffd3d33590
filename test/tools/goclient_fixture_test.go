//go:build linux

// Package tools tests the Go client, the command-line tools and the packages
// against server processes. The interop tag adds Java.
package tools

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rookery/client"
	"rookery/internal/testing/zktest"
	"rookery/test/internal/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), zktest.Patience)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got error %v, want %v", got, want)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(zktest.Patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// session is a client with shorthands that fail the test.
type session struct {
	*client.Client
	t      *testing.T
	states recorder
}

func connect(t *testing.T, servers string, options client.Options) *session {
	t.Helper()
	s := &session{t: t, states: newRecorder()}
	options.Watcher = s.states.watch
	var err error
	s.Client, err = client.Connect(patient(t), servers, options)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	s.states.want(t, "Connected")
	return s
}

func (s *session) create(paths ...string) {
	s.t.Helper()
	for _, path := range paths {
		_, _, err := s.Create(patient(s.t), path, nil, client.CreateOptions{})
		must(s.t, err)
	}
}

func (s *session) set(path, data string) {
	s.t.Helper()
	_, err := s.Set(patient(s.t), path, []byte(data), client.AnyVersion)
	must(s.t, err)
}

func (s *session) get(path string, watcher client.Watcher) string {
	s.t.Helper()
	data, _, err := s.Get(patient(s.t), path, watcher)
	must(s.t, err)
	return string(data)
}

func (s *session) exists(path string, watcher client.Watcher) bool {
	s.t.Helper()
	exists, _, err := s.Exists(patient(s.t), path, watcher)
	must(s.t, err)
	return exists
}

func (s *session) children(path string, watcher client.Watcher) []string {
	s.t.Helper()
	names, _, err := s.Children(patient(s.t), path, watcher)
	must(s.t, err)
	return names
}

// recorder keeps events as "TYPE" or "TYPE PATH".
type recorder chan string

func newRecorder() recorder { return make(recorder, 10_000) }

func (r recorder) watch(e client.Event) {
	if e.Path == "" {
		r <- e.Type.String()
	} else {
		r <- e.Type.String() + " " + e.Path
	}
}

func (r recorder) want(t *testing.T, events ...string) {
	t.Helper()
	for _, want := range events {
		if got := receive(t, r); got != want {
			t.Fatalf("got event %q, want %q", got, want)
		}
	}
}

// proxy stands between clients and a server, and breaks their connections.
type proxy struct {
	addr string
	// deaf discards what the server sends.
	deaf atomic.Bool

	mu       sync.Mutex
	target   string // Connections are refused while it is empty.
	conns    []net.Conn
	accepted int
}

// startProxy ends TLS itself if config is not nil.
func startProxy(t *testing.T, target string, config *tls.Config) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &proxy{addr: listener.Addr().String(), target: target}
	t.Cleanup(func() {
		listener.Close()
		p.switchTo("")
	})
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			if config != nil {
				front = tls.Server(front, config)
			}
			p.join(front)
		}
	}()
	return p
}

func (p *proxy) join(front net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.accepted++
	back, err := net.Dial("tcp", p.target)
	if err != nil {
		front.Close()
		return
	}
	p.conns = append(p.conns, front, back)
	go relay(back, front, new(atomic.Bool))
	go relay(front, back, &p.deaf)
}

func relay(to, from net.Conn, discard *atomic.Bool) {
	defer to.Close()
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		if !discard.Load() {
			_, _ = to.Write(buffer[:n]) // The other direction notices a failure.
		}
		if err != nil {
			return
		}
	}
}

// switchTo drops every connection, and sends new ones to target.
func (p *proxy) switchTo(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.target, p.conns = target, nil
	p.deaf.Store(false)
}

func (p *proxy) attempts() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.accepted
}
