package rebuild

import (
	"bytes"
	"fmt"
	"unicode"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// LostTxnsError says that the tree digest has proved txns to be missing between two zxids.
type LostTxnsError struct{ After, Before jute.Zxid }

func (e *LostTxnsError) Error() string {
	return fmt.Sprintf("the tree digest shows that txns are missing between %v and %v", e.After, e.Before)
}

// lossDetector finds lost txns that leave no gap in the zxids. That can happen in two places:
// at the end of an epoch, and before a txn that Java may have logged under the zxid of the one
// before it. A digest that was right before such a place and is wrong directly after it proves the loss.
type lossDetector struct {
	// lastAgreed is whether the last digest checked was the tree's.
	lastAgreed bool
	// suspect is the first such place since that digest. Its Before is zero if there is none.
	suspect LostTxnsError
}

// startOver forgets the txns so far. It takes the outcome of the check of a digest.
func (d *lossDetector) startOver(agrees bool) { *d = lossDetector{lastAgreed: agrees} }

// mayFollowALoss reports whether the place between last and x is one of those two.
func mayFollowALoss(last jute.Zxid, x *txn.Txn, payload []byte) bool {
	return x.Zxid != last+1 || x.Type == jute.OpError && txn.MayBorrowZxid(payload)
}

// awaitsProof reports whether the next digest could prove a loss.
func (d *lossDetector) awaitsProof() bool { return d.lastAgreed && d.suspect.Before != 0 }

// noteTxn takes each txn before it is applied to a tree whose zxid is last.
func (d *lossDetector) noteTxn(last jute.Zxid, x *txn.Txn, payload []byte) {
	if d.suspect.Before == 0 && mayFollowALoss(last, x, payload) {
		d.suspect = LostTxnsError{After: last, Before: x.Zxid}
	}
	for i := range x.Ops {
		// Java's digest of a path that is not ASCII depends on its locale, so the next digest proves nothing.
		if d.suspect.Before != 0 && bytes.ContainsFunc(x.Ops[i].Path, func(r rune) bool { return r > unicode.MaxASCII }) {
			d.lastAgreed = false
		}
	}
}

// noteDigest takes the outcome of the check of a txn's digest, and returns an error if that proves a loss.
func (d *lossDetector) noteDigest(agrees bool) error {
	before := *d
	d.startOver(agrees)
	if before.awaitsProof() && !agrees {
		return &LostTxnsError{After: before.suspect.After, Before: before.suspect.Before}
	}
	return nil
}
