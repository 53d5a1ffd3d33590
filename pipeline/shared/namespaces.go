package shared

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/internal/scheduler"
	"rookery/jute"
)

const (
	// MaxNamespaces have figures of their own.
	MaxNamespaces = 100
	// OtherNamespaces counts the rest, and those with a long name.
	OtherNamespaces   = "_other_"
	maxNamespaceBytes = 100
	// sampledTxns is how many txns are looked at in each SamplingPeriod.
	sampledTxns = 256
)

// Namespaces counts the use of each child of the root, from samples.
type Namespaces struct {
	mu     sync.Mutex
	byName map[string]*figures.Namespace

	// These belong to the caller of CountWrites.
	sampler Sampler
	txn     txn.Txn
}

// NamespaceOf returns the first name in path, or OtherNamespaces if that is long. It is empty for the root.
func NamespaceOf(path []byte) []byte {
	name, _, _ := bytes.Cut(bytes.TrimPrefix(path, []byte("/")), []byte("/"))
	if len(name) > maxNamespaceBytes {
		return otherNamespaces
	}
	return name
}

var otherNamespaces = []byte(OtherNamespaces)

// Count lets add change the figures of path's namespace. The namespace must exist, or clients could fill the table with made-up names.
func (n *Namespaces) Count(path []byte, add func(*figures.Namespace)) {
	name := NamespaceOf(path)
	if len(name) == 0 {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.byName) >= MaxNamespaces && n.byName[string(name)] == nil {
		name = otherNamespaces
	}
	use := n.byName[string(name)]
	if use == nil {
		if n.byName == nil {
			n.byName = map[string]*figures.Namespace{}
		}
		use = &figures.Namespace{Name: string(name)}
		n.byName[use.Name] = use
	}
	add(use)
}

// CountWrites samples a batch that the log is given. One goroutine at a time calls it.
func (n *Namespaces) CountWrites(batch *txn.Batch, now scheduler.Instant) {
	if n.sampler.random == nil {
		n.sampler = NewSampler(sampledTxns, 0)
	}
	n.sampler.Advance(now)
	for _, payload := range batch.All() {
		if n.sampler.Picks(len(payload)) {
			n.countWrite(payload, n.sampler.Take(len(payload)))
		}
	}
}

func (n *Namespaces) countWrite(payload []byte, weight float64) {
	if n.txn.Decode(payload) == nil && !slices.ContainsFunc(n.txn.Ops, func(op txn.Op) bool { return op.Type == jute.OpError }) {
		for i := range n.txn.Ops {
			if op := &n.txn.Ops[i]; txn.IsCreate(op.Type) || op.Type == jute.OpSetData || op.Type == jute.OpDelete || op.Type == jute.OpDeleteContainer {
				n.Count(op.Path, func(use *figures.Namespace) { use.Writes.Add(float64(len(op.Path)+len(op.Data)), weight) })
			}
		}
	}
	const usualOps = 64
	clear(n.txn.Ops) // They point into the batch.
	if cap(n.txn.Ops) > usualOps {
		n.txn.Ops = nil
	}
}

// List returns the figures by name. Once the table is full, it forgets the namespaces that t no longer has.
func (n *Namespaces) List(t *tree.Tree) (list []figures.Namespace) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.byName) >= MaxNamespaces {
		maps.DeleteFunc(n.byName, func(name string, _ *figures.Namespace) bool {
			return name != OtherNamespaces && t.Find([]byte("/"+name)) == 0
		})
	}
	for _, use := range n.byName {
		list = append(list, *use)
	}
	slices.SortFunc(list, func(a, b figures.Namespace) int { return cmp.Compare(a.Name, b.Name) })
	return list
}
