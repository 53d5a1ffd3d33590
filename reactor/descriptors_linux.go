package reactor

import (
	"errors"
	"net/netip"
	"time"

	"rookery/internal/descriptors"
)

// The highest descriptors are kept for the rest of the process. The kernel always gives out the
// lowest that is free, so a connection's own number shows whether all below are taken. That
// needs no count of what storage, peers or a host program have open, and follows a changed limit.
const (
	// One in keptShare is kept, within these bounds, and never more than half.
	keptShare, leastKept, mostKept = 8, 64, 4096
	// maxProbes of the kept descriptors are lent to connections that may turn out to be health checks.
	maxProbes = 16
	// ProbeTime is how long a probe has to say what it wants.
	ProbeTime = time.Second
)

// ErrNoDescriptor is the reason for refusing a connection when only the kept descriptors are free.
var ErrNoDescriptor = errors.New("no descriptor is left for clients")

// IsProbe reports whether the connection has one of the kept descriptors. Unless it
// asks within ProbeTime for something brief, its receiver must close it with ErrNoDescriptor.
func (c *Conn) IsProbe() bool { return c.probe }

// keptDescriptors returns the process's limit, and how many of them are kept.
func (g *Group) keptDescriptors() (limit, kept int) {
	limit = descriptors.Limit()
	return limit, min(min(max(limit/keptShare, leastKept), mostKept)+g.options.ExtraDescriptors, limit/2)
}

// allowDescriptor makes a probe of an arrival whose descriptor is a kept one, or fails if there are enough probes.
func (g *Group) allowDescriptor(a *arrival, fd int) error {
	limit, kept := g.keptDescriptors()
	if a.probe || fd < limit-kept {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.probes >= min(maxProbes, kept/4) {
		return ErrNoDescriptor
	}
	g.probes++
	a.probe = true
	return nil
}

func (g *Group) lackedDescriptor(remote netip.AddrPort) {
	g.refusedDescriptors.Add(1)
	g.descriptorWarnings.Do(func() {
		limit, kept := g.keptDescriptors()
		g.options.Logger.Warn("refused a connection, since the descriptors left are kept for storage, peers and monitoring; raise ulimit -n",
			"from", remote.String(), "connections", g.Conns(), "ulimit", limit, "kept", kept)
	})
}
