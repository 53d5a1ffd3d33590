package dryrun

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"sync"
)

// smallFile is the size up to which a file is copied, because a server rewrites such files in place.
const smallFile = 4096

// file is a vfs.File. Every Open of one name gives the same, and FS.Close closes it.
type file struct {
	// real is the path of the file underneath, or "" for one that exists only here.
	real   string
	closer io.Closer

	mu sync.RWMutex
	// base has the first baseEnd bytes. Zeros follow, and patches lie over both, in order.
	base          io.ReaderAt
	baseEnd, size int64
	patches       []patch
}

type patch struct {
	offset int64
	bytes  []byte
}

// freeze opens a real file. A server only appends to a large file, though into zeros
// that are already part of it. So whatever follows today's last byte of data stays hidden.
func freeze(path string) (*file, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &file{real: path, closer: opened, base: opened}
	if err := f.measure(opened); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return f, nil
}

func (f *file) measure(opened *os.File) error {
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	f.size = info.Size()
	buffer := make([]byte, min(f.size, 256<<10))
	for end := f.size; end > 0 && f.baseEnd == 0; end -= int64(len(buffer)) {
		start := max(end-int64(len(buffer)), 0)
		n, err := opened.ReadAt(buffer[:end-start], start)
		if err != nil && !errors.Is(err, io.EOF) { // The server may have cut the zeros off since.
			return err
		}
		if bytes.Count(buffer[:n], []byte{0}) < n {
			f.baseEnd = start + int64(len(bytes.TrimRight(buffer[:n], "\x00")))
		}
	}
	if f.size <= smallFile {
		f.base = bytes.NewReader(buffer)
	}
	return nil
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	within := func(end int64) int { return int(min(max(end-offset, 0), int64(len(p)))) }
	n, fromBase := within(f.size), within(f.baseEnd)
	if fromBase > 0 {
		if read, err := f.base.ReadAt(p[:fromBase], offset); err != nil {
			return read, err
		}
	}
	clear(p[fromBase:n])
	for _, over := range f.patches {
		if skipped := max(offset-over.offset, 0); skipped < int64(len(over.bytes)) {
			copy(p[within(over.offset):], over.bytes[skipped:])
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.patches, f.size = append(f.patches, patch{offset, slices.Clone(p)}), max(f.size, offset+int64(len(p)))
	return len(p), nil
}

func (f *file) Truncate(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.size, f.baseEnd = size, min(f.baseEnd, size)
	for i, over := range f.patches {
		f.patches[i].bytes = over.bytes[:min(max(size-over.offset, 0), int64(len(over.bytes)))]
	}
	return nil
}

func (f *file) Size() (int64, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.size, nil
}

func (f *file) SkipHole(offset int64) int64 {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if offset >= f.baseEnd && len(f.patches) == 0 {
		return math.MaxInt64
	}
	return offset
}

func (*file) Close() error    { return nil }
func (*file) Sync() error     { return nil }
func (*file) WriteOut() error { return nil }
func (*file) BypassCache()    {}
