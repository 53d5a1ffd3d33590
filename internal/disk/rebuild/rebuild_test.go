package rebuild_test

import (
	"errors"
	"slices"
	"testing"

	"rookery/internal/disk/rebuild"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// created is a txn that creates a znode.
type created struct {
	zxid jute.Zxid
	path string
	// lost leaves it out of the log, although the later digests count it.
	lost bool
}

func logOf(txns []created) (payloads [][]byte) {
	whole := tree.New(tree.Options{})
	for _, c := range txns {
		x := txn.Txn{Header: txn.Header{Zxid: c.zxid, Type: jute.OpCreate}, Ops: []txn.Op{
			{Type: jute.OpCreate, Path: []byte(c.path), ACL: tree.OpenACL.Encoded, Version: int32(whole.Len())},
		}}
		whole.Apply(&x, new(tree.Effects))
		if !c.lost {
			payloads = append(payloads, txn.AppendDigest(x.Ops[0].Append(x.Append(nil)), whole.Digest()))
		}
	}
	return payloads
}

func TestReplayTellsLostTxnsFromOtherMismatches(t *testing.T) {
	nextEpoch := jute.NewZxid(1, 1)
	tests := []struct {
		name           string
		txns           []created
		wantMismatches []jute.Zxid
		wantLost       *rebuild.LostTxnsError
	}{
		{name: "a whole history agrees", txns: []created{{1, "/a", false}, {2, "/b", false}, {nextEpoch, "/c", false}}},
		{
			name:     "the lost end of an epoch is proved",
			txns:     []created{{1, "/a", false}, {2, "/b", true}, {nextEpoch, "/c", false}},
			wantLost: &rebuild.LostTxnsError{After: 1, Before: nextEpoch},
		},
		{
			name:           "digests that differed already prove nothing",
			txns:           []created{{1, "/a", false}, {1, "/b", true}, {2, "/c", false}, {nextEpoch, "/d", false}},
			wantMismatches: []jute.Zxid{2, nextEpoch},
		},
		{
			name:           "a path that is not ASCII proves nothing",
			txns:           []created{{1, "/a", false}, {2, "/b", true}, {nextEpoch, "/é", false}},
			wantMismatches: []jute.Zxid{nextEpoch},
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			var mismatches []jute.Zxid
			r := rebuild.New(tree.Options{}, func(m rebuild.Mismatch) { mismatches = append(mismatches, m.Zxid) })
			var err error
			payloads := logOf(tt.txns)
			for _, payload := range payloads {
				err = errors.Join(err, r.Replay(payload, true))
			}
			lost, _ := errors.AsType[*rebuild.LostTxnsError](err)
			if (err == nil) != (tt.wantLost == nil) || (err != nil && (lost == nil || *lost != *tt.wantLost)) {
				t.Errorf("got error %v; want %v", err, tt.wantLost)
			}
			counts := r.Counts()
			if !slices.Equal(mismatches, tt.wantMismatches) || counts.Mismatches != len(tt.wantMismatches) {
				t.Errorf("mismatches at %v, counted %d; want %v", mismatches, counts.Mismatches, tt.wantMismatches)
			}
			if counts.Txns != int64(len(payloads)) || counts.Bytes != int64(len(slices.Concat(payloads...))) {
				t.Errorf("counted %+v for %d txns", counts, len(payloads))
			}
		})
	}
}

func TestReplayingATxnAllocatesNothing(t *testing.T) {
	rebuilt := rebuild.New(tree.Options{}, nil)
	op := txn.Op{Type: jute.OpSetData, Path: []byte("/"), Data: []byte("value")}
	header, payload := txn.Header{Type: op.Type}, []byte(nil)
	allocations := testing.AllocsPerRun(100, func() {
		header.Zxid++
		payload = op.Append(header.Append(payload[:0]))
		if err := rebuilt.Replay(payload, true); err != nil {
			t.Fatal(err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations for each txn", allocations)
	}
}
