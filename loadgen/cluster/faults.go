package cluster

import (
	"context"
	"errors"
	"sync"

	"rookery/loadgen/faults"
	"rookery/loadgen/internal/host"
)

// Injector harms a Cluster's servers and reads their usage, from any goroutine. Use nothing else of the Cluster meanwhile.
type Injector struct {
	cluster *Cluster
	// Each guards one member's process.
	busy []sync.Mutex
}

// Injector returns the faults.Injector of c. To cut a member off, it needs Config.Relayed.
func (c *Cluster) Injector() *Injector {
	return &Injector{cluster: c, busy: make([]sync.Mutex, len(c.members))}
}

// Do implements faults.Injector.
func (in *Injector) Do(ctx context.Context, action faults.Action, server int) error {
	in.busy[server].Lock()
	defer in.busy[server].Unlock()
	c := in.cluster
	if c.members[server].process == nil && action != faults.Start {
		return errors.New("the server is down")
	}
	switch action {
	case faults.Kill:
		c.Kill(server)
	case faults.Stop:
		return c.Terminate(ctx, server)
	case faults.Start:
		c.Kill(server) // It is still there if it did not stop when it was asked to.
		return c.Launch(server)
	case faults.Freeze, faults.Thaw:
		return host.Freeze(c.PID(server), action == faults.Freeze)
	case faults.CutOff, faults.Reconnect:
		if c.relays == nil {
			return errors.New("the servers were started without relays")
		}
		c.relays.setCut(server, action == faults.CutOff)
	}
	return nil
}

// Usage returns what one server's process has used.
func (in *Injector) Usage(server int) (Usage, error) {
	if !in.busy[server].TryLock() {
		return Usage{}, errors.New("the server is stopping or starting")
	}
	defer in.busy[server].Unlock()
	if in.cluster.members[server].process == nil {
		return Usage{}, errors.New("the server is down")
	}
	return host.UsageOf(in.cluster.PID(server))
}
