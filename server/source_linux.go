package server

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"rookery/internal/descriptors"
	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
	"rookery/pipeline"
	"rookery/reactor/epoll"
)

// source is the server as an admin.Source, where its methods are described. Those that
// it does not have itself are the pipeline's own, which wait for no stage.
type source struct {
	*pipeline.Pipeline
	ports *epoll.Server

	// gate is held shared by whatever waits for a reactor or a stage, since those do not answer once they have stopped.
	gate sync.RWMutex
	open bool
}

// close waits for the questions that are being answered.
func (s *source) close() {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.open = false
}

func (s *source) whileOpen(work func()) {
	s.gate.RLock()
	defer s.gate.RUnlock()
	if s.open {
		work()
	}
}

func (s *source) Ports() (plain, secure int) {
	s.whileOpen(func() { plain, secure = s.ports.Ports() })
	return plain, secure
}

func (s *source) Status() (status figures.Status) {
	s.whileOpen(func() {
		status = s.Pipeline.Status()
		usage := s.ports.Usage()
		status.Refused += usage.RefusedDescriptors
		status.FailedHandshakes, status.WaitingHandshakes = usage.FailedHandshakes, usage.WaitingHandshakes
		status.LimitsReached = append(status.LimitsReached, figures.Count{Label: "descriptors", Value: usage.RefusedDescriptors},
			figures.Count{Label: "proxy_header", Value: usage.FailedHeaders})
	})
	return status
}

func (s *source) Pauses() (counts []figures.Count) {
	s.whileOpen(func() { counts = s.Pipeline.Pauses() })
	return counts
}

func (s *source) Connections() (all []figures.Connection) {
	s.whileOpen(func() { all = s.Pipeline.Connections() })
	return all
}

func (s *source) DataWatches() (all []figures.SessionPath) {
	s.whileOpen(func() { all = s.Pipeline.DataWatches() })
	return all
}

func (s *source) EachConnection(visit func(*figures.Connection)) {
	s.whileOpen(func() { s.Pipeline.EachConnection(visit) })
}

func (s *source) EachWatch(visit func(figures.SessionPath)) {
	s.whileOpen(func() { s.Pipeline.EachWatch(visit) })
}

func (s *source) View() *tree.View {
	view, _ := s.Pipeline.Backup() // It fails only out of service.
	return view
}

func (s *source) ResetStats()           { s.whileOpen(s.Pipeline.ResetStats) }
func (s *source) ResetConnectionStats() { s.whileOpen(s.Pipeline.ResetConnectionStats) }

func (*source) Descriptors() (open, limit int64) {
	limit = int64(descriptors.Limit())
	dir, err := os.Open("/proc/self/fd")
	if errors.Is(err, unix.EMFILE) {
		return limit, limit
	} else if err != nil {
		return -1, limit
	}
	defer dir.Close()
	if info, err := dir.Stat(); err == nil && info.Size() > 0 { // From Linux 6.2, with no need to list them.
		return info.Size(), limit
	}
	names, err := dir.Readdirnames(0)
	if err != nil {
		return -1, limit
	}
	return int64(len(names)), limit
}
