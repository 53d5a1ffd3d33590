package tree

import (
	"fmt"
	"testing"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// observeRun builds a tree with many sessions, ephemerals, containers, ACLs and quotas, and returns all that it shows.
func observeRun(t *testing.T) (seen []string) {
	const sessions, nodesEach = 30, 20
	tree := New(Options{})
	note := func(values ...any) { seen = append(seen, fmt.Sprintln(values...)) }
	run := func(session jute.SessionID, kind jute.Op, ops ...txn.Op) {
		var effects Effects
		tree.Apply(&txn.Txn{Header: txn.Header{Session: session, Zxid: tree.Zxid() + 1, Type: kind}, Ops: ops}, &effects)
		for _, change := range effects.Changes {
			note("event", change.Type, string(change.Path))
		}
	}
	acl := func(id string) []byte {
		return jute.AppendACLs(nil, []jute.ACL{{Perms: jute.PermAll, Scheme: "digest", ID: id}})
	}
	// The size of a value decides whether it counts in DataSizeBound's table.
	value := func(i int) string { return string(make([]byte, i%2*(smallData+1))) }

	for session := jute.SessionID(1); session <= sessions; session++ {
		run(session, jute.OpCreateSession, txn.Op{Type: jute.OpCreateSession, TimeoutMillis: 1000})
		for i := range nodesEach {
			op := create(fmt.Sprintf("/e%d-%d", session, i), value(i))
			op.Ephemeral = true
			run(session, op.Type, op)
		}
		container := create(fmt.Sprintf("/c%d", session), "")
		container.Type, container.ACL = jute.OpCreateContainer, acl(string(container.Path))
		quota := quotaPath + string(container.Path)
		run(session, jute.OpMulti, container, create(quota, ""), create(quota+limitsSuffix, "count=5"), create(quota+statsSuffix, ""))
	}

	// Java's snapshots list ACLs that no node has. Loading frees their ids for later ACLs.
	for i := range 20 {
		tree.acls.acquire(acl(fmt.Sprint("unused", i)))
	}
	tree = load(t, tree.Zxid(), serialize(t, tree.View()))
	for session := jute.SessionID(1); session <= sessions; session += 3 {
		NewPendingTree(tree).CloseSession(tree.Zxid()+1, session, func(path []byte) { note("listed in the txn", string(path)) })
		run(session, jute.OpCloseSession)
		op := create(fmt.Sprintf("/later%d", session), "")
		op.ACL = acl(string(op.Path))
		run(0, op.Type, op)
	}

	for session := range tree.Sessions() {
		note("session", session)
	}
	for session, path := range tree.AllEphemerals() {
		note("ephemeral", session, string(path), tree.DataSizeBound(path))
	}
	for path := range tree.Reapable() {
		note("reapable", string(path))
	}
	note("memory", tree.Memory())
	return append(seen, string(serialize(t, tree.View())))
}

// Each tree has a hash seed of its own, and Go's maps have a new order in every loop.
func TestTwoRunsShowTheSameThingsInTheSameOrder(t *testing.T) {
	first, second := observeRun(t), observeRun(t)
	if len(first) != len(second) {
		t.Fatalf("the runs show %d and %d things", len(first), len(second))
	}
	for i := range first {
		if first[i] != second[i] {
			t.Fatalf("observation %d is %.200q in one run and %.200q in the other", i, first[i], second[i])
		}
	}
}
