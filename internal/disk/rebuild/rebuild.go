// Package rebuild builds a tree from a snapshot and the txns logged after it, and checks the
// digests that it meets on the way. A starting server and the offline tools both use it,
// so they agree on which files are sound.
package rebuild

import (
	"bufio"

	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// Mismatch is a digest in the files that differs from the tree's own at the same zxid.
type Mismatch struct {
	Zxid               jute.Zxid
	Recorded, Computed txn.Digest
}

// Counts describe what has been replayed since the last Load or Reset.
type Counts struct {
	// Txns is the number of txns replayed, and Bytes the sum of their lengths.
	Txns, Bytes int64
	// DigestsChecked includes the Mismatches.
	DigestsChecked, Mismatches  int
	FirstMismatch, LastMismatch jute.Zxid
}

// Tree is a storage.State that holds a tree.Tree. One goroutine uses it at a time.
//
// A mismatch alone is no error, as in Java: the server that recorded the digest may be the one
// that was wrong. Only a mismatch that proves txns to be lost is, and Replay then returns a *LostTxnsError.
type Tree struct {
	options    tree.Options
	onMismatch func(Mismatch)

	tree   *tree.Tree
	counts Counts
	losses lossDetector

	// These are reused for every txn.
	txn     txn.Txn
	effects tree.Effects
}

// New returns the empty tree at zxid 0. onMismatch may be nil.
func New(options tree.Options, onMismatch func(Mismatch)) *Tree {
	return &Tree{options: options, onMismatch: onMismatch, tree: tree.New(options)}
}

// Tree returns the tree as rebuilt so far. Load and Reset replace it with another.
func (r *Tree) Tree() *tree.Tree { return r.tree }

// Counts returns what has been replayed on top of the snapshot.
func (r *Tree) Counts() Counts { return r.counts }

// Reset implements storage.State.
func (r *Tree) Reset() { r.startFrom(tree.New(r.options)) }

// Load implements storage.State. After an error the tree is empty.
func (r *Tree) Load(zxid jute.Zxid, sections *bufio.Reader) error {
	r.Reset() // Otherwise a large tree that failed its checksum would stay in memory beside the next.
	loaded, err := tree.Load(r.options, zxid, sections)
	if err != nil {
		return err
	}
	r.startFrom(loaded)
	return nil
}

func (r *Tree) startFrom(t *tree.Tree) {
	*r = Tree{options: r.options, onMismatch: r.onMismatch, tree: t}
}

// Replay implements storage.State.
func (r *Tree) Replay(payload []byte, checkDigest bool) error {
	if err := r.txn.Decode(payload); err != nil {
		return err
	}
	return r.apply(&r.txn, payload, checkDigest)
}

func (r *Tree) apply(x *txn.Txn, payload []byte, checkDigest bool) error {
	r.losses.noteTxn(r.tree.Zxid(), x, payload)
	r.tree.Apply(x, &r.effects)
	r.counts.Txns++
	r.counts.Bytes += int64(len(payload))
	if !checkDigest || !x.HasDigest {
		return nil
	}
	if err := r.losses.noteDigest(r.tree.Digest() == x.Digest); err != nil {
		return err
	}
	r.compare(x.Zxid, x.Digest)
	return nil
}

// CheckDigest implements storage.State.
func (r *Tree) CheckDigest(zxid jute.Zxid, recorded txn.Digest) {
	r.losses.startOver(r.tree.Digest() == recorded)
	r.compare(zxid, recorded)
}

func (r *Tree) compare(zxid jute.Zxid, recorded txn.Digest) {
	r.counts.DigestsChecked++
	if r.tree.Digest() == recorded {
		return
	}
	if r.counts.Mismatches == 0 {
		r.counts.FirstMismatch = zxid
	}
	r.counts.Mismatches++
	r.counts.LastMismatch = zxid
	if r.onMismatch != nil {
		r.onMismatch(Mismatch{Zxid: zxid, Recorded: recorded, Computed: r.tree.Digest()})
	}
}

// Save implements storage.State.
func (r *Tree) Save(write func(storage.Snapshot) error) error {
	view := r.tree.View()
	defer view.Close()
	return write(view)
}
