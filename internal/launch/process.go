// Package launch starts servers on loopback: it finds their ports, writes their
// ids and membership lines, and runs them as child processes. The benchmarks and
// the tests that cross processes use all of it. "rookery dev" runs its servers
// inside its own process, so it uses only the ids and the membership lines.
package launch

import (
	"os"
	"os/exec"
	"syscall"
)

// Process is a child process whose output goes to a file.
type Process struct {
	cmd     *exec.Cmd
	logFile string
	done    chan struct{}
}

// Start starts cmd, with its output in logFile, which it empties first. The child
// leads a process group of its own, so it does not hear Ctrl-C, and it is killed
// if this process dies. Start needs Linux.
func Start(cmd *exec.Cmd, logFile string) (*Process, error) {
	log, err := os.Create(logFile)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := startInOwnGroup(cmd); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, logFile: logFile, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // State holds the outcome.
		close(p.done)
	}()
	return p, nil
}

// String returns the command line.
func (p *Process) String() string { return p.cmd.String() }

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// State says how the process ended. Call it only after that.
func (p *Process) State() *os.ProcessState { return p.cmd.ProcessState }

// Signal signals the process and its children, unless it has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if !p.Exited() {
		signalGroup(p.PID(), signal)
	}
}

// Kill sends SIGKILL and waits until the process has gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// LogFile returns the path that Start was given.
func (p *Process) LogFile() string { return p.logFile }

// Log returns all that the process has written so far.
func (p *Process) Log() (string, error) {
	text, err := os.ReadFile(p.logFile)
	return string(text), err
}
