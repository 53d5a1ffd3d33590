package fleet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"

	"rookery/internal/clientproto"
	"rookery/loadgen/internal/host"
)

// Generator is a way to reach something that takes a job.
type Generator struct {
	name string
	open func(context.Context) (io.ReadWriteCloser, error)
}

// Agents returns the agents at those addresses, whose port may be left out.
func Agents(addresses []string, token *Token) ([]Generator, error) {
	config, err := pinnedTLS(token.coordinator, token.agent)
	if err != nil {
		return nil, err
	}
	dialer := &tls.Dialer{NetDialer: &net.Dialer{Timeout: greetingTimeout}, Config: config}
	var generators []Generator
	for _, given := range addresses {
		address := strings.TrimSpace(given)
		if _, _, err := net.SplitHostPort(address); err != nil {
			address += ":" + DefaultPort
		}
		if !clientproto.ValidAddress(address) {
			return nil, fmt.Errorf("%q is not an agent's address; write host:port, with an IPv6 address in brackets", given)
		}
		generators = append(generators, Generator{name: "agent " + address, open: func(ctx context.Context) (io.ReadWriteCloser, error) {
			return dialer.DialContext(ctx, "tcp", address)
		}})
	}
	return generators, nil
}

// Processes returns count processes on this machine. The command must call Work on its standard input and output.
func Processes(command []string, count int) []Generator {
	generators := make([]Generator, count)
	for i := range generators {
		generators[i] = process(fmt.Sprint("process ", i+1), command, (*exec.Cmd).Start)
	}
	return generators
}

// IdleProcess returns a process that runs only while nothing else wants its core.
func IdleProcess(command []string) Generator {
	return process("process 1", command, func(cmd *exec.Cmd) error { return host.AtIdlePriority(cmd.Start) })
}

func process(name string, command []string, start func(*exec.Cmd) error) Generator {
	return Generator{name: name, open: func(context.Context) (io.ReadWriteCloser, error) {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Stderr = os.Stderr
		orders, inErr := cmd.StdinPipe()
		reports, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr); err != nil {
			return nil, err
		}
		return pipes{ReadCloser: reports, WriteCloser: orders, cmd: cmd}, start(cmd)
	}}
}

// pipes lead to a child process.
type pipes struct {
	io.ReadCloser
	io.WriteCloser
	cmd *exec.Cmd
}

// Close waits for the child, which cleans up and exits when its input ends.
func (p pipes) Close() error {
	p.WriteCloser.Close()
	p.ReadCloser.Close()
	return p.cmd.Wait()
}
