package tree

import (
	"slices"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// Size is an amount of znodes, and the memory that they need.
type Size struct {
	Nodes, Bytes int64
}

// growthQueue is what the txns that the tree has not applied will add to it.
type growthQueue struct {
	// The txns before the index first have been applied, and wait to be removed in bulk.
	txns  []txnGrowth
	first int
	total Size
}

type txnGrowth struct {
	zxid jute.Zxid
	Size
}

func (q *growthQueue) add(zxid jute.Zxid, growth Size) {
	if growth == (Size{}) {
		return
	}
	if len(q.txns) == q.first || q.txns[len(q.txns)-1].zxid != zxid {
		q.txns = append(q.txns, txnGrowth{zxid: zxid})
	}
	last := &q.txns[len(q.txns)-1]
	last.Size, q.total = last.plus(growth), q.total.plus(growth)
}

func (s Size) plus(other Size) Size  { return Size{s.Nodes + other.Nodes, s.Bytes + other.Bytes} }
func (s Size) minus(other Size) Size { return Size{s.Nodes - other.Nodes, s.Bytes - other.Bytes} }

func (q *growthQueue) dropThrough(applied jute.Zxid) {
	for q.first < len(q.txns) && q.txns[q.first].zxid <= applied {
		q.total = q.total.minus(q.txns[q.first].Size)
		q.first++
	}
	if q.first > len(q.txns)/2 {
		q.txns, q.first = slices.Delete(q.txns, 0, q.first), 0
	}
}

// truncate takes back the txns added since the queue had that length.
func (q *growthQueue) truncate(length int) {
	for _, undone := range q.txns[length:] {
		q.total = q.total.minus(undone.Size)
	}
	q.txns = q.txns[:length]
}

// Size returns the size of the tree after the changes made so far. It is exact except while ACLs change, when it can be
// too high: a new ACL is counted for each txn in flight that uses it, and an old one until the tree has dropped it.
func (p *PendingTree) Size() Size {
	return p.growth.total.plus(Size{Nodes: int64(p.tree.Len()), Bytes: p.tree.needed()})
}

// CreateGrowth returns what Create would add to Size.
func (p *PendingTree) CreateGrowth(header *txn.Header, op *txn.Op) Size {
	return Size{Nodes: 1, Bytes: nodeFootprint(op.Path, len(op.Data), OwnerOf(op, header.Session)) + p.SetACLGrowth(op).Bytes}
}

// SetDataGrowth returns what SetData would add to Size.
func (p *PendingTree) SetDataGrowth(op *txn.Op, e *Entry) Size {
	return Size{Bytes: resizeFootprint(len(e.path), e.DataSize(), len(op.Data))}
}

// SetACLGrowth returns what SetACL would add to Size.
func (p *PendingTree) SetACLGrowth(op *txn.Op) Size {
	if _, stored := p.tree.acls.find(op.ACL); stored {
		return Size{}
	}
	return Size{Bytes: aclFootprint(op.ACL)}
}
