package tree

import (
	"math"

	"rookery/jute"
)

// A parent's count of creations (its stored cversion) is the suffix of its next sequential child. It runs from zero to
// the largest int32, wraps to the smallest, and stops for good at lastCount. So it never has the same value twice.
//
// Java's count stops at the largest int32. Java then goes on writing txns with negative counts, but ignores those
// counts when it applies them, so they must be ignored here as well. The one txn that really wraps the count carries
// countNext instead.
const (
	// countNext, as a txn's count, means one more than the parent's. Logs from before the count was recorded have it too.
	countNext = -1
	// countUnmoved, as a txn's count, is ignored by every server.
	countUnmoved = math.MinInt32
	// lastCount is not given out as a number, since no txn could record the count after it.
	lastCount = countNext - 1
)

// NearCountLimit reports whether the result of NextCount depends on its argument.
func (m *Meta) NearCountLimit() bool {
	return m.Creations == math.MaxInt32 || m.spent()
}

// spent reports whether the count has no numbers left. Java may have taken it past lastCount.
func (m *Meta) spent() bool { return m.Creations >= lastCount && m.Creations < 0 }

// NextCount returns the count for the txn that creates a child, and whether that txn uses up the
// present number. If it does not, the child must not be sequential. mayWrap means that no Java server will see the txn.
func (m *Meta) NextCount(mayWrap bool) (count int32, moves bool) {
	switch {
	case !m.NearCountLimit():
		return m.Creations + 1, true
	case !mayWrap:
		return countUnmoved, false
	case m.spent():
		return lastCount, false
	}
	return countNext, true
}

// childCreated applies the count of a create to the parent. It never moves the count back, since a fuzzy snapshot may
// be ahead of the txn.
func (m *Meta) childCreated(zxid jute.Zxid, count int32) {
	var later bool
	switch {
	case count == countNext:
		count, later = m.Creations+1, m.Creations >= lastCount
	case m.Creations >= 0:
		later = count > m.Creations
	case m.Creations == lastCount && count == lastCount:
		later = zxid > m.Pzxid
	default:
		later = count-m.Creations > 0 // The difference wraps too, so a count from before the wrap is earlier.
	}
	if later {
		m.Creations, m.Pzxid = count, zxid
	}
}

// countIndex finds the highest count of creations of any node, without a walk of the tree.
type countIndex struct {
	// low is how many nodes have each count. high lists the few that are past it.
	low  [4096]int32
	high map[NodeID]struct{}
}

func (c *countIndex) isLow(count int32) bool { return uint32(count) < uint32(len(c.low)) }

func (c *countIndex) add(id NodeID, count int32) {
	if c.isLow(count) {
		c.low[count]++
	} else {
		c.high[id] = struct{}{}
	}
}

func (c *countIndex) remove(id NodeID, count int32) {
	if c.isLow(count) {
		c.low[count]--
	} else {
		delete(c.high, id)
	}
}

func (c *countIndex) move(id NodeID, from, to int32) {
	if c.isLow(from) || c.isLow(to) {
		c.remove(id, from)
		c.add(id, to)
	}
}

// HighestCount returns the most sequence numbers that any parent has used. It goes on rising after a wrap.
func (t *Tree) HighestCount() uint32 {
	var highest uint32
	for count, nodes := range &t.counts.low {
		if nodes > 0 {
			highest = uint32(count)
		}
	}
	for id := range t.counts.high {
		highest = max(highest, uint32(t.meta(id).Creations))
	}
	return highest
}
