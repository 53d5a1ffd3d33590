package epoll

import (
	"errors"
	"net/netip"

	"rookery/internal/descriptors"
	"rookery/reactor"
)

// The highest descriptors are kept for the rest of the process. The kernel always gives out the
// lowest that is free, so a connection's own number shows whether all below are taken. That
// needs no count of what storage, peers or a host program have open, and follows a changed limit.
const (
	// One in keptShare is kept, within these bounds, and never more than half.
	keptShare, leastKept, mostKept = 8, 64, 4096
	// maxProbes of the kept descriptors are lent to connections that may turn out to be health checks.
	maxProbes = 16
)

// keptDescriptors returns the process's limit, and how many of them are kept.
func (s *Server) keptDescriptors() (limit, kept int) {
	limit = descriptors.Limit()
	return limit, min(min(max(limit/keptShare, leastKept), mostKept)+s.options.ExtraDescriptors, limit/2)
}

// allowDescriptor makes a probe of an arrival whose descriptor is a kept one, or fails if there are enough probes.
func (s *Server) allowDescriptor(a *reactor.Arrival, fd int) error {
	limit, kept := s.keptDescriptors()
	if a.Probe || fd < limit-kept {
		return nil
	}
	s.probesLock.Lock()
	defer s.probesLock.Unlock()
	if s.probes >= min(maxProbes, kept/4) {
		return reactor.ErrNoDescriptor
	}
	s.probes++
	a.Probe = true
	return nil
}

// returnDescriptor undoes allowDescriptor for a connection that has ended, and counts it if it ended for want of a descriptor.
func (s *Server) returnDescriptor(remote netip.AddrPort, probe bool, reason error) {
	if errors.Is(reason, reactor.ErrNoDescriptor) {
		s.lackedDescriptor(remote)
	}
	if probe {
		s.probesLock.Lock()
		defer s.probesLock.Unlock()
		s.probes--
	}
}

func (s *Server) lackedDescriptor(remote netip.AddrPort) {
	s.refusedDescriptors.Add(1)
	s.descriptorWarnings.Do(func() {
		limit, kept := s.keptDescriptors()
		s.options.Logger.Warn("refused a connection, since the descriptors left are kept for storage, peers and monitoring; raise ulimit -n",
			"from", remote.String(), "connections", s.group.Conns(), "ulimit", limit, "kept", kept)
	})
}
