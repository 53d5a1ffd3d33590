package tree

import (
	"fmt"
	"testing"

	"rookery/internal/model/txn"
	"rookery/jute"
)

func TestLargeMultisDoNotPileUpWhatClosedViewsHeld(t *testing.T) {
	tree := New(Options{})
	var rewrite []txn.Op
	for i := range 2000 {
		op := create(fmt.Sprint("/n", i), string(make([]byte, 500)))
		apply(tree, op)
		op.Type = jute.OpSetData
		rewrite = append(rewrite, op)
	}
	for range 10 {
		view := tree.View()
		apply(tree, rewrite...)
		view.Close()
		apply(tree, rewrite...)
	}
	if needed := tree.Memory().Needed; tree.blobs.held > 2*needed {
		t.Errorf("the slabs hold %d bytes for znodes that need %d", tree.blobs.held, needed)
	}
}
