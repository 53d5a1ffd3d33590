package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// A seal is the checksum of all bytes before it, followed by the string "/". A snapshot's trailer is a seal, then
// optionally a digest and a seal, then optionally a zxid and a seal.
const (
	sealEnd    = "\x00\x00\x00\x01/"
	sealSize   = 8 + len(sealEnd)
	digestSize = 8 + 4 + 8
	zxidSize   = 8

	longestTrailer = sealSize + digestSize + sealSize + zxidSize + sealSize
)

var errBadSeal = errors.New("snapshot is incomplete or fails its checksum")

// Trailer says which optional parts are left out of the end of a snapshot. They must match the settings of any Java 3.9
// server that will read it (digest.enabled and serializeLastProcessedZxid.enabled), because Java reads the parts that
// its settings name, whether or not they are there.
type Trailer struct{ NoDigest, NoZxid bool }

// trailers has every form, longest first.
var trailers = []Trailer{{}, {NoZxid: true}, {NoDigest: true}, {NoDigest: true, NoZxid: true}}

// parts returns what comes before each seal.
func (t Trailer) parts(zxid jute.Zxid, digest txn.Digest) [][]byte {
	parts := [][]byte{nil}
	if !t.NoDigest {
		parts = append(parts, txn.AppendDigest(jute.AppendInt64(nil, zxid), digest))
	}
	if !t.NoZxid {
		parts = append(parts, jute.AppendInt64(nil, zxid))
	}
	return parts
}

// encode returns the trailer of snap. sum is the checksum of all that comes before it.
func (t Trailer) encode(sum adler, snap Snapshot) (out []byte) {
	for _, part := range t.parts(snap.Zxid(), snap.Digest()) {
		out = append(out, part...)
		out = appendSeal(out, sum.update(out))
	}
	return out
}

func appendSeal(out []byte, sum adler) []byte {
	return append(binary.BigEndian.AppendUint64(out, uint64(sum)), sealEnd...)
}

// parsedTrailer is a trailer as it was read. What it leaves out is zero.
type parsedTrailer struct {
	Trailer
	size                 int
	digestZxid, lastZxid jute.Zxid
	digestVersion        int32
	digest               txn.Digest
}

// sealReader sums a stream except for its last bytes, so that the seals can be
// checked without knowing beforehand where the sections end.
type sealReader struct {
	from  io.Reader
	count int64
	sum   adler  // Of everything before last.
	last  []byte // Up to longestTrailer bytes.
}

func (r *sealReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.count += int64(n)
	fresh := p[:n]
	if n > longestTrailer {
		r.sum = r.sum.update(r.last).update(fresh[:n-longestTrailer])
		r.last, fresh = r.last[:0], fresh[n-longestTrailer:]
	}
	r.last = append(r.last, fresh...)
	if extra := len(r.last) - longestTrailer; extra > 0 {
		r.sum = r.sum.update(r.last[:extra])
		r.last = slices.Delete(r.last, 0, extra)
	}
	return n, err
}

// parseTrailer returns the longest trailer whose seals are all good.
func (r *sealReader) parseTrailer() (e parsedTrailer, found bool) {
	for _, form := range trailers {
		e.size = r.sealedSize(form)
		if e.size == 0 {
			continue
		}
		e.Trailer = form
		if !form.NoDigest {
			d := jute.NewDecoder(r.last[len(r.last)-e.size+sealSize:])
			e.digestZxid, e.digestVersion, e.digest = jute.Zxid(d.Int64()), d.Int32(), txn.Digest(d.Int64())
		}
		if !form.NoZxid {
			e.lastZxid = jute.Zxid(binary.BigEndian.Uint64(r.last[len(r.last)-sealSize-zxidSize:]))
		}
		return e, true
	}
	return e, false
}

// sealedSize returns the size of the trailer if it has that form, and otherwise 0.
func (r *sealReader) sealedSize(form Trailer) int {
	end := len(r.last)
	for _, part := range slices.Backward(form.parts(0, 0)) {
		seal := end - sealSize
		if seal < len(part) || !bytes.Equal(r.last[seal:end], appendSeal(nil, r.sum.update(r.last[:seal]))) {
			return 0
		}
		end = seal - len(part)
	}
	return len(r.last) - end
}
