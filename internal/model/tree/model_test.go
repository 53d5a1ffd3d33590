package tree

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// plainNode and plainTree are the tree with no slabs, links or running sums.
type plainNode struct {
	data                        []byte
	acl                         string
	czxid, mzxid, pzxid         jute.Zxid
	ctime, mtime                int64
	version, cversion, aversion int32
	owner                       Owner
}

type plainTree map[string]plainNode

func parentOf(path string) string { return path[:strings.LastIndex(path, "/")] }

func (p plainTree) children(path string) (names []string) {
	for other := range p {
		if other != "" && parentOf(other) == path {
			names = append(names, other[len(path)+1:])
		}
	}
	slices.Sort(names)
	return names
}

func (p plainTree) digest() (sum txn.Digest) {
	for path, n := range p {
		if !strings.HasPrefix(path, "/zookeeper/") {
			b := append([]byte(path), n.data...)
			b, _ = binary.Append(b, binary.BigEndian, []int64{int64(n.czxid), int64(n.mzxid), int64(n.pzxid), n.ctime, n.mtime})
			b, _ = binary.Append(b, binary.BigEndian, []int32{n.version, n.cversion, n.aversion})
			sum += txn.Digest(crc32.ChecksumIEEE(jute.AppendInt64(b, n.owner)))
		}
	}
	return sum
}

func (p plainTree) remove(path string, zxid jute.Zxid) {
	delete(p, path)
	parent := p[parentOf(path)]
	parent.pzxid = zxid
	p[parentOf(path)] = parent
}

func flatten(t *Tree) plainTree {
	p := plainTree{}
	for id, stored := range t.subtree(rootID) {
		n := t.meta(id)
		p[string(t.appendPath(nil, stored))] = plainNode{
			bytes.Clone(t.Data(id)), string(t.ACL(id).Encoded), n.Czxid, n.Mzxid, n.Pzxid,
			n.Ctime, n.Mtime, n.Version, n.Creations, n.Aversion, n.Owner,
		}
	}
	return p
}

func assertSame(t *testing.T, got *Tree, want plainTree) {
	t.Helper()
	flat := flatten(got)
	for path, n := range want {
		if !reflect.DeepEqual(flat[path], n) {
			t.Fatalf("at %v, %q is\n%.200v, want\n%.200v", got.Zxid(), path, flat[path], n)
		}
		if bound := got.DataSizeBound([]byte(path)); bound != max(len(n.data), smallData) {
			t.Fatalf("at %v, %q has %d bytes and a bound of %d", got.Zxid(), path, len(n.data), bound)
		}
		id := got.Find([]byte(path))
		var stat jute.Stat
		got.Stat(id, &stat)
		wantNames := want.children(path)
		children := int32(len(wantNames))
		if wantStat := (jute.Stat{
			Czxid: n.czxid, Mzxid: n.mzxid, Pzxid: n.pzxid, Ctime: n.ctime, Mtime: n.mtime, Version: n.version, Cversion: 2*n.cversion - children,
			Aversion: n.aversion, EphemeralOwner: jute.SessionID(n.owner), DataLength: int32(len(n.data)), NumChildren: children,
		}); stat != wantStat {
			t.Fatalf("at %v, %q has %+v, want %+v", got.Zxid(), path, stat, wantStat)
		}
		d := jute.NewDecoder(got.AppendChildren(nil, id))
		var names []string
		for range d.Count() {
			names = append(names, string(d.Buffer()))
		}
		slices.Sort(names)
		if !slices.Equal(names, wantNames) {
			t.Fatalf("at %v, %q has children %v, want %v", got.Zxid(), path, names, wantNames)
		}
	}
	if got.Len() != len(want) || len(flat) != len(want) || got.Digest() != want.digest() {
		t.Fatalf("at %v: %d nodes and digest %d, want %d and %d", got.Zxid(), got.Len(), got.Digest(), len(want), want.digest())
	}
}

// history makes random valid txns, and applies them to a plain tree.
type history struct {
	random *rand.Rand
	plain  plainTree
	zxid   jute.Zxid
}

func newHistory(t *testing.T, seed uint64) *history {
	t.Log("seed", seed)
	return &history{random: rand.New(rand.NewPCG(seed, 0)), plain: flatten(New(Options{}))}
}

func (h *history) data() []byte {
	sizes := []int{-1, 0, 1 + h.random.IntN(20), h.random.IntN(300), h.random.IntN(300)}
	if h.random.IntN(50) == 0 {
		sizes = []int{h.random.IntN(2 * slabSize), dataLenLimit - 2 + h.random.IntN(4)}
	}
	if size := sizes[h.random.IntN(len(sizes))]; size >= 0 {
		return bytes.Repeat([]byte{byte(h.zxid)}, size)
	}
	return nil
}

func (h *history) acl() []byte { return worldACL(jute.PermAll - jute.Perms(h.random.IntN(4))) }

func (h *history) next() *txn.Txn {
	h.zxid++
	x := &txn.Txn{Header: txn.Header{Session: jute.SessionID(1 + h.random.IntN(3)), Zxid: h.zxid, Time: int64(h.zxid) * 7}}
	if h.random.IntN(30) == 0 {
		x.Time = []int64{-1, 1<<timeBits - 1, 1 << timeBits, math.MaxInt64, math.MinInt64}[h.random.IntN(5)]
	}
	if h.random.IntN(60) == 0 {
		x.Type = jute.OpCloseSession
		for _, path := range slices.Sorted(maps.Keys(h.plain)) {
			if h.plain[path].owner == Owner(x.Session) {
				h.plain.remove(path, x.Zxid)
				x.Ops = append(x.Ops, txn.Op{Type: jute.OpDelete, Path: []byte(path)})
			}
		}
		return x
	}
	for len(x.Ops) == 0 || h.random.IntN(4) == 0 {
		h.addOp(x)
	}
	x.Type = jute.OpMulti
	return x
}

// modelNames give names and paths on both sides of the longest that a node has room for.
var modelNames = []string{"0", "1", "2", "10", strings.Repeat("a", nameLenMask-3), strings.Repeat("b", nameLenMask+1)}

func (h *history) addOp(x *txn.Txn) {
	path := ""
	for range 1 + h.random.IntN(3) {
		path += "/" + modelNames[h.random.IntN(len(modelNames))]
	}
	n, exists := h.plain[path]
	parent, hasParent := h.plain[parentOf(path)]
	op := txn.Op{Path: []byte(path)}
	switch choice := h.random.IntN(6); {
	case !exists && (!hasParent || parent.owner != 0):
		return
	case !exists:
		parent.cversion++
		parent.pzxid = x.Zxid
		op.Type, op.Data, op.ACL, op.Ephemeral, op.Version = jute.OpCreate, h.data(), h.acl(), choice == 0, parent.cversion
		h.plain[parentOf(path)] = parent
		h.plain[path] = plainNode{op.Data, string(op.ACL), x.Zxid, x.Zxid, x.Zxid, x.Time, x.Time, 0, 0, 0, OwnerOf(&op, x.Session)}
	case choice < 2 && len(h.plain.children(path)) == 0:
		op.Type = jute.OpDelete
		h.plain.remove(path, x.Zxid)
	case choice == 2:
		op.Type, op.ACL, op.Version = jute.OpSetACL, h.acl(), n.aversion+1
		n.acl, n.aversion = string(op.ACL), op.Version
		h.plain[path] = n
	default:
		op.Type, op.Data, op.Version = jute.OpSetData, h.data(), n.version+1
		n.data, n.version, n.mzxid, n.mtime = op.Data, op.Version, x.Zxid, x.Time
		h.plain[path] = n
	}
	x.Ops = append(x.Ops, op)
}
