//go:build linux

package main

import (
	"bufio"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// asCommand makes the test binary run main, so that it is the command under test.
const asCommand = "ROOKERY_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		crashOnRequest()
		main()
		return
	}
	os.Exit(m.Run())
}

type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdout *bufio.Reader
	stderr strings.Builder
}

// startCommand runs rookery in dir, which is also its folder for temporary files.
func startCommand(t *testing.T, dir, jvmFlags string, args ...string) *process {
	t.Helper()
	p := newCommand(t, dir, jvmFlags, args...)
	p.start()
	return p
}

func newCommand(t *testing.T, dir, jvmFlags string, args ...string) *process {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*zktest.Patience)
	p := &process{t: t, cmd: exec.CommandContext(ctx, self, args...)}
	p.cmd.Dir, p.cmd.Stderr = dir, &p.stderr
	p.cmd.Env = append(os.Environ(), asCommand+"=1", "TMPDIR="+dir, "GORACE=atexit_sleep_ms=0", "JVMFLAGS=", "SERVER_JVMFLAGS="+jvmFlags)
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	p.stdout = bufio.NewReader(stdout)
	t.Cleanup(func() {
		cancel()
		_ = p.cmd.Wait() // The test may have waited already.
	})
	return p
}

func (p *process) start() {
	p.t.Helper()
	if err := p.cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
}

// lastWord returns the last word of the next line of output.
func (p *process) lastWord() string {
	p.t.Helper()
	line, err := p.stdout.ReadString('\n')
	if err != nil {
		p.t.Fatalf("no output; %v\n%s", p.cmd.Wait(), &p.stderr)
	}
	words := strings.Fields(line)
	return words[len(words)-1]
}

func (p *process) wantExit(status int, message string) {
	p.t.Helper()
	err := p.cmd.Wait()
	if p.cmd.ProcessState.ExitCode() != status || !strings.Contains(p.stderr.String(), message) {
		p.t.Errorf("exit: %v; want status %d and %q in:\n%s", err, status, message, &p.stderr)
	}
}

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) stop(signal os.Signal, message string) {
	p.t.Helper()
	p.signal(signal)
	p.wantExit(0, message)
}

func dirWithConfig(t *testing.T, extra string) string {
	t.Helper()
	dir := t.TempDir()
	content := "dataDir=data\nclientPortAddress=127.0.0.1\nclientPort=0\nadmin.enableServer=false\n" + extra
	if err := os.WriteFile(filepath.Join(dir, "zoo.cfg"), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func wantAnswer(t *testing.T, addr, word, want string) {
	t.Helper()
	if got, err := zktest.FourLetter(addr, word); err != nil || !strings.Contains(got, want) {
		t.Errorf("%s = %q, %v; want %q", word, got, err, want)
	}
}

func TestServeStopsCleanlyAndKeepsItsData(t *testing.T) {
	dir := dirWithConfig(t, "tikTime=5")
	first := startCommand(t, dir, "-Dzookeeper.4lw.commands.whitelist=ruok", "serve", "zoo.cfg")
	addr := first.lastWord()
	wantAnswer(t, addr, "ruok", "imok")
	zktest.Connect(t, addr).Create("/kept", "value", jute.Persistent)
	startCommand(t, dir, "", "serve", "zoo.cfg").wantExit(1, "data")
	first.stop(syscall.SIGTERM, "unknown key tikTime")

	second := startCommand(t, dir, "", "serve", "zoo.cfg")
	if got := zktest.Connect(t, second.lastWord()).Get("/kept"); got != "value" {
		t.Errorf("after a restart, /kept = %q", got)
	}
	second.stop(os.Interrupt, "")
}

func TestServeWithoutAFile(t *testing.T) {
	dir := t.TempDir()
	p := startCommand(t, dir, "", "serve")
	line, err := p.stdout.ReadString('\n')
	if err != nil {
		// The port is fixed, and a developer's own server may hold it.
		p.wantExit(1, "127.0.0.1:2181")
		return
	}
	if !strings.Contains(line, "127.0.0.1:2181 from ./rookery-data") {
		t.Fatalf("output = %q", line)
	}
	wantAnswer(t, "127.0.0.1:2181", "ruok", "imok")
	wantAnswer(t, "127.0.0.1:2181", "isro", "rw")
	p.stop(os.Interrupt, "")
	if _, err := os.Stat(filepath.Join(dir, "rookery-data", "version-2")); err != nil {
		t.Error(err)
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	port := strconv.Itoa(taken.Addr().(*net.TCPAddr).Port)
	tests := []struct {
		name, args, config, jvmFlags, want string
		status                             int
	}{
		{name: "missing file", args: "serve other.cfg", status: 2, want: "other.cfg"},
		{name: "bad value", args: "serve zoo.cfg", config: "tickTime=soon", status: 2, want: `tickTime="soon" in zoo.cfg`},
		{name: "refused flag", args: "serve zoo.cfg", jvmFlags: "-Dzookeeper.ssl.ocsp=true", status: 2, want: "ssl.ocsp"},
		{name: "flags without a file", args: "serve", jvmFlags: "-Dzookeeper.enforceQuota=true", status: 2, want: "SERVER_JVMFLAGS"},
		{name: "busy port", args: "serve zoo.cfg", config: "clientPort=" + port, status: 1, want: port},
		{name: "unknown flag", args: "serve --fast", status: 1, want: "rookery serve --help"},
		{name: "no servers", args: "dev --servers 0", status: 2, want: "--servers is 0"},
		{name: "ports run out", args: "dev --base-port 65535", status: 2, want: "--base-port is 65535"},
		{name: "busy base port", args: "dev --base-port " + port, status: 1, want: port},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			startCommand(t, dirWithConfig(t, tt.config), tt.jvmFlags, strings.Fields(tt.args)...).wantExit(tt.status, tt.want)
		})
	}
}

func TestDevReplicatesAndCleansUp(t *testing.T) {
	dir := t.TempDir()
	p := startCommand(t, dir, "", "dev", "--base-port", "0", "--observers", "1")
	addrs := strings.Split(p.lastWord(), ",")
	if len(addrs) != 4 {
		t.Fatalf("connect string = %q; want three servers and an observer", addrs)
	}
	wantAnswer(t, addrs[3], "srvr", "Mode: observer")
	zktest.Connect(t, addrs[3]).Create("/shared", "", jute.Persistent)
	for _, addr := range addrs {
		client := zktest.Connect(t, addr)
		zktest.WaitFor(t, "the node on "+addr, func() bool { return client.Has("/shared") })
	}
	p.stop(os.Interrupt, "")
	if left, err := os.ReadDir(dir); err != nil || len(left) != 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestDevKeepsANamedFolderForTheSameServers(t *testing.T) {
	dir := t.TempDir()
	dev := func(servers string) *process {
		return startCommand(t, dir, "", "dev", "--base-port", "0", "--data-dir", "kept", "--servers", servers)
	}
	first := dev("1")
	zktest.Connect(t, first.lastWord()).Create("/kept", "value", jute.Persistent)
	first.stop(syscall.SIGTERM, "")

	dev("3").wantExit(2, "use --servers 1")

	second := dev("1")
	if got := zktest.Connect(t, second.lastWord()).Get("/kept"); got != "value" {
		t.Errorf("after a restart, /kept = %q", got)
	}
	second.stop(syscall.SIGTERM, "")
}
