package sim

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"rookery/internal/config"
	"rookery/internal/model/membership"
	"rookery/internal/testing/zktest"
	"rookery/pipeline/shared"
	"rookery/reactor"
)

// These are the same in every seed. The election's own waits are fixed, so a shorter tick would save little.
const (
	tick      = 200 * time.Millisecond
	initLimit = 5
	syncLimit = 3
	// lease is long for such a syncLimit, since heartbeats take steps.
	lease = 2 * tick
)

// withholdNothing is a limit that makes a frontend work out from the tree whatever its held connections miss.
const withholdNothing = 1

// scenario is what a seed chooses before anything runs.
type scenario struct {
	// members is nil for a standalone server.
	members                                  *membership.Config
	observerMasters, reconfig                bool
	localSessions, upgradeSessions, readOnly bool
	longestDiff, nearlyCaughtUp              int64
	// epochLength, if not zero, is how many txns use an epoch up.
	epochLength uint32

	reactors     int
	limits       shared.Limits
	sizes        reactor.Sizes
	clientLimits config.Limits

	snapCount              int
	purgeInterval          time.Duration
	preAlloc, diskCapacity int64

	// latency is the most that the network usually takes, and syncTime the most that the disk does.
	latency, syncTime time.Duration
	// fragmentation is the chance that a delivery is cut, and preemption that a goroutine is at a Yield.
	fragmentation, preemption float64
	// The windows bound the unread bytes on their way to a client, to a server from a client, and between servers.
	clientWindow, serverWindow, linkWindow int

	clients, largestValue int
	persistentWatches     bool
	// A fault comes within faultPause of the one before, until stormLength has passed.
	stormLength, faultPause time.Duration
	// serverFaults is false in some seeds, since a restart or an election also frees a stage that is stuck.
	serverFaults bool
}

func randomScenario(d dice) scenario {
	s := scenario{
		reactors:  1 + d.IntN(3),
		snapCount: oneOf(d, 10, 30, 100, 10000), purgeInterval: oneOf(d, 0, tick, 5*tick),
		preAlloc: oneOf[int64](d, 4<<10, 4<<10, 16<<10), diskCapacity: unlimited,
		latency: oneOf(d, 50*time.Microsecond, 500*time.Microsecond), syncTime: oneOf(d, 100*time.Microsecond, time.Millisecond, 3*time.Millisecond),
		fragmentation: oneOf(d, 0, 0.05, 0.3), preemption: oneOf(d, 0.02, 0.1, 0.3),
		clientWindow: oneOf(d, 512, 4<<10, 64<<10), serverWindow: oneOf(d, 512, 4<<10, 64<<10), linkWindow: oneOf(d, 2<<10, 256<<10),
		clients: 3 + d.IntN(4), largestValue: oneOf(d, 20, 20, 300, 3000), persistentWatches: d.chance(0.6),
		serverFaults: d.chance(0.8),
		stormLength:  oneOf[time.Duration](d, 8, 12, 20) * tick, faultPause: oneOf[time.Duration](d, 1, 2, 4) * tick,
	}
	if d.chance(0.75) {
		s.chooseEnsemble(d)
	}
	if d.chance(0.12) {
		s.epochLength = 20 + d.Uint32N(150)
	}
	s.chooseLimits(d)
	// Some limits are reached only if several choices fall together.
	switch {
	case d.chance(0.1):
		s.favourFullDisks(d)
	case !s.serverFaults && d.chance(0.4):
		s.favourSlowReaders()
	case s.isStandalone() && d.chance(0.4):
		s.favourSlowSenders()
	}
	return s
}

func (s *scenario) chooseEnsemble(d dice) {
	voters, observers := oneOf(d, 3, 3, 3, 3, 5), oneOf(d, 0, 0, 0, 1, 2)
	var lines []string
	for id := 1; id <= min(voters+observers, 6); id++ {
		lines = append(lines, memberLine(membership.ServerID(id), id > voters))
	}
	members, err := membership.ParseList(strings.Join(lines, ","))
	if err != nil {
		panic(err)
	}
	s.members = members
	s.observerMasters, s.reconfig = d.chance(0.5), d.chance(0.25)
	s.localSessions = d.chance(0.25)
	s.upgradeSessions, s.readOnly = s.localSessions && d.chance(0.7), s.localSessions && d.chance(0.5)
	s.longestDiff, s.nearlyCaughtUp = oneOf[int64](d, 2, 20, 1000), oneOf[int64](d, 1, 8, 1000)
	if s.readOnly {
		s.stormLength = 25 * tick // A server waits two seconds before it turns read-only.
	}
}

func memberLine(id membership.ServerID, isObserver bool) string {
	role := "participant"
	if isObserver {
		role = "observer"
	}
	return fmt.Sprintf("server.%d=host%d:2888:3888:%s;2181", id, id, role)
}

// chooseLimits shrinks each limit in half of the seeds, so that each is reached with the others both tight and loose.
func (s *scenario) chooseLimits(d dice) {
	shrink := func(limit *int, choices ...int) {
		if d.chance(0.5) {
			*limit = oneOf(d, choices...)
		}
	}
	s.limits, s.clientLimits = shared.DefaultLimits(), baseConfig().Limits
	l := &s.limits
	shrink(&l.BytesInFlight, 1<<10, 8<<10)
	shrink(&l.ConnBytesInFlight, 256, 4<<10)
	shrink(&l.Handshakes, 1, 2)
	shrink(&l.PassedOnReply, 128, 1<<10)
	shrink(&l.Unapplied, 300, 4<<10)
	shrink(&l.Undelivered, 1, 4<<10)
	shrink(&l.Withheld, withholdNothing, withholdNothing, 1200)
	shrink(&l.BatchBytes, 1, 512)
	shrink(&l.BatchJobs, 1, 3)
	shrink(&l.ApplySteps, 1, 4)
	shrink(&l.ApplyBytes, 1, 512)
	shrink(&l.ApplyInline, 1, 1000)

	l.Slice, l.WriteWindow = oneOf(d, l.Slice, time.Microsecond, 20*time.Microsecond), oneOf(d, l.WriteWindow, time.Microsecond)

	c := &s.clientLimits
	c.HandshakeTimeout = 5 * tick
	c.MaxRequestsInFlight = oneOf(d, 1, 4, 64)
	shrink(&c.MaxRequestsInFlightInAll, 2, 16)

	s.sizes = reactor.Sizes{Read: oneOf(d, 128, 1<<10, 4<<10), Chunk: oneOf(d, 256, 4<<10)}
	shrink(&s.sizes.Burst, 1, 512)
	shrink(&s.sizes.Flush, 1, 1, 1<<10)
	shrink(&s.sizes.Releases, 1)
	if d.chance(0.5) {
		s.sizes.SmallInput, s.sizes.Admitted, c.MaxUnfinishedBytesInAll = 128, 1, 1
	}
	if d.chance(0.6) {
		// As on a real server, a client that reads is paused long before it would be closed.
		s.sizes.HighWater, s.sizes.SmallOutput, s.sizes.LeastProgress = oneOf(d, 512, 5*s.maxBuffer()), oneOf(d, 100, 256), 256
		c.MaxUnsentBytes = 32<<10 + 64*s.largestValue
		c.MaxUnsentBytesInAll = oneOf(d, 1, 1, 64<<10)
	}
}

// favourFullDisks has the log outgrow a small disk several times, with no snapshot but those that space asks for.
func (s *scenario) favourFullDisks(d dice) {
	s.diskCapacity, s.largestValue, s.snapCount = oneOf[int64](d, 256<<10, 384<<10), 16<<10, 10000
	s.clientWindow, s.serverWindow, s.linkWindow = 64<<10, 64<<10, 256<<10
	s.sizes.Read, s.sizes.SmallInput, s.clientLimits.MaxUnsentBytes = 16<<10, 2<<10, 2<<20
	s.serverFaults = d.chance(0.5)
}

// favourSlowSenders gives one reactor more clients with large requests than it lets finish at once.
func (s *scenario) favourSlowSenders() {
	s.reactors, s.clients, s.largestValue, s.clientLimits.MaxUnsentBytes = 1, 6, 3000, 512<<10
	s.sizes.SmallInput, s.sizes.Admitted, s.clientLimits.MaxUnfinishedBytesInAll = 128, 1, 1
}

// favourSlowReaders lets one client that stops reading take all the room for output. Its
// pings still arrive, so it keeps its session for as long as the server takes to close it.
func (s *scenario) favourSlowReaders() {
	s.stormLength, s.largestValue, s.clientWindow, s.serverWindow = max(s.stormLength, 20*tick), 1000, 512, 64<<10
	s.sizes.Read, s.sizes.HighWater, s.sizes.SmallOutput, s.sizes.LeastProgress = 4<<10, 5*s.maxBuffer(), 100, 256
	s.sizes.SmallInput, s.clientLimits.MaxUnfinishedBytesInAll = 2<<10, 1<<20
	s.clientLimits.MaxUnsentBytes, s.clientLimits.MaxUnsentBytesInAll = 128<<10, 1
}

// maxBuffer is small, since the limits on output and input cannot be below a few times it.
func (s *scenario) maxBuffer() int { return s.largestValue + 800 }

func (s *scenario) isStandalone() bool { return s.members == nil }

func (s *scenario) servers() int {
	if s.isStandalone() {
		return 1
	}
	return len(s.members.Members)
}

// baseConfig has the defaults. Only a copy may be changed.
var baseConfig = sync.OnceValue(func() *config.Config {
	c, err := config.Read("", map[string]string{
		"dataDir": "/data", "clientPort": "2181", "tickTime": fmt.Sprint(tick.Milliseconds()),
		"rookery.maxMemoryBytes": fmt.Sprint(1 << 30), "znode.container.checkIntervalMs": "700",
		"DigestAuthenticationProvider.superDigest": zktest.DigestID(superLogin),
		// Storage times its syncs by the real clock.
		"fsync.warningthresholdms": "3600000",
	}, nil)
	if err != nil {
		panic(err)
	}
	return c
})

func (s *scenario) configOf(server *server) *config.Config {
	c := *baseConfig()
	c.Reactors, c.Limits, c.EpochLength = s.reactors, s.clientLimits, int(s.epochLength)
	c.SnapCount, c.PurgeInterval, c.PreAllocBytes = s.snapCount, s.purgeInterval, s.preAlloc
	c.MaxBuffer, c.MaxClientCnxns = s.maxBuffer(), 0
	if s.isStandalone() {
		return &c
	}
	c.ServerID, c.Reconfig = server.id, s.reconfig
	c.Ensemble = &config.Ensemble{
		MinVoters: 2, InitLimit: initLimit, SyncLimit: syncLimit, LeaderServes: true,
		ReadOnly: s.readOnly, LocalSessions: s.localSessions, UpgradeSessions: s.upgradeSessions,
	}
	c.Ensemble.Members, c.Ensemble.Next = server.memberships()
	return &c
}
