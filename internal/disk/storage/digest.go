package storage

import (
	"rookery/internal/model/txn"
	"rookery/jute"
)

// SnapshotInfo describes a snapshot that passes its checksums.
type SnapshotInfo struct {
	// End is the last txn that it may hold part of. If the trailer names no zxid, it is only the name's.
	End jute.Zxid
	// Digest is that of the tree at End, if HasDigest.
	Digest    txn.Digest
	HasDigest bool
}

// Replay applies a txn to a state that was loaded from this snapshot and is now at the zxid at. It has state check only
// the digests past End, since a fuzzy snapshot makes the earlier ones differ.
func (i SnapshotInfo) Replay(state State, at jute.Zxid, payload []byte) error {
	if at == i.End && !supersedesDigest(i.End, payload) {
		i.Finish(state, at)
	}
	return state.Replay(payload, txn.ZxidOf(payload) > i.End)
}

// Finish must follow the last Replay. If the state is exactly at End, it has state check the snapshot's own digest.
func (i SnapshotInfo) Finish(state State, at jute.Zxid) {
	if i.HasDigest && at == i.End {
		state.CheckDigest(i.End, i.Digest)
	}
}

// supersedesDigest reports whether a txn directly follows end and has a digest of its own.
// That one is the better check: Java can finish a snapshot with half of this txn applied.
func supersedesDigest(end jute.Zxid, payload []byte) bool {
	var next txn.Txn
	return next.Decode(payload) == nil && next.Zxid == end+1 && next.HasDigest
}
