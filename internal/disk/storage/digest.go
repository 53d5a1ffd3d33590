package storage

import (
	"bytes"
	"fmt"
	"unicode"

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

// Replay applies a txn to a state that began as the snapshot and has come to at.
// It has state check those digests that a fuzzy snapshot cannot upset.
func (i SnapshotInfo) Replay(state State, at jute.Zxid, payload []byte) error {
	if at == i.End && !supersedesDigest(i.End, payload) {
		i.Finish(state, at)
	}
	return state.Replay(payload, txn.ZxidOf(payload) > i.End)
}

// Finish follows the last Replay. It has state check the snapshot's digest if that is due.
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

// LostTxnsError is a digest's proof that the history lacks txns.
type LostTxnsError struct{ After, Before jute.Zxid }

func (e *LostTxnsError) Error() string {
	return fmt.Sprintf("the tree digest shows that txns are missing between %v and %v", e.After, e.Before)
}

// LossDetector finds lost txns that leave no gap in the zxids: those at the end of
// an epoch, and one whose zxid the next txn has borrowed. A digest that was right
// before such a place and is wrong at once after it proves the loss.
type LossDetector struct {
	agreed bool
	// doubt is such a place since the last digest, if its Before is not zero.
	doubt LostTxnsError
}

// Start takes the outcome of the check of a snapshot's digest.
func (d *LossDetector) Start(agrees bool) { *d = LossDetector{agreed: agrees} }

// Step takes each txn, before it is applied to a tree that is at last.
func (d *LossDetector) Step(last jute.Zxid, x *txn.Txn, payload []byte) {
	if d.doubt.Before == 0 && (x.Zxid != last+1 || txn.MayBorrowZxid(payload)) {
		d.doubt = LostTxnsError{After: last, Before: x.Zxid}
	}
	for i := range x.Ops {
		// How Java sums such a path depends on its locale, so the next digest proves nothing.
		if d.doubt.Before != 0 && bytes.ContainsFunc(x.Ops[i].Path, func(r rune) bool { return r > unicode.MaxASCII }) {
			d.agreed = false
		}
	}
}

// Compared takes the outcome of the check of a txn's digest.
func (d *LossDetector) Compared(agrees bool) error {
	doubt, agreed := d.doubt, d.agreed
	d.Start(agrees)
	if agreed && !agrees && doubt.Before != 0 {
		return &LostTxnsError{After: doubt.After, Before: doubt.Before}
	}
	return nil
}
