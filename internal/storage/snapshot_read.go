package storage

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"rookery/internal/txn"
	"rookery/jute"
)

// A snapshot is a header, the State's sections and a trailer. The trailer is a
// seal, then optionally a digest and a seal, then optionally a zxid and a seal.
const (
	snapshotHeader = "ZKSN\x00\x00\x00\x02\xff\xff\xff\xff\xff\xff\xff\xff"
	sealEnd        = "\x00\x00\x00\x01/"
	sealSize       = 8 + len(sealEnd)
	digestSize     = 8 + 4 + 8

	bareTrailer   = sealSize
	digestTrailer = bareTrailer + digestSize + sealSize
	fullTrailer   = digestTrailer + 8 + sealSize
)

// unknownEnd is the end of a snapshot written with digests turned off.
const unknownEnd = endOfHistory

var errBadSeal = errors.New("snapshot is incomplete or fails its checksum")

// snapshotInfo describes a snapshot whose seals are good.
type snapshotInfo struct {
	dataFile
	// end is the last txn that it may hold part of. It is above the zxid in the
	// name if Java applied txns while writing it.
	end       jute.Zxid
	digest    txn.Digest // Of the tree at end, if hasDigest.
	hasDigest bool
}

// verdict is the outcome of reading a snapshot.
type verdict struct {
	info snapshotInfo
	err  error
}

func appendSeal(out []byte, sum adler) []byte {
	return append(binary.BigEndian.AppendUint64(out, uint64(sum)), sealEnd...)
}

// inspect verifies a snapshot that other files are about to be given up for.
// The caller syncs it too, since Java does not sync its own.
func (s *Store) inspect(file dataFile) (snapshotInfo, error) {
	info, err := s.readSnapshot(file, nil)
	if err != nil {
		return info, err
	}
	if known, ok := s.verdicts[file.path]; ok {
		return known.info, known.err // Recovery may know more than the seals show.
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
	return describe(file, trailer), nil
}

// decodeSnapshot is readSnapshot for any stream. It returns the trailer.
func decodeSnapshot(from io.Reader, format codec, zxid jute.Zxid, load func(jute.Zxid, *bufio.Reader) error) ([]byte, error) {
	plain, err := format.reader(from)
	if err != nil {
		return nil, err
	}
	sealed := &sealReader{from: plain, sum: adlerStart}
	in := bufio.NewReaderSize(sealed, readBufferSize)
	var header [len(snapshotHeader)]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return nil, fmt.Errorf("reading the header: %w", err)
	}
	if string(header[:magicSize]) != snapshotHeader[:magicSize] {
		return nil, errors.New("not the header of a snapshot")
	}
	if load != nil {
		if err := load(zxid, in); err != nil {
			return nil, fmt.Errorf("offset %d: %w", sealed.count-int64(in.Buffered()), err)
		}
	}
	left, err := in.Discard(math.MaxInt)
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	trailer := sealed.trailer()
	if trailer == nil || (load != nil && left != len(trailer)) {
		return nil, fmt.Errorf("offset %d: %w", sealed.count, errBadSeal)
	}
	return trailer, nil
}

func describe(file dataFile, trailer []byte) snapshotInfo {
	info := snapshotInfo{dataFile: file, end: file.zxid}
	if len(trailer) == bareTrailer {
		if file.zxid != 0 { // The first snapshot is written before any txn.
			info.end = unknownEnd
		}
		return info
	}
	d := jute.NewDecoder(trailer[sealSize:])
	end, version, digest := jute.Zxid(d.Int64()), d.Int32(), txn.Digest(d.Int64())
	// Java gives zxid 0 when it has applied no txn to this tree, and the last
	// real txn when the name is an epoch's start.
	if end != 0 && end >= file.zxid {
		info.end, info.digest, info.hasDigest = end, digest, version == txn.DigestVersion
	}
	return info
}

// sealReader sums a stream except for its last bytes, so that the seals can be
// checked without knowing beforehand where the sections end.
type sealReader struct {
	from  io.Reader
	count int64
	sum   adler  // Of everything before last.
	last  []byte // Up to fullTrailer bytes.
}

func (r *sealReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.count += int64(n)
	fresh := p[:n]
	if n > fullTrailer {
		r.sum = r.sum.update(r.last).update(fresh[:n-fullTrailer])
		r.last, fresh = r.last[:0], fresh[n-fullTrailer:]
	}
	r.last = append(r.last, fresh...)
	if extra := len(r.last) - fullTrailer; extra > 0 {
		r.sum = r.sum.update(r.last[:extra])
		r.last = slices.Delete(r.last, 0, extra)
	}
	return n, err
}

// trailer returns the longest trailer whose seals are all good, or nil.
func (r *sealReader) trailer() []byte {
	sealedAt := func(end int) bool {
		start := end - sealSize
		return bytes.Equal(r.last[start:end], appendSeal(nil, r.sum.update(r.last[:start])))
	}
	sizes := []int{bareTrailer, digestTrailer, fullTrailer}
	for i, size := range slices.Backward(sizes) {
		start := len(r.last) - size
		if start >= 0 && !slices.ContainsFunc(sizes[:i+1], func(end int) bool { return !sealedAt(start + end) }) {
			return r.last[start:]
		}
	}
	return nil
}
