package storage

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"path/filepath"

	"rookery/internal/vfs"
	"rookery/jute"
)

// syncMark says how much of the newest log is known to have been synced, which
// ZooKeeper's format has no place for. It is rewritten after each sync and never
// synced itself, so it is exact after a kill, and may lag or be missing after a
// power cut. It only ever makes recovery stricter. The zero value knows nothing.
type syncMark struct {
	log  jute.Zxid // The log's name.
	size int64
	last jute.Zxid
}

const syncMarkBody = 3 * 8

func (m syncMark) append(out []byte) []byte {
	out = jute.AppendInt64(jute.AppendInt64(jute.AppendInt64(out, m.log), m.size), m.last)
	return binary.BigEndian.AppendUint64(out, checksum(out[len(out)-syncMarkBody:]))
}

func (s *Store) syncMarkPath() string { return filepath.Join(s.logDir, syncMarkName) }

func (s *Store) readSyncMark() (syncMark, error) {
	p, err := s.readSmallFile(s.syncMarkPath())
	if len(p) != syncMarkBody+8 || binary.BigEndian.Uint64(p[syncMarkBody:]) != checksum(p[:syncMarkBody]) {
		return syncMark{}, unlessMissing(err)
	}
	d := jute.NewDecoder(p)
	return syncMark{log: jute.Zxid(d.Int64()), size: d.Int64(), last: jute.Zxid(d.Int64())}, nil
}

// openSyncMark comes before the creation of the log named next.
func (s *Store) openSyncMark(next jute.Zxid) (vfs.File, error) {
	old, err := s.readSyncMark()
	if err != nil {
		return nil, err
	}
	path := s.syncMarkPath()
	if old.log >= next {
		// It speaks of a log that was removed by hand, whose name may come again.
		if err := s.fs.Remove(path); err != nil {
			return nil, err
		}
		if err := s.fs.SyncDir(s.logDir); err != nil {
			return nil, err
		}
	}
	file, err := s.fs.OpenWrite(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s.fs.Create(path)
	}
	return file, err
}
