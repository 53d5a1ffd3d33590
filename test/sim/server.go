package sim

import (
	"fmt"
	"slices"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/testing/memfs"
	"rookery/jute"
)

// server is a machine with a disk, on which a server process is started again whenever it has ended.
type server struct {
	world   *world
	id      membership.ServerID
	machine *machine
	// image is the disk's content, and capacity its size, or unlimited.
	image    *memfs.FS
	capacity int64
	// members and next are the files of the dynamic configuration.
	members, next *membership.Config

	// instance is nil while no process runs. restart then starts one.
	instance *instance
	restart  timer
	// serviceEnds are the instants at which it left a leader's service or its own, and serviceStarts those at which it began one.
	serviceEnds, serviceStarts []instant
	// snapAt is when it was last sent a SNAP.
	snapAt instant
	// servedEpoch is the last epoch in which it served, and missedEpochAt when it last began to serve after it had missed one.
	servedEpoch   jute.Epoch
	missedEpochAt instant
}

const unlimited = -1

func newServer(w *world, id membership.ServerID) *server {
	s := &server{world: w, id: id, machine: newMachine(w), image: memfs.New(), capacity: w.scenario.diskCapacity, members: w.scenario.members}
	s.restart.fire = s.start
	w.set(&s.restart, w.upTo(tick/4))
	return s
}

func (s *server) String() string { return fmt.Sprintf("server %d", s.id) }

func (s *server) start() {
	s.world.logf("%v starts", s)
	s.machine.off = false
	s.image.SetCapacity(s.capacity)
	s.instance = startInstance(s)
}

func (s *server) setCapacity(bytes int64) {
	s.capacity = bytes
	s.image.SetCapacity(bytes)
}

// losePower keeps a seeded part of what was not synced. No goroutine may be running.
func (s *server) losePower() {
	s.world.logf("%v loses power", s)
	s.image = s.image.Crash(s.world.Uint64())
	s.machine.losePower()
	s.endProcess()
}

// kill ends the process and leaves the kernel, with what it has yet to write. No goroutine may be running.
func (s *server) kill() {
	s.world.logf("the process of %v ends", s)
	s.image = s.image.Clone()
	s.machine.closeSockets()
	s.endProcess()
}

func (s *server) endProcess() {
	w := s.world
	if s.instance != nil {
		s.instance.countFigures()
		s.instance.kill()
		s.instance, w.lastChangeOfRole = nil, w.now
	}
	w.set(&s.restart, w.duringStorm(20*time.Millisecond+w.spread(8*tick, 4)))
}

// acceptClient gives a connection to any reactor.
func (s *server) acceptClient(arrival *socket) bool {
	in := s.instance
	if in == nil || !in.isListening || !in.pipeline.Reactors().Admit(clientAddress) {
		return false
	}
	arrival.window = s.world.scenario.serverWindow
	p := oneOf(s.world.dice, in.pollers...)
	p.arrivals = append(p.arrivals, arrival)
	p.Wake()
	return true
}

func (s *server) stoppedServingBetween(from, to instant) bool {
	return slices.ContainsFunc(s.serviceEnds, func(end instant) bool { return from <= end && end <= to })
}

// wasOutOfServiceFor reports whether the server has had no role for that long at a stretch, since an instant.
func (s *server) wasOutOfServiceFor(d time.Duration, since instant) bool {
	return slices.ContainsFunc(s.serviceEnds, func(end instant) bool {
		return end >= since && end+d <= s.world.now && !slices.ContainsFunc(s.serviceStarts, func(start instant) bool { return end <= start && start < end+d })
	})
}

func (s *server) noteService(epoch jute.Epoch) {
	w := s.world
	for missed := s.servedEpoch + 1; missed < epoch; missed++ {
		if _, wasLed := w.leaders[missed]; wasLed {
			s.missedEpochAt = w.now
		}
	}
	w.lastChangeOfRole, s.serviceStarts, s.servedEpoch = w.now, append(s.serviceStarts, w.now), epoch
}

// memberships returns what a start finds in the files.
func (s *server) memberships() (members, next *membership.Config) {
	if s.next != nil && s.next.Version > s.members.Version {
		return s.members, s.next
	}
	return s.members, nil
}
