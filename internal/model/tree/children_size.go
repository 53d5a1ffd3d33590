package tree

// ChildrenSize returns how many bytes AppendChildren would append. It stops counting once that passes enough.
func (t *Tree) ChildrenSize(id NodeID, enough int) int {
	const lengthSize = 4
	size := lengthSize
	for name := range t.childNames(id) {
		if size > enough {
			break
		}
		size += lengthSize + len(name)
	}
	return size
}
