package tree

import (
	"iter"

	"rookery/jute"
)

// Totals are kept up to date with every change.
type Totals struct {
	// Bytes is the length of all paths and values.
	Bytes, Ephemerals int64
}

// Totals returns the present totals.
func (t *Tree) Totals() Totals { return t.totals }

// NumSessions returns the number of open sessions.
func (t *Tree) NumSessions() int { return t.sessions.len() }

// AllEphemerals yields each ephemeral node's owner and path. The tree may
// change between yields, and a node that comes or goes meanwhile may be left out.
func (t *Tree) AllEphemerals() iter.Seq2[jute.SessionID, []byte] {
	return func(yield func(jute.SessionID, []byte) bool) {
		for session := range t.ephemerals.all() {
			for path := range t.Ephemerals(session) {
				if !yield(session, path) {
					return
				}
			}
		}
	}
}

// Rebase sets the zxid of a tree that was loaded without one, such as from a backup. It uses the newest zxid in any
// node's Stat if that is later.
func (t *Tree) Rebase(zxid jute.Zxid) {
	for id := range t.subtree(rootID) {
		meta := t.meta(id)
		zxid = max(zxid, meta.Mzxid, meta.Pzxid)
	}
	t.zxid = zxid
}
