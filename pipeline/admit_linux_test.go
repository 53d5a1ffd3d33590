package pipeline

import (
	"fmt"
	"runtime"
	"testing"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

func TestOnlyCreatesAreRefusedAtTheMostZnodes(t *testing.T) {
	v := validator{room: 1 << 50}
	create, largerValue := tree.Size{Nodes: 1, Bytes: 128}, tree.Size{Bytes: 128}
	for _, tt := range []struct {
		nodes   int64
		growth  tree.Size
		refused bool
	}{
		{tree.MaxNodes - 1, create, false},
		{tree.MaxNodes, create, true},
		{tree.MaxNodes + 1, create, true},
		{tree.MaxNodes, largerValue, false},
	} {
		if reason := v.whyNoRoom(tree.Size{Nodes: tt.nodes, Bytes: tt.nodes * 128}, tt.growth); (reason != "") != tt.refused {
			t.Errorf("with %d znodes, growth by %+v got %q", tt.nodes, tt.growth, reason)
		}
	}
}

func TestACrowdedLeaderRecoversWithoutAnyTxn(t *testing.T) {
	const treeBytes, valueBytes = 8 << 20, 4 << 10
	p := &Pipeline{tree: tree.New(tree.Options{})}
	p.budget.p, p.budget.treeShare = p, treeBytes
	heapLimit.Store(3 * treeBytes)
	defer heapLimit.Store(0)
	writeAll := func(kind jute.Op) {
		for i := range treeBytes / valueBytes {
			op := txn.Op{Type: kind, Path: fmt.Append(nil, "/n", i), Data: make([]byte, valueBytes-8), ACL: tree.OpenACL.Encoded}
			p.tree.Apply(&txn.Txn{Header: txn.Header{Type: kind}, Ops: []txn.Op{op}}, new(tree.Effects))
		}
	}
	writeAll(jute.OpCreate)
	snapshot := p.tree.View()
	writeAll(jute.OpSetData)
	backup := p.tree.View()
	writeAll(jute.OpSetData)
	snapshot.Close()
	backup.Close()

	s := &sequencer{term: &term{p: p}}
	runtime.GC()
	s.validator.crowded = p.budget.crowded(p.tree.Memory())
	if !s.validator.crowded {
		t.Fatal("two copies of the tree did not crowd the heap")
	}
	for ticks := 0; s.validator.crowded; ticks++ {
		if ticks == 10 {
			t.Fatal("writes are still refused, though no view is open")
		}
		s.collectIfCrowded()
		runtime.GC()
	}
}
