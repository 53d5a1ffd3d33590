package audit

import (
	"bytes"
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rookery/jute"
)

var discard = slog.New(slog.DiscardHandler)

func TestLines(t *testing.T) {
	const info = "2026-01-02 03:04:05,006 INFO audit.Slf4jAuditLogger: "
	tests := []struct {
		name, want string
		event      Event
	}{
		{
			"create", info + "session=0xff00000000000001\tuser=ann\tip=0:0:0:0:0:0:0:1\toperation=create\tznode=/é\tznode_type=ephemeral\tresult=success",
			Event{Session: -0xffffffffffffff, User: "ann", IP: netip.IPv6Loopback(), Operation: Create, Path: "/é", NodeType: NodeType(1)},
		},
		{
			"an ACL shows no hash", info + "operation=setAcl\tacl=digest:ann:x:cdrwaworld:anyone:r\tresult=success",
			Event{Operation: SetACL, ACL: []jute.ACL{{Perms: jute.PermAll, Scheme: "digest", ID: "ann:hash"}, {Perms: jute.PermRead, Scheme: "world", ID: "anyone"}}},
		},
		{
			"failure", strings.Replace(info, "INFO", "ERROR", 1) + "operation=create\tresult=failure",
			Event{Operation: Create, NodeType: NodeType(7), Failed: true},
		},
		{
			"a user's text forges nothing", info + `user=a\tresult=success\n\x1b[2J\\t\xff\u202e` + "\toperation=delete\tresult=success",
			Event{User: "a\tresult=success\n\x1b[2J\\t\xff\u202e", Operation: Delete},
		},
		{
			"a long value is cut", info + "operation=delete\tznode=" + strings.Repeat("x", maxFieldBytes) + cutMark + "\tresult=success",
			Event{Operation: Delete, Path: strings.Repeat("x", maxFieldBytes+1)},
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := string(tt.event.appendLine(nil, time.Date(2026, 1, 2, 3, 4, 5, 6e6, time.UTC))); got != tt.want+"\n" {
				t.Errorf("got  %.300q\nwant %.300q", got, tt.want)
			}
		})
	}
}

func TestEveryRunAppendsAllItsLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "audit.log")
		for range 2 {
			log, err := Open(path, discard)
			if err != nil {
				t.Fatal(err)
			}
			log.Started()
			var callers sync.WaitGroup
			for range 4 {
				callers.Go(func() {
					for range 500 {
						log.Record(Event{Operation: SetData})
					}
				})
			}
			callers.Wait()
			if err := log.Close(); err != nil {
				t.Fatal(err)
			}
		}
		content, _ := os.ReadFile(path)
		for line, want := range map[string]int{"serverStart\tresult=success\n": 2, "setData\tresult=success\n": 4000, "serverStop\tresult=invoked\n": 2} {
			if got := bytes.Count(content, []byte(line)); got != want {
				t.Errorf("%d lines end in %q; want %d", got, line, want)
			}
		}
	})
}

// disk lets a test decide each write.
type disk struct {
	bytes.Buffer
	write func([]byte) (int, error)
}

func (d *disk) Close() error { return nil }

func (d *disk) Write(b []byte) (int, error) {
	n, err := d.write(b)
	d.Buffer.Write(b[:n])
	return n, err
}

var large = Event{Operation: SetData, Path: strings.Repeat("x", maxFieldBytes)}

// overfull is more than the lines being written and those behind them.
const overfull = 2*maxPendingBytes/maxFieldBytes + 2

func TestASlowDiskLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &disk{write: func(b []byte) (int, error) { time.Sleep(maxWait / 4); return len(b), nil }}
		log := start(slow, discard)
		for range overfull {
			log.Record(large)
		}
		if err := log.Close(); err != nil || log.Dropped() != 0 || bytes.Count(slow.Bytes(), []byte("setData")) != overfull {
			t.Errorf("dropped %d, %v", log.Dropped(), err)
		}
	})
}

func TestAStalledDiskDelaysOnceAndLeavesAMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resume := make(chan struct{})
		stalled := &disk{write: func(b []byte) (int, error) { <-resume; return len(b), nil }}
		log, began := start(stalled, discard), time.Now()
		for range overfull {
			log.Record(large)
		}
		if waited := time.Since(began); waited != maxWait {
			t.Errorf("callers waited %v in all; want %v", waited, maxWait)
		}
		if log.Close() == nil {
			t.Error("Close reports no loss")
		}
		close(resume)
		<-log.done
		written := bytes.Count(stalled.Bytes(), []byte("setData"))
		if written+int(log.Dropped()) != overfull+1 || !bytes.Contains(stalled.Bytes(), []byte("operation=auditEventsDropped\tcount=")) {
			t.Errorf("wrote %d and dropped %d of %d and the stop, or left no mark", written, log.Dropped(), overfull)
		}
	})
}

func TestAFullDiskIsCountedAndTearsNoLaterLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room := 10
		full := &disk{write: func(b []byte) (n int, err error) {
			n = min(room, len(b))
			if n < len(b) {
				err = errors.New("no space")
			}
			room -= n
			return n, err
		}}
		var warnings bytes.Buffer
		log := start(full, slog.New(slog.NewTextHandler(&warnings, nil)))
		for range 3 {
			log.Record(Event{Operation: Delete})
			synctest.Wait()
		}
		room = 1 << 20
		err := log.Close()
		lines := strings.Split(full.String(), "\n")
		if err != nil || len(lines) != 4 || len(lines[0]) != 10 || !strings.Contains(lines[2], "count=3\t") || strings.Count(warnings.String(), "\n") != 1 {
			t.Errorf("%v\nlog: %q\nwarnings: %s", err, lines, &warnings)
		}
	})
}
