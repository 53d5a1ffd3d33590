package message

import (
	"time"

	"rookery/internal/model/tree"
	"rookery/jute"
)

// The changes of history, which the snapshot worker makes on disk.
type (
	// Truncate drops the txns above Zxid, as a leader's TRUNC asks.
	Truncate struct {
		toSnapshot
		Zxid jute.Zxid
	}
	// Install replaces the history with the tree of a leader's SNAP.
	Install struct {
		toSnapshot
		Tree *tree.Tree
	}
	// Restore replaces a standalone server's history with a backup, and ends every session.
	Restore struct {
		toSnapshot
		Tree *tree.Tree
		Date time.Time
	}
)

// The snapshot worker's other work.
type (
	// SnapshotDue says that enough has been applied since the last snapshot.
	SnapshotDue struct{ toSnapshot }
	// SaveSnapshot is an operator's request. The worker sets Zxid before it answers.
	SaveSnapshot struct {
		toSnapshot
		Zxid *jute.Zxid
		Call *Call
	}
	// CheckSpace says that the log has grown by enough to look at the free space again.
	CheckSpace struct{ toSnapshot }
	// MakeRoom says that the log waits with Pending bytes, because the disk is nearly full.
	MakeRoom struct {
		toSnapshot
		Pending int64
	}
)

// What changes the tree outside any txn.
type (
	// SetConfig writes the membership to /zookeeper/config, now and in each tree that replaces this one.
	SetConfig struct {
		toApply
		Text    []byte
		Version jute.Zxid
		Date    time.Time
	}
)

// LogVolume is an amount of log.
type LogVolume struct{ Txns, Bytes int64 }

// Since returns what has been added to earlier.
func (v LogVolume) Since(earlier LogVolume) LogVolume {
	return LogVolume{v.Txns - earlier.Txns, v.Bytes - earlier.Bytes}
}

// SnapSync follows a leader's snapshot until the server serves. A Java leader's may hold parts of
// later txns. Nothing says where those end, but the leader commits them all before the sync ends.
type SnapSync struct {
	// UnderWay is false if the tree has not come from a leader's snapshot since the server last served.
	UnderWay bool
	// MaybeAhead lasts until a txn's digest agrees, which shows that the txns have caught up with the snapshot.
	MaybeAhead bool
	// Fuzzy means that a wrong digest has been excused, or may have been before a restart.
	Fuzzy bool
}
