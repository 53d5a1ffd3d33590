package tree

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// recordIfValid gives op to the pending tree as a leader would.
func recordIfValid(d *PendingTree, header *txn.Header, op *txn.Op) bool {
	node, parent := d.Find(op.Path), d.Find(Parent(op.Path))
	switch {
	case op.Type == jute.OpCreate && node == nil && parent != nil && parent.Owner == 0:
		d.Create(header, op, parent)
	case op.Type == jute.OpDelete && node != nil && node.Children == 0:
		d.Delete(header.Zxid, node, parent)
	case op.Type == jute.OpSetData && node != nil:
		d.SetData(header, op, node)
	default:
		return false
	}
	return true
}

// One tree has every txn at once. The other lags, and its PendingTree must make up the difference.
func TestPendingTreePredictsQuotasAndSizeHoweverFarTheTreeLags(t *testing.T) {
	for _, withQuotas := range []bool{true, false} {
		const seed = 3
		t.Log("seed", seed)
		random, current, lagging := rand.New(rand.NewPCG(seed, 0)), New(Options{}), New(Options{})
		paths := []string{"/a", "/a/b", "/a/b/c", "/a/d", "/ab"}
		probes := paths
		for _, top := range []string{"/a", "/a/b"} {
			if withQuotas {
				paths = append(paths, quotaPath+top, quotaPath+top+limitsSuffix, quotaPath+top+statsSuffix)
			}
		}
		pending := NewPendingTree(lagging)
		pending.FollowQuotas()
		var inFlight []*txn.Txn
		governed := 0
		for zxid := jute.Zxid(1); zxid < 5000; zxid++ {
			pending.Settle(zxid - 1)
			x := &txn.Txn{Header: txn.Header{Session: 1, Zxid: zxid, Type: jute.OpMulti}}
			pending.Mark()
			for range 1 + random.IntN(4) {
				op := create(paths[random.IntN(len(paths))], fmt.Sprintf("count=%d,bytes=%0*d;countHardLimit=%d", random.IntN(9), random.IntN(40), 7, random.IntN(9)))
				op.Type = []jute.Op{jute.OpCreate, jute.OpCreate, jute.OpDelete, jute.OpSetData}[random.IntN(4)]
				op.Ephemeral = string(op.Path) == "/a/d"
				if recordIfValid(pending, &x.Header, &op) {
					x.Ops = append(x.Ops, op)
				}
			}
			switch random.IntN(8) {
			case 0:
				pending.Undo()
				x.Type, x.Ops = jute.OpCloseSession, nil
				pending.CloseSession(zxid, x.Session, func([]byte) {})
			default:
				pending.Keep()
			}
			current.Apply(x, new(Effects))
			exact := NewPendingTree(current)
			exact.FollowQuotas()
			for _, path := range probes {
				got, _ := pending.Quota([]byte(path))
				want, ok := exact.Quota([]byte(path))
				if !reflect.DeepEqual(got, want) {
					t.Fatalf("at %v, %s has the quota %+v, want %+v", zxid, path, got, want)
				} else if ok {
					governed++
				}
			}
			// The tree alone knows the length of the text in a stats node.
			if got, want := pending.Size(), exact.Size(); got.Nodes != want.Nodes || got != want && !withQuotas {
				t.Fatalf("at %v the pending tree's size is %+v, want %+v", zxid, got, want)
			}
			for inFlight = append(inFlight, x); len(inFlight) > 0 && random.IntN(40) < len(inFlight); inFlight = inFlight[1:] {
				lagging.Apply(inFlight[0], new(Effects))
			}
		}
		if withQuotas && governed < 1000 {
			t.Errorf("only %d probes met a quota", governed)
		}
	}
}
