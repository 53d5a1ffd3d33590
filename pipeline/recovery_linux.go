package pipeline

import (
	"bufio"
	"errors"
	"fmt"
	"time"

	"rookery/internal/storage"
	"rookery/internal/tree"
	"rookery/internal/txn"
	"rookery/internal/vfs"
	"rookery/jute"
)

// recovery is a tree being rebuilt from disk. It is a storage.State.
type recovery struct {
	p        *Pipeline
	tree     *tree.Tree
	txn      txn.Txn
	effects  tree.Effects
	replayed logVolume
	// agreed is whether the last digest checked was right.
	agreed bool
}

func (p *Pipeline) treeOptions() tree.Options {
	return tree.Options{ExtendedTypes: p.config.ExtendedTypes}
}

func (p *Pipeline) openStore(fs vfs.FS) (err error) {
	c := p.config
	p.store, err = storage.Open(storage.Options{
		FS: fs, DataDir: c.DataDir, LogDir: c.DataLogDir, Logger: p.logger, NoSync: c.NoSync,
		TrustEmpty: c.TrustEmptySnapshot, NoAutoCreate: c.NoAutoCreate, Compression: c.SnapshotCompression,
		PreAllocBytes: c.PreAllocBytes, FsyncWarning: c.FsyncWarning, OnSync: p.counts.synced,
	})
	return err
}

// recoverTree replaces the tree with what the disk holds.
func (p *Pipeline) recoverTree() error {
	r, began := &recovery{p: p}, time.Now()
	r.Reset()
	if err := p.store.Recover(r); errors.Is(err, storage.ErrNoDatabase) && p.config.Ensemble != nil {
		p.logger.Warn("this server has no data, and will not vote until a leader has sent it some", "reason", err)
	} else if err != nil {
		return err
	}
	p.replaceTree(r.tree)
	p.counts.add(&p.counts.Loads, time.Since(began).Microseconds())
	p.snapshots.sinceLast = r.replayed
	p.logger.Info("loaded the tree", "zxid", r.tree.Zxid(), "znodes", r.tree.Len(), "txns_replayed", r.replayed.txns)
	return nil
}

// replaceTree needs the log and apply stages idle, with no txn waiting in either.
func (p *Pipeline) replaceTree(t *tree.Tree) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.tree, p.digests = t, nil
	p.treeGeneration++
	p.marks.reset(t.Zxid())
}

func (r *recovery) Reset() { r.tree = tree.New(r.p.treeOptions()) }

func (r *recovery) Load(zxid jute.Zxid, sections *bufio.Reader) error {
	loaded, err := tree.Load(r.p.treeOptions(), zxid, sections)
	if err == nil {
		r.tree, r.replayed, r.agreed = loaded, logVolume{}, false
	}
	return err
}

func (r *recovery) Replay(payload []byte, checkDigest bool) error {
	if err := r.txn.Decode(payload); err != nil {
		return err
	}
	x, before := &r.txn, r.tree.Zxid()
	r.tree.Apply(x, &r.effects)
	r.replayed.add(payload)
	if !checkDigest || !x.HasDigest {
		return nil
	}
	// Txns missing from the end of an epoch leave no gap in the zxids. A session's
	// start changes no znode, so a digest that first goes wrong there proves the loss.
	if x.Type == jute.OpCreateSession && x.Zxid.Epoch() > before.Epoch() && r.agreed && x.Digest != r.tree.Digest() {
		return fmt.Errorf("the tree digest shows that txns are missing between %v and %v", before, x.Zxid)
	}
	r.CheckDigest(x.Zxid, x.Digest)
	return nil
}

func (r *recovery) CheckDigest(zxid jute.Zxid, want txn.Digest) {
	r.agreed = r.tree.Digest() == want
	r.p.checkDigest(r.tree, zxid, want)
}

func (r *recovery) Save(write func(storage.Snapshot) error) error {
	view := r.tree.View()
	defer view.Close()
	return write(view)
}

// checkDigest only reports, as Java does: the other side may be the one that is wrong.
func (p *Pipeline) checkDigest(t *tree.Tree, zxid jute.Zxid, want txn.Digest) {
	if got := t.Digest(); got != want {
		count := p.mismatches.Add(1)
		p.warnings.digest.Do(func() {
			p.logger.Error("digest mismatch: this tree differs from that of the server that wrote the txn",
				"zxid", zxid, "theirs", fmt.Sprintf("%#x", want), "ours", fmt.Sprintf("%#x", got), "count", count)
		})
	}
}
