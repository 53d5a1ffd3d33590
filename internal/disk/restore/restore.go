// Package restore makes an earlier state fit to be served again.
//
// Clients have already seen what came after that state. So none of its sessions may live on, or two clients could hold
// the same lock. And no zxid may be used a second time, because applications use zxids as fencing tokens.
package restore

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// A restored tree's epoch is at least the number of seconds since clockStart. That number rises faster than elections
// raise epochs, so it is above every epoch of the lost ensemble, even if no disk is left to tell. It fits in an epoch
// until 2090.
var clockStart = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

const (
	// lastEpoch leaves room for a hundred million elections.
	lastEpoch = math.MaxInt32 - 100_000_000

	// A restored zxid's counter is firstCounter plus a tag. It must not be 0, which stands for whatever history an
	// epoch began with, and it lies far from the counters of a young epoch's txns.
	firstCounter = 1 << 31
	tags         = 1 << 30
)

// Renew ends every session of t and moves it to an epoch above known and its own.
// Trees that may meet in one ensemble need different tags, so that no two share a zxid.
// After an error t is unchanged.
func Renew(t *tree.Tree, known jute.Epoch, tag uint64, now time.Time) error {
	t.Rebase(t.Zxid())
	epoch := max(int64(max(known, t.Zxid().Epoch()))+1, now.Unix()-clockStart.Unix())
	if epoch > lastEpoch {
		return fmt.Errorf("the restored tree would need epoch %d, and the limit is %d; check this machine's clock", epoch, lastEpoch)
	}
	zxid := jute.NewZxid(jute.Epoch(epoch), firstCounter+uint32(tag%tags))
	var effects tree.Effects
	closing := sessionsToClose(t)
	for _, session := range slices.Sorted(maps.Keys(closing)) {
		t.Apply(&txn.Txn{Header: txn.Header{Session: session, Zxid: zxid, Type: jute.OpCloseSession}, Ops: closing[session]}, &effects)
	}
	// The membership in the tree is that of the servers which made the backup, and clients that read it would move to
	// them. So it is cleared. A member writes its own at each start.
	if len(t.Data(t.Find([]byte(tree.ConfigPath)))) > 0 {
		t.SetConfig([]byte{}, 0, now.UnixMilli())
	}
	t.Rebase(zxid)
	return nil
}

// sessionsToClose returns every session to end, each with the deletes that the tree would not find by itself.
func sessionsToClose(t *tree.Tree) map[jute.SessionID][]txn.Op {
	sessions := map[jute.SessionID][]txn.Op{}
	for session := range t.Sessions() {
		sessions[session] = nil
	}
	// Java writes the sessions before the znodes, so its snapshot can hold the ephemerals of a session that it does not
	// list. Those are ended too, unless the owner's top byte is 0xff. That is either a TTL or a session of server 255,
	// and only the list of sessions can tell which.
	for owner := range t.AllEphemerals() {
		if uint64(owner)>>56 != 0xff {
			sessions[owner] = nil
		}
	}
	for path, meta := range t.Reapable() {
		if owner := jute.SessionID(meta.Owner); t.HasSession(owner) {
			sessions[owner] = append(sessions[owner], txn.Op{Type: jute.OpDelete, Path: bytes.Clone(path)})
		}
	}
	return sessions
}
