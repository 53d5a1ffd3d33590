package storage

import (
	"bufio"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// Export writes snap as an uncompressed snapshot file.
func Export(to io.Writer, snap Snapshot, trailer Trailer) error {
	return encodeSnapshot(to, snap, codecs[""], trailer)
}

// Import gives load the sections of a snapshot file's content, compressed or not, and then
// verifies it. It returns the newest zxid that the trailer names, which may be none.
func Import(from io.Reader, load func(sections *bufio.Reader) error) (jute.Zxid, error) {
	info, err := ReadBackup(from, load)
	return info.End, err
}

// ReadBackup is Import for a caller that also wants the trailer's digest. With a nil load it only verifies.
func ReadBackup(from io.Reader, load func(sections *bufio.Reader) error) (SnapshotInfo, error) {
	in := bufio.NewReader(from)
	first, _ := in.Peek(len(snappyHeader)) // The error comes again when the header is read.
	format := codecs[""]
	if strings.HasPrefix(string(first), "\x1f\x8b") {
		format = codecs["gz"]
	} else if string(first) == snappyHeader {
		format = codecs["snappy"]
	}
	var loadAt func(jute.Zxid, *bufio.Reader) error
	if load != nil {
		loadAt = func(_ jute.Zxid, sections *bufio.Reader) error { return load(sections) }
	}
	trailer, err := decodeSnapshot(in, format, 0, loadAt)
	hasDigest := trailer.digestZxid != 0 && trailer.digestVersion == txn.DigestVersion
	return SnapshotInfo{End: max(trailer.digestZxid, trailer.lastZxid), Digest: trailer.digest, HasDigest: hasDigest}, err
}

// NewestSnapshot returns an empty path if there is none.
func (s *Store) NewestSnapshot() (path string, zxid jute.Zxid, err error) {
	snapshots, err := s.list(s.snapDir, snapshotPrefix)
	if len(snapshots) == 0 {
		return "", 0, err
	}
	newest := snapshots[len(snapshots)-1]
	return newest.path, newest.zxid, err
}

// DirSizes returns the length of all files in the snapshots' directory, and in the logs'.
func (s *Store) DirSizes() (snapshots, logs int64, err error) {
	snapshots, snapErr := s.dirSize(s.snapDir)
	logs, logErr := s.dirSize(s.logDir)
	return snapshots, logs, errors.Join(snapErr, logErr)
}

func (s *Store) dirSize(dir string) (total int64, err error) {
	names, err := s.fs.List(dir)
	for _, name := range slices.DeleteFunc(names, isAside) {
		file, openErr := s.fs.Open(filepath.Join(dir, name))
		if openErr != nil {
			err = errors.Join(err, unlessMissing(openErr)) // A purge may have removed it.
			continue
		}
		size, sizeErr := file.Size()
		total, err = total+size, errors.Join(err, sizeErr, file.Close())
	}
	return total, err
}
