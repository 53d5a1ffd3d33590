package server

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"

	"rookery/internal/config"
	"rookery/internal/testing/memfs"
	"rookery/internal/testing/zktest"
)

type settings = map[string]string

// fixture is a server on a disk in memory.
type fixture struct {
	*Server
	reactors int
	t        testing.TB
	disk     *memfs.FS
	log      *logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func readSettings(t testing.TB, extra settings) *config.Config {
	t.Helper()
	all := settings{
		"dataDir": "/data", "clientPortAddress": "127.0.0.1", "clientPort": "0", "maxClientCnxns": "0",
		"maxSessionTimeout": "600000", "4lw.commands.whitelist": "*", "preAllocSize": "64", "rookery.reactors": "2",
		"rookery.drainTimeMs": "20", // A test's client does not hang up when its server does.
	}
	maps.Copy(all, extra)
	c, err := config.Read("", all, nil)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func startOn(t testing.TB, disk *memfs.FS, c *config.Config) *fixture {
	t.Helper()
	f := &fixture{t: t, disk: disk, log: new(logBuffer), reactors: c.Reactors}
	var err error
	f.Server, err = start(c, disk, slog.New(slog.NewTextHandler(f.log, nil)))
	if err != nil {
		t.Fatalf("%v\n%s", err, f.log)
	}
	t.Cleanup(func() {
		_ = f.Close() // Tests that break the disk check the error themselves.
		if strings.Contains(f.log.String(), "digest mismatch") {
			t.Error("the server found a digest mismatch")
		}
		if t.Failed() {
			t.Logf("server log:\n%s", f.log)
		}
	})
	return f
}

func startWith(t testing.TB, extra settings) *fixture {
	t.Helper()
	return startOn(t, memfs.New(), readSettings(t, extra))
}

// withEachReactorCount runs test three times, since no result may depend on the count.
func withEachReactorCount(t *testing.T, test func(*testing.T, *fixture), extra ...settings) {
	for _, count := range []string{"1", "2", "8"} {
		all := settings{"rookery.reactors": count}
		for _, more := range extra {
			maps.Copy(all, more)
		}
		t.Run(count+" reactors", func(t *testing.T) { test(t, startWith(t, all)) })
	}
}

func (f *fixture) connect() *zktest.Client { return zktest.Connect(f.t, f.Addr()) }

func (f *fixture) ask(word string) string {
	f.t.Helper()
	reply, err := zktest.FourLetter(f.Addr(), word)
	if err != nil {
		f.t.Fatal(err)
	}
	return reply
}

// metric returns a value from mntr, or "" while the server is not serving.
func (f *fixture) metric(name string) string {
	_, rest, _ := strings.Cut(f.ask("mntr"), "zk_"+name+"\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (f *fixture) waitForMetric(name string, want int) {
	f.t.Helper()
	zktest.WaitFor(f.t, fmt.Sprint(name, " to be ", want), func() bool { return f.metric(name) == strconv.Itoa(want) })
}

// stallSyncs holds every fsync until the returned function is called. stalled delivers once one is held.
func (f *fixture) stallSyncs() (stalled <-chan struct{}, release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	signal := sync.OnceFunc(func() { close(reached) })
	f.disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.Sync {
			signal()
			<-released
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(released) })
	f.t.Cleanup(release)
	return reached, release
}

func number(n int) []byte { return strconv.AppendInt(nil, int64(n), 10) }

func send(t testing.TB, c *zktest.Client, requests ...zktest.Request) {
	t.Helper()
	if err := c.Send(requests...); err != nil {
		t.Fatal(err)
	}
}

func receive(t testing.TB, c *zktest.Client) zktest.Reply {
	t.Helper()
	reply, err := c.Receive()
	if err != nil {
		t.Fatal(err)
	}
	return reply
}
