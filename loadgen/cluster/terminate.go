package cluster

import (
	"context"
	"fmt"
	"syscall"
	"time"
)

// terminateTimeout is what systemd gives a service to stop.
const terminateTimeout = 90 * time.Second

// Terminate sends SIGTERM to server i, which is running, and waits until it has exited.
// That can take as long as the server drains its clients, so Close does not use it.
func (c *Cluster) Terminate(ctx context.Context, i int) error {
	m := c.members[i]
	m.process.Signal(syscall.SIGTERM)
	select {
	case <-m.process.Done():
		m.process = nil
		return nil
	case <-time.After(terminateTimeout):
		return fmt.Errorf("server %d had not exited %v after SIGTERM", i+1, terminateTimeout)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Signal signals server i, which is running.
func (c *Cluster) Signal(i int, signal syscall.Signal) { c.members[i].process.Signal(signal) }
