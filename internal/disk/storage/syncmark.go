package storage

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"path/filepath"

	"rookery/internal/disk/vfs"
	"rookery/jute"
)

// syncMark says how much of the history is known to have been synced. It tells a torn last write from the loss of
// acknowledged txns, which ZooKeeper's own files cannot. Its file is rewritten after each sync of the log, but is never
// synced itself. So it is exact after the process is killed, and may lag or be missing after a power cut. It is removed
// before any txn that it covers is. The zero value promises nothing.
//
// With a separate dataLogDir, a copy beside the snapshots is rewritten once for each log, so that the loss of that
// whole directory shows.
type syncMark struct {
	log  jute.Zxid // The name of the log that holds last, or 0 if a snapshot does.
	size int64     // Of that log, or 0.
	last jute.Zxid
}

const syncMarkBody = 3 * 8

func (m syncMark) append(out []byte) []byte {
	out = jute.AppendInt64(jute.AppendInt64(jute.AppendInt64(out, m.log), m.size), m.last)
	return binary.BigEndian.AppendUint64(out, checksum(out[len(out)-syncMarkBody:]))
}

// syncMarkPaths lists the copy first, if there is one, because the copy must be removed first.
func (s *Store) syncMarkPaths() (paths []string) {
	for _, dir := range s.dirs() {
		paths = append(paths, filepath.Join(dir, syncMarkName))
	}
	return paths
}

// readSyncMark returns the later of the mark and its copy, and whether there is only the copy.
func (s *Store) readSyncMark() (latest syncMark, onlyCopy bool, err error) {
	for _, path := range s.syncMarkPaths() {
		p, err := s.readSmallFile(path)
		if unlessMissing(err) != nil {
			return syncMark{}, false, err
		}
		onlyCopy = len(p) != syncMarkBody+8 || binary.BigEndian.Uint64(p[syncMarkBody:]) != checksum(p[:syncMarkBody])
		d := jute.NewDecoder(p)
		mark := syncMark{log: jute.Zxid(d.Int64()), size: d.Int64(), last: jute.Zxid(d.Int64())}
		if !onlyCopy && mark.last >= latest.last {
			latest = mark
		}
	}
	return latest, onlyCopy, nil
}

func (s *Store) removeSyncMark() error {
	for _, path := range s.syncMarkPaths() {
		if err := s.remove(path); err != nil {
			return err
		}
	}
	return nil
}

// markSynced records a history that is durable. A failure only leaves the mark lagging.
func (s *Store) markSynced(c *catalog) {
	if c.Last() == 0 || s.options.NoSync {
		return
	}
	mark := syncMark{log: c.indexed.log, last: c.Last()}
	for _, path := range s.syncMarkPaths() {
		_ = s.overwrite(path, mark.append(nil), false)
	}
}

func (s *Store) openOrCreate(path string) (vfs.File, error) {
	file, err := s.fs.OpenWrite(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s.fs.Create(path)
	}
	return file, err
}

// overwrite writes a file in place. The content has one length, within a sector, so it is never torn.
func (s *Store) overwrite(path string, content []byte, durably bool) error {
	file, err := s.openOrCreate(path)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(content, 0)
	if err == nil && durably {
		err = errors.Join(file.Sync(), s.fs.SyncDir(filepath.Dir(path)))
	}
	return errors.Join(err, file.Close())
}
