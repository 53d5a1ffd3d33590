//go:build linux

package fault

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"rookery/internal/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func TestClientThatNeverReadsCostsBoundedMemory(t *testing.T) {
	big := bytes.Repeat([]byte("x"), 500<<10)
	set := zktest.SetData("/small", []byte("x"), jute.AnyVersion)
	tests := []struct {
		name     string
		requests []zktest.Request
	}{
		{"small reads", []zktest.Request{zktest.GetData("/small", false)}},
		{"large reads", []zktest.Request{zktest.GetData("/big", false)}},
		{"small writes", []zktest.Request{set}},
		{"writes with large replies", []zktest.Request{zktest.Multi(slices.Repeat([]zktest.Request{set}, 1000)...)}},
		{"large reads behind writes", []zktest.Request{set, zktest.GetData("/big", false)}},
		{"watches that it fires itself", []zktest.Request{zktest.GetData("/small", true), set}},
		{"one read of 2 GB", []zktest.Request{zktest.MultiRead(slices.Repeat([]zktest.Request{zktest.GetData("/big", false)}, 4000)...)}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			// With one reactor the bystander shares a loop with the floods.
			s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: []string{"rookery.reactors=1"}})
			bystander := s.Connect()
			bystander.Create("/big", string(big), jute.Persistent)
			bystander.Create("/small", string(big[:100]), jute.Persistent)
			bystander.Create("/own", "", jute.Persistent)
			before := s.PeakMemory()

			var floods sync.WaitGroup
			defer floods.Wait()
			for range 2 {
				c := s.Connect()
				floods.Go(func() {
					if err := flood(c.Conn, tt.requests); err != nil {
						t.Error(err)
					}
				})
			}
			ended := make(chan struct{})
			go func() {
				floods.Wait()
				close(ended)
			}()
			for flooding := true; flooding; {
				select {
				case <-ended:
					flooding = false
				case <-time.After(10 * time.Millisecond):
				}
				value := time.Now().String()
				bystander.Set("/own", value)
				if got := bystander.Get("/own"); got != value {
					t.Errorf("the bystander read %q, want %q", got, value)
				}
				wantBoundedGrowth(t, s, before)
			}
			s.Connect().Get("/big")
			t.Logf("resident memory peaked %d MiB above its start", (s.PeakMemory()-before)>>20)
		})
	}
}

// flood repeats the requests until the server stops taking them or hangs up.
func flood(c *zktest.Conn, requests []zktest.Request) error {
	const limit = 256 << 20 // Far above what the kernel's buffers hold.
	var chunk []byte
	for len(chunk) < 64<<10 {
		for _, r := range requests {
			r.Xid = 1
			chunk = r.AppendFrame(chunk)
		}
	}
	for sent := 0; sent < limit; sent += len(chunk) {
		if err := c.SetWriteDeadline(time.Now().Add(time.Second)); err != nil {
			return err
		}
		if _, err := c.Write(chunk); errors.Is(err, os.ErrDeadlineExceeded) || zktest.IsClosed(err) {
			return nil
		}
	}
	return errors.New("the server never pushed back on a client that does not read")
}

func wantBoundedGrowth(t *testing.T, s *cluster.Server, before int) {
	t.Helper()
	limit := 256 << 20
	if cluster.RaceDetector() {
		limit *= 4 // Its shadow memory is resident too.
	}
	if growth := s.PeakMemory() - before; growth > limit {
		s.Kill()
		t.Fatalf("resident memory grew by %d MiB, limit is %d", growth>>20, limit>>20)
	}
}

func TestWatcherThatNeverReadsCostsBoundedMemory(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: []string{"rookery.reactors=1"}})
	writer := s.Connect()
	path := writer.Create("/"+strings.Repeat("n", 50<<10), "", jute.Persistent)
	const watchers, changes = 40, 1000 // 2 GB of notifications.
	for range watchers {
		s.Connect().OK(zktest.AddWatch("/", zktest.Recursive))
	}
	before := s.PeakMemory()
	for range changes {
		writer.Set(path, "")
	}
	t.Logf("resident memory peaked %d MiB above its start", (s.PeakMemory()-before)>>20)
	wantBoundedGrowth(t, s, before)
}

func TestClientThatNeverReadsLosesItsSession(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	hung := zktest.ConnectWith(t, s.Addr, zktest.Options{Timeout: 2 * time.Second})
	hung.Create("/lock", strings.Repeat("x", 100<<10), jute.Ephemeral)
	if err := flood(hung.Conn, []zktest.Request{zktest.GetData("/lock", false)}); err != nil {
		t.Fatal(err)
	}
	wantExpiry(t, s.Connect(), hung, "/lock", s.Addr)
}
