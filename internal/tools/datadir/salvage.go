package datadir

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"rookery/internal/disk/rebuild"
	"rookery/internal/disk/storage"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// Newest stands for the end of the history.
const Newest jute.Zxid = math.MaxInt64

var errStop = errors.New("the scan has gone far enough")

// salvage returns the newest state, not above through, that the files prove to
// have existed. It never steps over a lost txn: what follows may depend on it.
func (s *Source) salvage(through jute.Zxid) (*rebuild.Tree, error) {
	rebuilt, err := s.replayThrough(through)
	if lost, is := errors.AsType[*rebuild.LostTxnsError](err); is { // The tree has gone past the loss by then.
		return s.replayThrough(lost.After)
	}
	return rebuilt, err
}

func (s *Source) replayThrough(through jute.Zxid) (*rebuild.Tree, error) {
	if err := s.CheckSettled(); err != nil {
		return nil, err
	}
	rebuilt := newState()
	var unusable []jute.Zxid
	for _, file := range slices.Backward(s.Snapshots) {
		if file.Zxid > through {
			continue
		}
		info, err := s.ReadSnapshot(file, rebuilt.Load)
		if err != nil {
			unusable = append(unusable, file.Zxid)
			continue
		}
		if err := s.advance(rebuilt, info, through, unusable); err != nil {
			return nil, err
		}
		// One of Java's snapshots is no state at all until the logs have led to its end.
		if rebuilt.Tree().Zxid() >= info.End {
			return rebuilt, nil
		}
		unusable = append(unusable, file.Zxid)
	}
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	if len(s.Logs) == 0 || s.Logs[0].Zxid.Counter() != 1 || s.Logs[0].Zxid.Epoch() > 1 {
		err := errors.New("no snapshot is usable and old enough, and the logs do not go back to the first txn")
		if len(s.Snapshots) > 0 && s.Snapshots[0].Zxid > through {
			err = fmt.Errorf("%w; the oldest snapshot is of %v, so use a backup for an earlier state", err, s.Snapshots[0].Zxid)
		}
		return nil, err
	}
	rebuilt.Reset()
	return rebuilt, s.advance(rebuilt, storage.SnapshotInfo{}, through, unusable)
}

// advance applies the logs to a loaded snapshot for as long as nothing is missing.
func (s *Source) advance(rebuilt *rebuild.Tree, from storage.SnapshotInfo, through jute.Zxid, unusable []jute.Zxid) error {
	damaged := false // Since the last good record.
	err := s.scan(s.LogsAfter(rebuilt.Tree().Zxid()), func(e entry) error {
		if e.txn == nil {
			damaged = damaged || (!e.Torn && !e.Header)
			return nil
		}
		last, next := rebuilt.Tree().Zxid(), e.txn.Zxid
		// A new epoch does not say where the old one ended. Damage may hide its last
		// txns, and a leader's snapshot may hold some that were never logged here.
		doubtful := next != last+1 && (damaged || slices.ContainsFunc(unusable, func(z jute.Zxid) bool { return last < z && z < next }))
		damaged = false
		switch {
		case next <= last:
			return nil
		case next > through || doubtful || !txn.Follows(last, next):
			return errStop
		}
		return from.Replay(rebuilt, last, e.Payload)
	})
	from.Finish(rebuilt, rebuilt.Tree().Zxid())
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// stateAt returns the tree at a zxid, as a server would have it.
func (s *Source) stateAt(at jute.Zxid) (*rebuild.Tree, error) {
	rebuilt := newState()
	switch {
	case s.Lone && (len(s.Snapshots) == 0 || at != Newest):
		return nil, errors.New("that takes a data directory, not a single file")
	case s.Lone:
		_, err := s.ReadSnapshot(s.Snapshots[0], rebuilt.Load)
		return rebuilt, err
	case at == Newest:
		if err := errors.Join(s.CheckSettled(), s.Rehearse(rebuilt)); err != nil {
			return nil, fmt.Errorf("%w; 'rookery data repair' finds the last good zxid, which --at can show", err)
		}
		return rebuilt, nil
	}
	rebuilt, err := s.salvage(at)
	if err == nil && rebuilt.Tree().Zxid() != at {
		err = fmt.Errorf("the files do not lead to %v; the nearest state before it is %v", at, rebuilt.Tree().Zxid())
	}
	return rebuilt, err
}
