package storage

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"rookery/internal/disk/vfs"
	"rookery/jute"
)

// File is a snapshot or a log. Zxid is the one in its name, or 0.
type File struct {
	Path string
	Zxid jute.Zxid
}

// Offline reads a server's files for a tool. It takes no lock and changes nothing.
type Offline struct {
	// Snapshots and Logs are oldest first.
	Snapshots, Logs []File
	// Lone is whether one file was named, and not a directory.
	Lone bool
	// Synced is a txn that the logs are known to have held, or 0.
	Synced jute.Zxid
	// Trailer is that of the last usable snapshot that was read.
	Trailer Trailer

	store *Store
}

// OpenOffline finds the files. path is a dataDir, its version-2 folder or a
// single file. logDir is empty unless the logs lie elsewhere.
func OpenOffline(files vfs.FS, path, logDir string) (*Offline, error) {
	s := &Store{fs: files, log: slog.New(slog.DiscardHandler), checked: map[string]snapshotCheck{}}
	o := &Offline{store: s}
	var err error
	s.snapDir, err = s.findVersionDir(path)
	if err != nil {
		if logDir != "" || errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		return o, o.openLone(path)
	}
	s.logDir, err = s.findVersionDir(cmp.Or(logDir, path))
	if err != nil {
		return nil, err
	}
	if same, _ := files.SameDir(s.snapDir, s.logDir); same {
		s.logDir = s.snapDir
	}
	s.options.LogDir = filepath.Dir(s.logDir)
	snapshots, logs, err := s.listHistory()
	if err != nil {
		return nil, err
	}
	if len(snapshots)+len(logs) == 0 {
		return nil, fmt.Errorf("%s holds no snapshot and no txn log", s.snapDir)
	}
	for _, file := range snapshots {
		if _, finished := codecs[file.suffix]; finished {
			o.Snapshots = append(o.Snapshots, File{file.path, file.zxid})
		}
	}
	for _, file := range logs {
		o.Logs = append(o.Logs, File{file.path, file.zxid})
	}
	mark, _, err := s.readSyncMark()
	o.Synced = mark.last
	return o, errors.Join(err, s.loadFuzzyRange())
}

func (s *Store) findVersionDir(dir string) (string, error) {
	names, err := s.fs.List(dir)
	if slices.Contains(names, versionDir) {
		return filepath.Join(dir, versionDir), nil
	}
	return dir, err
}

func (o *Offline) openLone(path string) error {
	start, err := o.store.readSmallFile(path)
	prefix, rest, _ := strings.Cut(filepath.Base(path), ".")
	file := File{Path: path}
	if zxid, _, ok := cutZxid(rest); ok && (prefix+"." == logPrefix || prefix+"." == snapshotPrefix) {
		file.Zxid = zxid
	}
	o.Lone = true
	if prefix+"." == logPrefix || strings.HasPrefix(string(start), logHeader[:magicSize]) {
		o.Logs = []File{file}
	} else {
		o.Snapshots = []File{file}
	}
	return err
}

// ReadSnapshot gives a snapshot's sections to load, as State.Load, and verifies the file.
func (o *Offline) ReadSnapshot(file File, load func(jute.Zxid, *bufio.Reader) error) (SnapshotInfo, error) {
	info, err := o.store.readSnapshot(dataFile{path: file.Path, zxid: file.Zxid}, load)
	if err == nil {
		o.Trailer = info.trailer
	}
	if info.end == unknownEnd {
		info.end = file.Zxid
	}
	return SnapshotInfo{End: info.end, Digest: info.digest, HasDigest: info.hasDigest}, err
}

// LogsAfter leaves out the logs that hold nothing above zxid.
func (o *Offline) LogsAfter(zxid jute.Zxid) []File {
	var logs []dataFile
	for _, log := range o.Logs {
		logs = append(logs, dataFile{path: log.Path, zxid: log.Zxid})
	}
	return o.Logs[len(logs)-len(o.store.neededLogs(logs, zxid)):]
}

// Rehearse rebuilds state as Recover would, but writes nothing. It returns the error with which Recover would refuse
// the files.
func (o *Offline) Rehearse(state State) error {
	if err := o.store.checkLayout(); err != nil {
		return err
	}
	w, err := o.store.replay(state)
	if err == nil {
		o.Trailer = w.from.trailer
	}
	return err
}

// CheckSettled returns an error if the files are about to be replaced by a leader's snapshot.
func (o *Offline) CheckSettled() error {
	pending, err := o.store.listPending()
	if len(pending) > 0 {
		return fmt.Errorf("%s is replacing the other files; start Rookery once to let it finish", pending[0].path)
	}
	return err
}

// LastEpoch returns the highest epoch that the files mention.
func (o *Offline) LastEpoch() (jute.Epoch, error) { return o.store.LastEpoch() }

// IsMember reports whether the files are those of a member of an ensemble.
func (o *Offline) IsMember() bool {
	_, found, _ := o.store.readEpoch(acceptedEpochName, 0)
	return found
}

// SnapshotPath returns where a dataDir keeps its uncompressed snapshot at zxid.
func SnapshotPath(dataDir string, zxid jute.Zxid) string {
	return newDataFile(filepath.Join(dataDir, versionDir), snapshotPrefix, zxid, "").path
}
