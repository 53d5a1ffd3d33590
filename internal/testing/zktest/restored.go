package zktest

import (
	"maps"
	"path"

	"rookery/jute"
)

// Restored returns what a restore makes of t. It takes from got only the zxid at
// which the ephemerals went, and only if that is in a later epoch.
func (t Tree) Restored(got Tree) Tree {
	restored := maps.Clone(t)
	for name, node := range t {
		if node.Stat.EphemeralOwner == 0 {
			continue
		}
		delete(restored, name)
		above := path.Dir(name)
		parent := restored[above]
		parent.Stat.NumChildren--
		parent.Stat.Cversion++
		parent.Stat.Pzxid = max(got[above].Stat.Pzxid, jute.NewZxid(t[above].Stat.Pzxid.Epoch()+1, 0))
		restored[above] = parent
	}
	return restored
}
