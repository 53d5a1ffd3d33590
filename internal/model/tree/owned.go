package tree

import "iter"

// ownedNodes are the ephemerals of one session. Most sessions have one, which takes no memory beside this.
type ownedNodes struct {
	// one is zero if that node has been deleted. others is nil until there have been two at once.
	one    NodeID
	others *nodeSet
}

func (o ownedNodes) isEmpty() bool { return o.one == 0 && (o.others == nil || o.others.len() == 0) }

func (o ownedNodes) with(id NodeID) ownedNodes {
	if o.isEmpty() {
		return ownedNodes{one: id}
	}
	if o.others == nil {
		o.others = new(nodeSet)
	}
	o.others.set(id, struct{}{})
	return o
}

func (o ownedNodes) without(id NodeID) ownedNodes {
	if o.one == id {
		o.one = 0
	} else {
		o.others.delete(id)
	}
	return o
}

// all lets nodes come and go between yields, as orderedMap.all does.
func (o ownedNodes) all() iter.Seq[NodeID] {
	return func(yield func(NodeID) bool) {
		if o.one != 0 && !yield(o.one) || o.others == nil {
			return
		}
		for id := range o.others.all() {
			if !yield(id) {
				return
			}
		}
	}
}
