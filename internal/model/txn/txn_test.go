package txn

import (
	"reflect"
	"testing"

	"rookery/jute"
)

var (
	path, data = []byte("/p"), []byte("d")
	acl        = jute.AppendACLs(nil, []jute.ACL{{Perms: jute.PermAll, Scheme: "world", ID: "anyone"}})
	everyOp    = []Op{
		{Type: jute.OpCreate, Path: path, Data: data, ACL: acl, Ephemeral: true, Version: 3},
		{Type: jute.OpCreate2, Path: path, ACL: acl, Version: 3},
		{Type: jute.OpCreateContainer, Path: path, Data: []byte{}, ACL: acl, Version: 3},
		{Type: jute.OpCreateTTL, Path: path, Data: data, ACL: acl, Version: 3, TTLMillis: 9},
		{Type: jute.OpDelete, Path: path},
		{Type: jute.OpDeleteContainer, Path: path},
		{Type: jute.OpSetData, Path: path, Data: data, Version: 4},
		{Type: jute.OpReconfig, Path: path, Data: data, Version: -1},
		{Type: jute.OpSetACL, Path: path, ACL: acl, Version: 5},
		{Type: jute.OpCheck, Path: path, Version: 6},
		{Type: jute.OpCreateSession, TimeoutMillis: 4000},
		{Type: jute.OpError, Code: jute.NoNode},
	}
)

func header(kind jute.Op) *Header { return &Header{Session: 1, Cxid: 2, Zxid: 3, Time: 4, Type: kind} }

func TestEveryTypeRoundTripsAndNoPrefixDecodes(t *testing.T) {
	for _, op := range everyOp {
		payload := op.Append(header(op.Type).Append(nil))
		var got Txn
		err := got.Decode(AppendDigest(payload, 7))
		if want := (Txn{Header: *header(op.Type), Ops: []Op{op}, Digest: 7, HasDigest: true}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		if err := got.Decode(payload); err != nil || got.HasDigest {
			t.Errorf("type %d with no digest: %v, HasDigest %v", op.Type, err, got.HasDigest)
		}
		for size := range payload {
			if got.Decode(payload[:size]) == nil {
				t.Errorf("type %d decodes from %d of %d bytes", op.Type, size, len(payload))
			}
		}
	}
}

func TestMultiHoldsItsEntries(t *testing.T) {
	payload := jute.AppendInt32(header(jute.OpMulti).Append(nil), int32(len(everyOp)))
	for _, op := range everyOp {
		payload = op.AppendEntry(payload)
	}
	var got Txn
	if err := got.Decode(payload); err != nil || !reflect.DeepEqual(got.Ops, everyOp) || !got.Failed() {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestCloseSessionMayHaveNoList(t *testing.T) {
	list := jute.AppendString(jute.AppendString(jute.AppendInt32(nil, int32(2)), "/a"), "/b")
	for name, tt := range map[string]struct {
		body      []byte
		deletes   int
		hasDigest bool
	}{
		"nothing":           {},
		"only a digest":     {body: AppendDigest(nil, 7), hasDigest: true},
		"two paths":         {body: list, deletes: 2},
		"paths and digest":  {body: AppendDigest(list, 7), deletes: 2, hasDigest: true},
		"a twelve-byte one": {body: jute.AppendString(jute.AppendInt32(nil, int32(1)), "/abc"), deletes: 1},
	} {
		var got Txn
		err := got.Decode(append(header(jute.OpCloseSession).Append(nil), tt.body...))
		if err != nil || len(got.Ops) != tt.deletes || got.HasDigest != tt.hasDigest {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestBatchIsProposalPackets(t *testing.T) {
	b := NewBatch()
	defer b.Release()
	b.Add(5, []byte("ab"))
	_ = append(b.Begin(6), "abandoned"...)
	b.Add(6, []byte("c"))
	const first = "\x00\x00\x00\x02" + "\x00\x00\x00\x00\x00\x00\x00\x05" + "\x00\x00\x00\x02ab" + "\xff\xff\xff\xff"
	got := map[jute.Zxid]string{}
	for zxid, payload := range b.All() {
		got[zxid] = string(payload)
	}
	if string(b.Packets()[:len(first)]) != first || b.First != 5 || b.Last != 6 || b.Count != 2 ||
		!reflect.DeepEqual(got, map[jute.Zxid]string{5: "ab", 6: "c"}) {
		t.Errorf("got %q, from %v to %v", b.Packets(), b.First, b.Last)
	}
}

func FuzzDecode(f *testing.F) {
	for _, op := range everyOp {
		f.Add(op.Append(header(op.Type).Append(nil)))
		f.Add(op.AppendEntry(jute.AppendInt32(header(jute.OpMulti).Append(nil), int32(1))))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		var x Txn
		if x.Decode(payload) == nil && (x.Zxid != ZxidOf(payload) || len(x.Ops) > len(payload)) {
			t.Errorf("decoded %+v from %q", x, payload)
		}
	})
}
