package datadir

import (
	"fmt"

	"rookery/internal/disk/rebuild"
	"rookery/internal/model/tree"
)

// The files do not say whether TTL nodes are enabled. Assuming so misreads only the sessions of a server whose id is 255.
var treeOptions = tree.Options{ExtendedTypes: true}

func newState() *rebuild.Tree { return rebuild.New(treeOptions, nil) }

// describe sums a tree up for the operator.
func describe(t *tree.Tree) string {
	sessions := 0
	for range t.Sessions() {
		sessions++
	}
	return fmt.Sprintf("%d znodes, %d sessions", t.Len(), sessions)
}

// digestProblem returns nil if every digest met on the way to a state was right.
func digestProblem(rebuilt *rebuild.Tree) error {
	counts := rebuilt.Counts()
	if counts.Mismatches == 0 {
		return nil
	}
	return fmt.Errorf("the tree differs from the recorded digest at %v", span{counts.FirstMismatch, counts.LastMismatch, counts.Mismatches})
}
