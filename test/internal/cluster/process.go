//go:build linux

package cluster

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
)

// Process is a child process, with its output in a file.
type Process struct {
	t       testing.TB
	cmd     *exec.Cmd
	logFile string
	done    chan struct{}
}

// StartProcess starts cmd. It and its children are killed when the test ends.
func StartProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	log, err := os.CreateTemp(t.TempDir(), "output")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	p := startProcess(t, cmd, log)
	t.Cleanup(p.Kill)
	return p
}

func startProcess(t testing.TB, cmd *exec.Cmd, log *os.File) *Process {
	t.Helper()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; test/install-peers.sh installs the peers", err)
	}
	p := &Process{t: t, cmd: cmd, logFile: log.Name(), done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState holds the outcome.
		close(p.done)
	}()
	return p
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end and returns its exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(2 * zktest.Patience):
		p.t.Fatalf("%v did not end:\n%s", p.cmd, tail(p.Output()))
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill sends SIGKILL and waits until the process has gone.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	<-p.done
}

func (p *Process) signal(signal syscall.Signal) {
	if !p.Exited() {
		_ = syscall.Kill(-p.cmd.Process.Pid, signal) // It fails only if the group has just gone.
	}
}

// Output returns all that the process has written so far.
func (p *Process) Output() string {
	text, err := os.ReadFile(p.logFile)
	if err != nil {
		p.t.Error(err)
	}
	return string(text)
}
