package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"time"
)

// Command is an Injector that runs the user's own shell command for every action. The command comes from
// the command line and never from a workload file, so that a file from somebody else cannot run anything.
type Command struct {
	Line    string
	Servers []string
	// Output receives what the command prints. It must be safe for concurrent use, as a file is.
	Output io.Writer
}

// Do implements Injector. It tells the command what to do through its environment, so nothing is parsed as part of the line.
func (c Command) Do(ctx context.Context, action Action, server int) error {
	cmd := exec.CommandContext(ctx, "sh", "-c", c.Line)
	if runtime.GOOS == "windows" {
		cmd = exec.CommandContext(ctx, "cmd", "/C", c.Line)
	}
	host, port, _ := net.SplitHostPort(c.Servers[server]) // The dialer has checked the address.
	cmd.Env = append(os.Environ(), "FAULT_ACTION="+string(action), "FAULT_HOST="+host, "FAULT_PORT="+port, "FAULT_MEMBER="+strconv.Itoa(server+1))
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.Output, c.Output, time.Second
	// A server that the command has started in the background may keep its output open.
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("the fault command: %w", err)
	}
	return nil
}
