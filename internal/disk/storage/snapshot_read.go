package storage

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strings"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// A snapshot is a header, the State's sections and a trailer.
const snapshotHeader = "ZKSN\x00\x00\x00\x02\xff\xff\xff\xff\xff\xff\xff\xff"

// unknownEnd is the end of a snapshot whose trailer names no zxid.
const unknownEnd = endOfHistory

// snapshotInfo describes a snapshot whose seals are good.
type snapshotInfo struct {
	dataFile
	// end is the last txn that it may hold part of. It is above the zxid in the
	// name if Java applied txns while writing it.
	end       jute.Zxid
	digest    txn.Digest // Of the tree at end, if hasDigest.
	hasDigest bool
	trailer   Trailer
}

// base returns the History.Base of a history that begins with this snapshot. If the snapshot is fuzzy and its end is
// unknown, recovery has already raised the base past that end.
func (i snapshotInfo) base() jute.Zxid {
	if i.end == unknownEnd {
		return i.zxid
	}
	return i.end
}

// snapshotCheck is the outcome of reading a snapshot.
type snapshotCheck struct {
	info snapshotInfo
	err  error
}

// inspect verifies a snapshot before other files are removed in reliance on it. The caller must sync it too, since Java
// does not sync its snapshots.
func (s *Store) inspect(file dataFile) (snapshotInfo, error) {
	info, err := s.readSnapshot(file, nil)
	if err != nil {
		return info, err
	}
	if known, ok := s.checked[file.path]; ok {
		return s.allowForFuzziness(known.info), known.err // Recovery may know more than the seals show.
	}
	return info, nil
}

// readSnapshot verifies a file, in one pass with load unless that is nil.
func (s *Store) readSnapshot(file dataFile, load func(jute.Zxid, *bufio.Reader) error) (snapshotInfo, error) {
	f, err := s.fs.Open(file.path)
	if err != nil {
		return snapshotInfo{}, err
	}
	defer f.Close()
	format, known := codecs[strings.TrimPrefix(filepath.Ext(file.path), ".")]
	if !known {
		format = codecs[""]
	}
	trailer, err := decodeSnapshot(io.NewSectionReader(f, 0, math.MaxInt64), format, file.zxid, load)
	if err != nil {
		return snapshotInfo{}, err
	}
	return s.allowForFuzziness(describe(file, trailer)), nil
}

// decodeSnapshot is readSnapshot for any stream. It returns the trailer.
func decodeSnapshot(from io.Reader, format codec, zxid jute.Zxid, load func(jute.Zxid, *bufio.Reader) error) (parsedTrailer, error) {
	plain, err := format.reader(from)
	if err != nil {
		return parsedTrailer{}, err
	}
	sealed := &sealReader{from: plain, sum: adlerStart}
	in := bufio.NewReaderSize(sealed, readBufferSize)
	var header [len(snapshotHeader)]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return parsedTrailer{}, fmt.Errorf("reading the header: %w", err)
	}
	if string(header[:magicSize]) != snapshotHeader[:magicSize] {
		return parsedTrailer{}, errors.New("not the header of a snapshot")
	}
	if load != nil {
		if err := load(zxid, in); err != nil {
			return parsedTrailer{}, fmt.Errorf("offset %d: %w", sealed.count-int64(in.Buffered()), err)
		}
	}
	left, err := in.Discard(math.MaxInt)
	if !errors.Is(err, io.EOF) {
		return parsedTrailer{}, err
	}
	trailer, found := sealed.parseTrailer()
	if !found || (load != nil && left != trailer.size) {
		return parsedTrailer{}, fmt.Errorf("offset %d: %w", sealed.count, errBadSeal)
	}
	return trailer, nil
}

func describe(file dataFile, trailer parsedTrailer) snapshotInfo {
	info := snapshotInfo{dataFile: file, end: file.zxid, trailer: trailer.Trailer}
	switch {
	case !trailer.NoDigest:
		// Java gives zxid 0 when it has applied no txn to this tree, and the last
		// real txn when the name is an epoch's start.
		if end := trailer.digestZxid; end != 0 && end >= file.zxid {
			info.end, info.digest, info.hasDigest = end, trailer.digest, trailer.digestVersion == txn.DigestVersion
		}
	case !trailer.NoZxid && (trailer.lastZxid == file.zxid || trailer.lastZxid.Counter() != 0): // A later epoch's start names no txn.
		info.end = max(info.end, trailer.lastZxid)
	case file.zxid != 0: // The first snapshot is written before any txn.
		info.end = unknownEnd
	}
	return info
}
