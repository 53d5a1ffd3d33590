package figures

import (
	"net/netip"
	"time"

	"rookery/internal/model/txn"
	"rookery/internal/security/auth"
	"rookery/jute"
)

// Mode is a server's role while it serves, and empty while it does not.
type Mode string

// The modes, as srvr shows them.
const (
	Standalone Mode = "standalone"
	Leader     Mode = "leader"
	Follower   Mode = "follower"
	Observer   Mode = "observer"
	ReadOnly   Mode = "read-only"
)

// Status is a server at about one moment.
type Status struct {
	Mode Mode
	Zxid jute.Zxid
	// Ready says that the server has a quorum and takes clients.
	Ready, Failed bool

	Nodes, Ephemerals, DataBytes, Watches              int64
	Connections, GlobalSessions, LocalSessions         int64
	Outstanding, WaitingHandshakes, Resent             int64
	Refused, FailedHandshakes, Expired                 int64
	DigestMismatches, AuditDropped                     int64
	Disconnects, LimitsReached, QueueBytes, QueuedTxns []Count

	// Own are the figures that parts of the server describe themselves.
	Own []Figure

	Traffic
	Stages
}

// Count is one of a family of figures. Its label is the server's own word, never a user's text.
type Count struct {
	Label string
	Value int64
}

// Traffic counts one reactor's messages, or the sum of them all. Times are in microseconds.
type Traffic struct {
	// Received, Sent and Latency run from the last srst.
	Received, Sent int64
	Latency        Tally

	ReceivedBytes, SentBytes, AuthFailures, Dropped int64
	// Reads are answered on the reactor, and Updates by way of the later stages.
	Reads, Updates Distribution
	// Batches counts the requests taken from a connection at once.
	Batches Distribution
}

// Merge adds other to t.
func (t *Traffic) Merge(other *Traffic) {
	t.Received += other.Received
	t.Sent += other.Sent
	t.ReceivedBytes += other.ReceivedBytes
	t.SentBytes += other.SentBytes
	t.AuthFailures += other.AuthFailures
	t.Dropped += other.Dropped
	t.Latency.merge(other.Latency)
	t.Reads.merge(&other.Reads)
	t.Updates.merge(&other.Updates)
	t.Batches.merge(&other.Batches)
}

// Stages describes the work behind the reactors. Times are in microseconds, and batches in txns.
type Stages struct {
	Fsyncs, Snapshots, Loads    Distribution
	ProposedBatches, LogBatches Distribution
	FailedSnapshots             int64
	// QuorumAcks run from a txn's proposal by this server to its commit, and Propagation from its date until it is applied here.
	QuorumAcks, Propagation Distribution
}

// Connection is one client connection. Session is zero before the handshake.
type Connection struct {
	Remote         netip.AddrPort
	Secure, Paused bool
	Outstanding    int64
	Session        jute.SessionID
	TimeoutMillis  int32
	Who            []auth.Identity

	Received, Sent               int64
	Established, LastResponse    time.Time
	LastOp                       jute.Op
	LastXid                      jute.Xid
	LastZxid                     jute.Zxid
	Last, Fastest, Mean, Slowest time.Duration
}

// Session is a session and its timeout.
type Session struct {
	ID            jute.SessionID
	TimeoutMillis int32
}

// SessionPath is a session's watch or ephemeral znode.
type SessionPath struct {
	Session jute.SessionID
	Path    string
}

// Digest is the tree's checksum after one txn.
type Digest struct {
	Zxid   jute.Zxid
	Digest txn.Digest
}

// Files describes the data directories. SnapshotPath is empty if there is no snapshot.
type Files struct {
	DataBytes, LogBytes int64
	SnapshotPath        string
	SnapshotZxid        jute.Zxid
}
