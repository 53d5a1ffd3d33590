package datadir

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"time"

	"rookery/internal/disk/rebuild"
	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/jute"
)

// State is the tree at one moment.
type State struct {
	Tree *tree.Tree
	// Time is that of its last txn, or zero if the files do not have that txn.
	Time time.Time
	// Doubt, if not nil, says why the tree may not be what the server had.
	Doubt error
}

// String names the state for the operator.
func (s *State) String() string {
	if s.Time.IsZero() {
		return s.Tree.Zxid().String()
	}
	return stamp{s.Tree.Zxid(), s.Time}.String()
}

// Load rebuilds the tree from a data directory, from a snapshot file, or from a snapshot file and the later logs in
// LogDir. It gives exactly the moment that was asked for, or fails. The directory's server may be running.
func Load(ctx context.Context, options Options, at Moment) (*State, error) {
	info, err := os.Stat(options.Path)
	if err != nil {
		return nil, err
	}
	open := Open
	switch {
	case info.IsDir():
	case options.LogDir != "":
		open = openBackupWithLogs
	default:
		state, err := loadBackup(ctx, options)
		if err == nil && !at.IsEnd() && at != AtZxid(state.Tree.Zxid()) {
			return nil, fmt.Errorf("it holds only the state of %v; to go on from there to a later one, name a server's logs with --log-dir", state)
		}
		return state, err
	}
	return loadFromGrowing(func() (*Source, error) { return open(ctx, options) }, at, !info.IsDir())
}

// loadFromGrowing allows for a running server. The end of its log looks damaged if it is written between two reads, and
// a purge may take a file away. So a failure counts only if the logs have not grown meanwhile, or if it comes again and again.
func loadFromGrowing(open func() (*Source, error), at Moment, fromBackup bool) (*State, error) {
	const attempts = 4
	var failure error
	var lastEnd jute.Zxid
	for range attempts {
		s, err := open()
		if err != nil {
			return nil, err
		}
		end, err := s.findCrossing(func(stamp) bool { return false })
		if errors.Is(err, fs.ErrNotExist) {
			failure, lastEnd = err, -1
			continue
		}
		if err != nil {
			return nil, err
		}
		if failure != nil && end.before.zxid == lastEnd {
			break
		}
		lastEnd = end.before.zxid
		if failure != nil && at.IsEnd() {
			at = AtZxid(lastEnd)
		}
		state, err := s.load(at, fromBackup)
		if err == nil {
			return state, nil
		}
		failure = err
	}
	return nil, failure
}

func (s *Source) load(at Moment, fromBackup bool) (_ *State, err error) {
	zxid := Newest
	switch {
	case at.hasZxid:
		zxid = at.zxid
	case at.IsTime():
		zxid, err = s.zxidAt(at.time)
	case fromBackup:
		zxid, err = s.lastLogged()
	}
	if err != nil {
		return nil, err
	}
	rebuilt, err := s.stateAt(zxid)
	if err != nil {
		return nil, err
	}
	if doubt := digestProblem(rebuilt); doubt != nil && fromBackup {
		return nil, fmt.Errorf("the logs do not continue this backup: %w", doubt)
	}
	return s.stateOf(rebuilt)
}

func (s *Source) stateOf(rebuilt *rebuild.Tree) (*State, error) {
	state := &State{Tree: rebuilt.Tree(), Doubt: digestProblem(rebuilt)}
	c, err := s.findCrossing(func(x stamp) bool { return x.zxid > state.Tree.Zxid() })
	if c.before.zxid == state.Tree.Zxid() {
		state.Time = c.before.time
	}
	return state, err
}

// lastLogged returns the end of the logs, or of the newest snapshot if that is later.
func (s *Source) lastLogged() (jute.Zxid, error) {
	c, err := s.findCrossing(func(stamp) bool { return false })
	if err == nil && c.damage != nil {
		err = fmt.Errorf("%w; --at %v stops before that", c.damage, c.before.zxid)
	}
	return max(c.before.zxid, s.Synced, s.Snapshots[len(s.Snapshots)-1].Zxid), err
}

// LoadApplied rebuilds the state of a running server that has reported a zxid, and leaves out the later txns in its
// log, which may not be committed. The start of an epoch stands for the last txn before it.
func LoadApplied(ctx context.Context, options Options, applied jute.Zxid) (*State, error) {
	s, err := Open(ctx, options)
	if err != nil {
		return nil, err
	}
	if applied.Counter() == 0 {
		last, err := s.findCrossing(func(x stamp) bool { return x.zxid > applied })
		if err != nil {
			return nil, err
		}
		newest := last.before.zxid
		for _, file := range s.Snapshots {
			if file.Zxid <= applied {
				newest = max(newest, file.Zxid)
			}
		}
		applied = newest
	}
	return s.load(AtZxid(applied), false)
}

// readBackup reads a snapshot file of any name, compressed or not.
func readBackup(ctx context.Context, options Options, load func(*bufio.Reader) error) (storage.SnapshotInfo, error) {
	file, err := watchedFS{ctx: ctx, progress: options.Progress}.Open(options.Path)
	if err != nil {
		return storage.SnapshotInfo{}, err
	}
	defer file.Close()
	return storage.ReadBackup(io.NewSectionReader(file, 0, math.MaxInt64), load)
}

func loadBackup(ctx context.Context, options Options) (*State, error) {
	state := new(State)
	info, err := readBackup(ctx, options, func(sections *bufio.Reader) (err error) {
		state.Tree, err = tree.Load(treeOptions, 0, sections)
		return err
	})
	if err != nil {
		return nil, err
	}
	state.Tree.Rebase(info.End)
	if info.HasDigest && info.Digest != state.Tree.Digest() {
		state.Doubt = errors.New("the snapshot differs from its digest. Java writes such a one under load, and it holds parts of some txns " +
			"without the rest; with the server's logs, it gives an exact state")
	}
	return state, nil
}

// openBackupWithLogs makes a Source of one snapshot file and the logs of a directory.
func openBackupWithLogs(ctx context.Context, options Options) (*Source, error) {
	lone, err := Open(ctx, Options{Path: options.Path})
	if err != nil {
		return nil, err
	}
	info, err := readBackup(ctx, options, nil)
	if err != nil {
		return nil, err
	}
	// Java's snapshot is named for the txn at which it was begun, and the replay must start there.
	backup := storage.File{Path: options.Path, Zxid: info.End}
	if len(lone.Snapshots) > 0 && lone.Snapshots[0].Zxid != 0 {
		backup = lone.Snapshots[0]
	}
	s, err := Open(ctx, Options{Path: options.LogDir, Progress: options.Progress})
	if err != nil {
		return nil, err
	}
	if len(s.Logs) == 0 {
		return nil, fmt.Errorf("%s holds no txn log", options.LogDir)
	}
	// The directory's own snapshots would take the backup's place.
	s.Snapshots = []storage.File{backup}
	return s, nil
}
