package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// Playback is a state, and the txns that the logs hold after it.
type Playback struct {
	// Tree is the caller's to change.
	Tree *tree.Tree
	// MayBeFuzzy says that Tree may hold parts of later txns. Java's snapshots say where they end only since 3.6.
	MayBeFuzzy bool

	source *Source
}

// Playback starts just before the txn from, or for 0 at the oldest snapshot that the logs go on from.
func (s *Source) Playback(from jute.Zxid) (*Playback, error) {
	if s.Lone {
		return nil, errors.New("that takes a data directory, not a single file")
	}
	if len(s.Logs) == 0 {
		return nil, errors.New("there is no txn log here; if the server has a dataLogDir, name that with --log-dir")
	}
	if err := s.CheckSettled(); err != nil {
		return nil, err
	}
	snapshots := slices.Clone(s.Snapshots)
	if from != 0 {
		snapshots = slices.DeleteFunc(snapshots, func(file storage.File) bool { return file.Zxid >= from })
		slices.Reverse(snapshots)
	}
	if first := s.Logs[0].Zxid; first.Counter() == 1 && first.Epoch() <= 1 {
		snapshots = append(snapshots, storage.File{}) // The empty tree.
	}
	for _, file := range snapshots {
		rebuilt := newState()
		var info storage.SnapshotInfo
		var err error
		if file.Path != "" {
			info, err = s.ReadSnapshot(file, rebuilt.Load)
		}
		if err != nil || s.advance(rebuilt, info, max(info.End, from-1), nil) != nil || rebuilt.Tree().Zxid() < info.End {
			continue
		}
		p := &Playback{Tree: rebuilt.Tree(), MayBeFuzzy: file.Path != "" && !info.HasDigest, source: s}
		goesOn := false
		_ = p.Txns(func(x *txn.Txn) bool { // An error leaves goesOn false.
			goesOn = x.Zxid >= from
			return false
		})
		if goesOn {
			return p, nil
		}
	}
	if from != 0 {
		return nil, cmp.Or(s.ctx.Err(), fmt.Errorf("no snapshot and logs here lead to txn %v; 'rookery data verify' says what they hold", from))
	}
	return nil, cmp.Or(s.ctx.Err(), errors.New("the logs go on from none of the snapshots; 'rookery data verify' says what they hold"))
}

// Txns lends visit each txn after Tree's zxid, until it returns false. It fails at a txn that may be missing.
func (p *Playback) Txns(visit func(*txn.Txn) bool) error {
	last := p.Tree.Zxid()
	var damage error // Since the last good record.
	err := p.source.scan(p.source.LogsAfter(last), func(e entry) error {
		if e.txn == nil {
			if !e.Torn && !e.Header {
				damage = cmp.Or(damage, e.damage())
			}
			return nil
		}
		next := e.txn.Zxid
		// A new epoch does not say where the old one ended, and a leader's snapshot holds txns that were never logged here.
		skipped := func(file storage.File) bool { return last < file.Zxid && file.Zxid < next && file.Zxid.Counter() != 0 }
		if next > last+1 && (damage != nil || !txn.Follows(last, next) || slices.ContainsFunc(p.source.Snapshots, skipped)) {
			return errors.Join(fmt.Errorf("txns are missing between %v and %v", last, next), damage)
		}
		damage = nil
		if next <= last {
			return nil
		}
		last = next
		if !visit(e.txn) {
			return errStop
		}
		return nil
	})
	if errors.Is(err, errStop) {
		return nil
	}
	if err == nil && damage != nil {
		return fmt.Errorf("txns may be missing after %v: %w", last, damage)
	}
	return err
}
