package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"rookery/internal/disk/rebuild"
	"rookery/internal/disk/storage"
	"rookery/internal/disk/vfs"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

func (p *Pipeline) treeOptions() tree.Options {
	return tree.Options{ExtendedTypes: p.config.ExtendedTypes}
}

func (p *Pipeline) openStore(fs vfs.FS) (err error) {
	c := p.config
	p.store, err = storage.Open(storage.Options{
		FS: fs, DataDir: c.DataDir, LogDir: c.DataLogDir, Logger: p.logger, NoSync: c.NoSync, Member: c.Ensemble != nil,
		TrustEmpty: c.TrustEmptySnapshot, NoAutoCreate: c.NoAutoCreate, Compression: c.SnapshotCompression,
		Trailer: p.trailer(), PreAllocBytes: c.PreAllocBytes, FsyncWarning: c.FsyncWarning, OnSync: p.counts.synced,
	})
	return err
}

func (p *Pipeline) trailer() storage.Trailer {
	return storage.Trailer{NoDigest: p.config.NoSnapshotDigest, NoZxid: p.config.NoSnapshotZxid}
}

// recoverTree replaces the tree with what the disk holds.
func (p *Pipeline) recoverTree() error {
	r, began := rebuild.New(p.treeOptions(), p.reportMismatch), time.Now()
	switch err := p.store.Recover(r); {
	case errors.Is(err, storage.ErrNoDatabase) && p.config.Ensemble != nil:
		p.logger.Warn("this server has no data, and will not vote until a leader has sent it some", "reason", err)
	case errors.Is(err, storage.ErrDamaged) && p.config.Ensemble != nil:
		p.logger.Error("this server will neither vote nor serve until a leader has sent it a snapshot; "+
			"if the others cannot elect one, see 'rookery data repair --help'", "reason", err)
		r.Reset()
	case errors.Is(err, storage.ErrDamaged):
		return fmt.Errorf("%w; nothing was changed: put back what is damaged, or see what can be saved with 'rookery data repair %s --log-dir %s'",
			err, p.config.DataDir, cmp.Or(p.config.DataLogDir, p.config.DataDir))
	case err != nil:
		return err
	}
	p.replaceTree(r.Tree())
	p.counts.add(&p.counts.Loads, time.Since(began).Microseconds())
	p.snapshots.sinceLast = logVolume{txns: r.Counts().Txns, bytes: r.Counts().Bytes}
	if p.store.Syncing() {
		p.snapshots.leaderSync = leaderSync{maybeAhead: true, fuzzy: r.Counts().Txns > 0}
	}
	p.logger.Info("loaded the tree", "zxid", r.Tree().Zxid(), "znodes", r.Tree().Len(), "txns_replayed", r.Counts().Txns)
	if p.config.Ensemble == nil && p.store.Syncing() { // No leader will end it.
		p.snapshots.leaderSync = leaderSync{}
		return p.store.EndSync(r.Tree().Zxid())
	}
	return nil
}

// replaceTree needs the log and apply stages idle, with no txn waiting in either.
func (p *Pipeline) replaceTree(t *tree.Tree) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.tree, p.digests = t, nil
	p.treeGeneration++
	p.marks.reset(t.Zxid())
	p.snapshots.loadedAt = t.Zxid()
}

// checkDigest only reports, as Java does: the other side may be the one that is wrong.
func (p *Pipeline) checkDigest(t *tree.Tree, zxid jute.Zxid, want txn.Digest) {
	if got := t.Digest(); got != want {
		p.reportMismatch(rebuild.Mismatch{Zxid: zxid, Recorded: want, Computed: got})
	}
}

func (p *Pipeline) reportMismatch(m rebuild.Mismatch) {
	count := p.mismatches.Add(1)
	p.warnings.digest.Do(func() {
		p.logger.Error("digest mismatch: this tree differs from that of the server that wrote the txn",
			"zxid", m.Zxid, "theirs", fmt.Sprintf("%#x", m.Recorded), "ours", fmt.Sprintf("%#x", m.Computed), "count", count)
	})
}
