//go:build linux

package cluster

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"rookery/internal/launch"
	"rookery/internal/testing/zktest"
)

// Process is a child process whose methods fail the test on an error.
type Process struct {
	*launch.Process
	t testing.TB
}

// StartProcess starts cmd. It and its children are killed when the test ends.
func StartProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := startProcess(t, cmd, filepath.Join(t.TempDir(), "output"))
	t.Cleanup(p.Kill)
	return p
}

func startProcess(t testing.TB, cmd *exec.Cmd, logFile string) *Process {
	t.Helper()
	process, err := launch.Start(cmd, logFile)
	if err != nil {
		t.Fatalf("%v; test/install-peers.sh installs the peers", err)
	}
	return &Process{Process: process, t: t}
}

// Wait waits for the process to end and returns its exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.Done():
	case <-time.After(2 * zktest.Patience):
		p.t.Fatalf("%v did not end:\n%s", p, tail(p.Output()))
	}
	return p.State().ExitCode()
}

// Output returns all that the process has written so far.
func (p *Process) Output() string {
	text, err := p.Log()
	if err != nil {
		p.t.Error(err)
	}
	return text
}
