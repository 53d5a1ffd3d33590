// Package vfs is the little that storage asks of a file system, so that tests
// can put one in its place that loses power, fails and fills up.
//
// A write is durable only after File.Sync. A name that was created, renamed or
// removed is durable only after SyncDir of its directory.
package vfs

import (
	"errors"
	"io"
	"unsafe"
)

// SectorSize is the unit that a disk writes whole or not at all.
const SectorSize = 512

// BlockSize is the unit of a write that bypasses the cache.
const BlockSize = 4096

// AlignedBuffer returns an empty buffer that starts at a multiple of BlockSize in memory.
func AlignedBuffer(capacity int) []byte {
	b := make([]byte, capacity+BlockSize)
	skip := -uintptr(unsafe.Pointer(unsafe.SliceData(b))) % BlockSize
	return b[skip:skip]
}

// ErrLocked is returned for a directory that someone else has locked.
var ErrLocked = errors.New("in use by another server")

// FS is a file system. Any goroutine may call it. Errors name the file, and
// match fs.ErrNotExist and fs.ErrExist as those of package os do.
type FS interface {
	// Create makes a file that must not exist yet.
	Create(name string) (File, error)
	// CreatePrivate is Create for a file that only its owner may read.
	CreatePrivate(name string) (File, error)
	// Open opens a file for reading and syncing.
	Open(name string) (File, error)
	// OpenWrite opens an existing file for reading and writing.
	OpenWrite(name string) (File, error)
	// Rename atomically replaces to, which is on the same volume as from. Until both
	// directories are synced, a power cut may leave the file under either name, or under both.
	Rename(from, to string) error
	Remove(name string) error

	Mkdir(dir string) error
	// List returns the names in dir, sorted.
	List(dir string) ([]string, error)
	SyncDir(dir string) error
	// SameDir reports whether two paths lead to one directory.
	SameDir(a, b string) (bool, error)
	// Space measures the volume that holds dir.
	Space(dir string) (Space, error)
	// Lock claims dir until Close or the end of the process. It writes nothing.
	Lock(dir string) (io.Closer, error)
}

// Space is the size of a volume, and how much of it this process may still fill, in bytes.
type Space struct {
	// Volume is the same for two directories that share their space.
	Volume      uint64
	Total, Free int64
}

// File is an open file. Close may overlap a ReadAt.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Truncate cuts the file, or extends it with zeros that take no space.
	Truncate(size int64) error
	// Sync makes the bytes and the size durable.
	Sync() error
	// WriteOut hands the cached writes to the disk and waits for that. It makes nothing durable.
	WriteOut() error
	// BypassCache sends writes straight to the disk, if the file system can. They still need Sync.
	// After it the file is only written, in whole blocks, from the start of a block of an AlignedBuffer.
	BypassCache()
	// SkipHole returns an offset at or after offset, with only zeros between
	// the two. It saves reading unwritten space, and need not skip all of it.
	SkipHole(offset int64) int64
}
