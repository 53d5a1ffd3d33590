package shared

import (
	"bytes"
	"fmt"
	"testing"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

func TestALongListIsKeptUntilItChanges(t *testing.T) {
	znodes, kept := tree.New(tree.Options{}), new(LongList)
	apply := func(kind jute.Op, path string) {
		x := txn.Txn{Header: txn.Header{Zxid: znodes.Zxid() + 1, Type: kind}, Ops: []txn.Op{{Type: kind, Path: []byte(path), ACL: tree.OpenACL.Encoded, Version: -1}}}
		znodes.Apply(&x, new(tree.Effects))
	}
	check := func(path string) {
		t.Helper()
		parent := znodes.Find([]byte(path))
		for request := range 3 {
			if got, want := kept.appendChildren(nil, znodes, parent), znodes.AppendChildren(nil, parent); !bytes.Equal(got, want) {
				t.Fatalf("request %d for %s got %d bytes that are not its list of %d", request, path, len(got), len(want))
			}
		}
		if len(kept.encoded) == 0 {
			t.Errorf("the list of %s is not kept", path)
		}
	}
	for _, parent := range []string{"/a", "/b"} {
		apply(jute.OpCreate, parent)
		for i := range longList + 1 {
			apply(jute.OpCreate, fmt.Sprint(parent, parent, i))
		}
	}
	check("/a")
	check("/b")
	apply(jute.OpDelete, "/b/b7")
	check("/b")
	apply(jute.OpCreate, "/b/other")
	check("/b")
}
