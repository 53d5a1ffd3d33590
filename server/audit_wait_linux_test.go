package server

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// A pipe that nobody reads stands for a stalled disk. The wait for it ends in the first dropped event, so
// a reader that sees the write which overfilled the log, with nothing yet dropped, has been served during that wait.
func TestReadsGoOnWhileTheAuditLogIsWaitedFor(t *testing.T) {
	for _, reactors := range []string{"1", "2"} {
		t.Run(reactors+" reactors", func(t *testing.T) {
			t.Parallel()
			// A machine that stalls for the whole wait spoils an attempt.
			zktest.WaitFor(t, "a read to be served during the wait", func() bool { return readsDuringAuditWait(t, reactors) })
		})
	}
}

func readsDuringAuditWait(t *testing.T, reactors string) bool {
	path := filepath.Join(t.TempDir(), "audit")
	if err := unix.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	pipe, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	f := startWith(t, settings{"audit.enable": "true", "rookery.auditFile": path, "rookery.reactors": reactors})
	defer func() {
		go func() {
			defer pipe.Close()
			_, _ = io.Copy(io.Discard, pipe)
		}()
	}()
	writer, reader := f.connect(), f.connect()
	writer.OK(zktest.Auth("digest", strings.Repeat("u", 60_000)+":p"))
	writes := make([]zktest.Request, 300) // Their lines take twice what may wait.
	for i := range writes {
		writes[i] = zktest.SetData("/", nil, jute.AnyVersion)
	}
	send(t, writer, zktest.Multi(writes...))
	zktest.WaitFor(t, "the write to show", func() bool { return reader.OK(zktest.Exists("/", false)).Stat.Version > 0 })
	return f.figure("rookery_audit_dropped_total") == 0
}
