package tree

// ChildrenSize returns how many bytes AppendChildren would append. It stops counting once that passes enough.
func (t *Tree) ChildrenSize(id NodeID, enough int) int {
	const lengthSize = 4
	parent := t.nodes.at(id)
	size := lengthSize
	for child := parent.firstChild; child != 0 && size <= enough; {
		n := t.nodes.at(child)
		size += lengthSize + n.pathLen() - parent.pathLen() - 1
		child = n.nextSibling()
	}
	return size
}
