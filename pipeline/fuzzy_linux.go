package pipeline

import (
	"fmt"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// leaderSync follows a leader's snapshot until the server serves. A Java leader's may hold parts of later
// txns. Nothing says where they end, but the leader commits them all before the sync does.
// It belongs to the apply stage.
type leaderSync struct {
	// maybeAhead lasts until a digest agrees, which shows that the txns have caught up with the snapshot.
	maybeAhead bool
	// fuzzy means that a digest has been excused, or may have been before a restart.
	fuzzy bool
}

// excuses reports whether a txn's digest may differ from the tree's only because the leader's snapshot is ahead of it.
func (s *snapshotter) excuses(digest txn.Digest) bool {
	if s.maybeAhead {
		s.maybeAhead = digest != s.p.tree.Digest()
		s.fuzzy = s.fuzzy || s.maybeAhead
	}
	return s.maybeAhead
}

// endSync records how far a fuzzy snapshot reached, and follows it with an exact one for Java, which knows no such record.
func (s *snapshotter) endSync() {
	p := s.p
	if !p.store.Syncing() {
		return
	}
	var exactAt jute.Zxid
	if s.fuzzy {
		p.logger.Info("the leader's snapshot held parts of later txns; writing an exact one")
		s.abandon()
		p.lock.Lock()
		exactAt = p.tree.Zxid()
		s.start(p.tree.View(), atFullSpeed)
		p.lock.Unlock()
	}
	if err := p.store.EndSync(exactAt); err != nil {
		p.fail(fmt.Errorf("recording the end of a sync: %w", err))
	}
	s.leaderSync = leaderSync{}
}
