//go:build linux

package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"rookery/internal/testing/zktest"
)

// wantOutput runs a command to its end, and wants success and a match of pattern in what it prints.
func wantOutput(t *testing.T, dir, pattern string, args ...string) {
	t.Helper()
	p := startCommand(t, dir, "", args...)
	out, err := io.ReadAll(p.stdout)
	p.wantExit(0, "")
	if err != nil || !regexp.MustCompile(pattern).Match(out) {
		t.Errorf("%q printed %q, %v; want %s", args, out, err, pattern)
	}
}

func TestTopShowsAWholeDevEnsemble(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	dev := startCommand(t, dir, "", "dev", "--servers", "3", "--base-port", "0", "--data-dir", "data")
	dev.lastWord()
	zktest.WaitFor(t, "the members to share their secret", func() bool {
		p := startCommand(t, dir, "", "top", "--once", "--socket", "data/participant-1/admin.sock")
		out, _ := io.ReadAll(p.stdout) // wantExit reports a failure.
		p.wantExit(0, "")
		return t.Failed() || strings.Count(string(out), "follower") == 2 && strings.Contains(string(out), "leader")
	})
	startCommand(t, dir, "", "top", "--by", "noise").wantExit(1, "--by is one of requests, bytes")
	dev.stop(os.Interrupt, "")
}

func TestAdminNeedsOnlyTheConfigFile(t *testing.T) {
	t.Parallel()
	dir := dirWithConfig(t, "audit.enable=true\nrookery.auditFile=audit.log\ndataDir="+strings.Repeat("long/", 30))
	killed := startCommand(t, dir, "", "serve", "zoo.cfg")
	killed.lastWord()
	killed.signal(syscall.SIGKILL)
	killed.wantExit(-1, "")
	startCommand(t, dir, "", "admin", "log-level", "--config", "zoo.cfg").wantExit(1, "the server is not running")

	server := startCommand(t, dir, "", "serve", "zoo.cfg")
	server.lastWord()
	wantOutput(t, dir, `^The log level is info\.\n$`, "admin", "log-level", "--config", "zoo.cfg")
	wantOutput(t, dir, `^\{.*"level":"error".*\}\n$`, "admin", "log-level", "ERROR", "--config", "zoo.cfg", "--json")
	startCommand(t, dir, "", "admin", "log-level", "loud", "--config", "zoo.cfg").wantExit(1, `debug, info, warn or error, not "loud"`)
	server.stop(syscall.SIGTERM, `action=log-level arguments="level=loud"`)

	audit, err := os.ReadFile(filepath.Join(dir, "audit.log"))
	want := `user=\S+\toperation=admin\taction=log-level\targuments=level=ERROR\tresult=success\n.*arguments=level=loud\tresult=failure`
	if err != nil || !regexp.MustCompile(want).Match(audit) {
		t.Errorf("the audit log is %q, %v", audit, err)
	}
	startCommand(t, dir, "", "admin", "log-level", "--config", "zoo.cfg").wantExit(1, "is the server running?")
}
