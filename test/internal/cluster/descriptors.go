//go:build linux

package cluster

import "golang.org/x/sys/unix"

// LimitDescriptors does to the running server what ulimit -n does.
func (s *Server) LimitDescriptors(limit uint64) {
	s.t.Helper()
	s.must(unix.Prlimit(s.process.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil))
}
