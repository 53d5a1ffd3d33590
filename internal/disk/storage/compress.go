package storage

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
)

// codec compresses a whole snapshot file.
type codec struct {
	reader func(io.Reader) (io.Reader, error)
	writer func(io.Writer) (io.WriteCloser, error)
}

// codecs is keyed by file suffix.
var codecs = map[string]codec{
	"": {
		reader: func(r io.Reader) (io.Reader, error) { return r, nil },
		writer: func(w io.Writer) (io.WriteCloser, error) { return plainWriter{w}, nil },
	},
	"gz": {
		reader: func(r io.Reader) (io.Reader, error) { return gzip.NewReader(bufio.NewReaderSize(r, readBufferSize)) },
		writer: func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriterLevel(w, gzip.BestSpeed) },
	},
	"snappy": {reader: newSnappyReader, writer: newSnappyWriter},
}

type plainWriter struct{ io.Writer }

func (plainWriter) Close() error { return nil }

// snappy-java's stream is a header, then raw blocks, each after its length.
const (
	snappyHeader    = "\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01"
	snappyBlockSize = 32 << 10 // What Java writes.
	maxSnappyBlock  = 16 << 20
)

type snappyWriter struct {
	to    io.Writer
	block []byte
}

func newSnappyWriter(to io.Writer) (io.WriteCloser, error) {
	_, err := io.WriteString(to, snappyHeader)
	return &snappyWriter{to: to, block: make([]byte, 4+snappy.MaxEncodedLen(snappyBlockSize))}, err
}

func (w *snappyWriter) Write(p []byte) (n int, err error) {
	for plain := range slices.Chunk(p, snappyBlockSize) {
		packed := snappy.Encode(w.block[4:], plain)
		if _, err := w.to.Write(append(binary.BigEndian.AppendUint32(w.block[:0], uint32(len(packed))), packed...)); err != nil {
			return n, err
		}
		n += len(plain)
	}
	return n, nil
}

func (*snappyWriter) Close() error { return nil }

type snappyReader struct {
	from                  io.Reader
	packed, plain, unread []byte
}

func newSnappyReader(from io.Reader) (io.Reader, error) {
	from = bufio.NewReaderSize(from, readBufferSize)
	var header [len(snappyHeader)]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return nil, err
	}
	if string(header[:magicSize]) != snappyHeader[:magicSize] {
		return nil, errors.New("not a snappy-java stream")
	}
	return &snappyReader{from: from}, nil
}

func (r *snappyReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if err := r.nextBlock(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *snappyReader) nextBlock() error {
	var size uint32
	if err := binary.Read(r.from, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxSnappyBlock {
		return fmt.Errorf("snappy block of %d bytes, limit is %d", size, maxSnappyBlock)
	}
	r.packed = slices.Grow(r.packed[:0], int(size))[:size]
	if _, err := io.ReadFull(r.from, r.packed); err != nil {
		return err
	}
	plainSize, err := snappy.DecodedLen(r.packed)
	if err != nil {
		return err
	}
	if plainSize > maxSnappyBlock {
		return fmt.Errorf("snappy block unpacks to %d bytes, limit is %d", plainSize, maxSnappyBlock)
	}
	r.plain, err = snappy.Decode(r.plain[:cap(r.plain)], r.packed)
	r.unread = r.plain
	return err
}
