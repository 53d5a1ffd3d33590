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

// base is where a history starts that begins with this snapshot. If its end is unknown
// and it is fuzzy, recovery has raised the base past that end already.
func (i snapshotInfo) base() jute.Zxid {
	if i.end == unknownEnd {
		return i.zxid
	}
	return i.end
}

// verdict is the outcome of reading a snapshot.
type verdict struct {
	info snapshotInfo
	err  error
}

// inspect verifies a snapshot that other files are about to be given up for.
// The caller syncs it too, since Java does not sync its own.
func (s *Store) inspect(file dataFile) (snapshotInfo, error) {
	info, err := s.readSnapshot(file, nil)
	if err != nil {
		return info, err
	}
	if known, ok := s.verdicts[file.path]; ok {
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
func decodeSnapshot(from io.Reader, format codec, zxid jute.Zxid, load func(jute.Zxid, *bufio.Reader) error) (ending, error) {
	plain, err := format.reader(from)
	if err != nil {
		return ending{}, err
	}
	sealed := &sealReader{from: plain, sum: adlerStart}
	in := bufio.NewReaderSize(sealed, readBufferSize)
	var header [len(snapshotHeader)]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return ending{}, fmt.Errorf("reading the header: %w", err)
	}
	if string(header[:magicSize]) != snapshotHeader[:magicSize] {
		return ending{}, errors.New("not the header of a snapshot")
	}
	if load != nil {
		if err := load(zxid, in); err != nil {
			return ending{}, fmt.Errorf("offset %d: %w", sealed.count-int64(in.Buffered()), err)
		}
	}
	left, err := in.Discard(math.MaxInt)
	if !errors.Is(err, io.EOF) {
		return ending{}, err
	}
	trailer, found := sealed.ending()
	if !found || (load != nil && left != trailer.size) {
		return ending{}, fmt.Errorf("offset %d: %w", sealed.count, errBadSeal)
	}
	return trailer, nil
}

func describe(file dataFile, trailer ending) snapshotInfo {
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
