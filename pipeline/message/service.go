package message

import (
	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
	"rookery/jute"
)

// Service is one stretch of serving clients in one role. Package role makes it, and it is then
// read-only. Connections and sessions outlive it. The other stages go by its fields, and never ask for the role.
type Service struct {
	// Mode is the role's name, for monitoring.
	Mode   figures.Mode
	Writes WritePath
	// Alone means that there is no other server: none can know a session that this one does not, and no election ends an epoch.
	Alone bool
	// RefusesClients is set on a leader under leaderServes=no.
	RefusesClients bool

	// EpochStart names no txn, but Java's leaders show it to clients until the epoch's first write.
	EpochStart jute.Zxid
	// First is the zxid of the first txn, if writes are Sequenced.
	First jute.Zxid

	Tracing replication.Tracing
	// Leader takes the proposals, unless the server is Alone. Uplink takes what is forwarded. Only the driver sends on them.
	Leader replication.Leader
	Uplink replication.Uplink
}

// Follows reports whether the history shows every resume from the start of ended through the start of s, and whether
// what was sent in ended has its txn by now or can never get one.
func (s *Service) Follows(ended *Service) bool {
	return ended.Tracing.Enabled && s.Tracing.Enabled && s.Tracing.After <= ended.EpochStart.Epoch()
}

// WritePath says where the writes of a server's own clients go.
type WritePath uint8

// The paths.
const (
	WritesRefused WritePath = iota
	WritesSequenced
	WritesForwarded
)

// Commands are rare, unlike jobs, batches and answers, so each is a type of its own behind one of these interfaces.
type (
	// ForFrontend is a command that every frontend, or a connection's own, takes.
	ForFrontend interface{ forFrontend() }
	// ForWrites is a command for the sequence or the forward stage.
	ForWrites interface{ forWrites() }
	// ForApply is a command for the apply stage.
	ForApply interface{ forApply() }
	// ForSnapshot is a command for the snapshot worker.
	ForSnapshot interface{ forSnapshot() }
	// ForDrain is a request for the drain stage.
	ForDrain interface{ forDrain() }
	// ForRole is a request or a report for the role's state machine.
	ForRole interface{ forRole() }
)

// A command embeds one of these to say who takes it.
type (
	toFrontend struct{}
	toWrites   struct{}
	toApply    struct{}
	toSnapshot struct{}
	toDrain    struct{}
	toRole     struct{}
)

func (toFrontend) forFrontend() {}
func (toWrites) forWrites()     {}
func (toApply) forApply()       {}
func (toSnapshot) forSnapshot() {}
func (toRole) forRole()         {}
func (toDrain) forDrain()       {}
