// Package datadir checks, shows and repairs a stopped server's files, whether Java
// or Rookery wrote them. It never changes the files that it reads.
package datadir

import (
	"context"
	"fmt"
	"path/filepath"

	"rookery/internal/disk/storage"
	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// Options say what to read.
type Options struct {
	// Path is a dataDir, its version-2 folder, or one snapshot or log.
	Path string
	// LogDir is the dataLogDir, if there is one.
	LogDir string
	// Progress, if set, is told how far each read of a file has come.
	Progress func(name string, done, size int64)
}

// Source is a set of files.
type Source struct {
	*storage.Offline
	ctx context.Context
}

// Open finds the files. Once ctx ends, every read of them fails.
func Open(ctx context.Context, options Options) (*Source, error) {
	offline, err := storage.OpenOffline(watchedFS{ctx: ctx, progress: options.Progress}, options.Path, options.LogDir)
	return &Source{Offline: offline, ctx: ctx}, err
}

type watchedFS struct {
	vfs.OS
	ctx      context.Context
	progress func(name string, done, size int64)
}

func (w watchedFS) Open(path string) (vfs.File, error) {
	file, err := w.OS.Open(path)
	if err != nil {
		return nil, err
	}
	size, _ := file.Size() // It is only shown.
	return watchedFile{File: file, fs: w, name: filepath.Base(path), size: size}, nil
}

type watchedFile struct {
	vfs.File
	fs   watchedFS
	name string
	size int64
}

func (f watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.fs.ctx.Err(); err != nil {
		return 0, err
	}
	if f.fs.progress != nil {
		f.fs.progress(f.name, offset, f.size)
	}
	return f.File.ReadAt(p, offset)
}

// entry is a piece of a log. Its txn is nil if the piece has a flaw, and valid during the visit.
type entry struct {
	storage.Piece
	file storage.File
	txn  *txn.Txn
}

func (s *Source) scan(logs []storage.File, visit func(entry) error) error {
	var x txn.Txn
	for _, log := range logs {
		err := s.ScanLog(log, func(piece storage.Piece) error {
			e := entry{Piece: piece, file: log}
			if piece.Flaw == nil {
				e.Flaw = x.Decode(piece.Payload)
				if e.Flaw == nil {
					e.txn = &x
				}
			}
			return visit(e)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (e entry) damage() error {
	what := fmt.Sprintf("%d bytes are unreadable", e.Size)
	if e.Torn {
		what = fmt.Sprintf("%d bytes look like a torn write", e.Size)
	}
	return &storage.DamageError{Path: e.file.Path, Offset: e.Offset, Err: fmt.Errorf("%s: %w", what, e.Flaw)}
}

// span is the zxids from first to last.
type span struct {
	first, last jute.Zxid
	count       int
}

func (s *span) add(zxid jute.Zxid) {
	if s.count == 0 {
		s.first = zxid
	}
	s.last = zxid
	s.count++
}

func (s span) String() string {
	switch s.count {
	case 0:
		return "no txns"
	case 1:
		return fmt.Sprintf("txn %v", s.first)
	}
	return fmt.Sprintf("%d txns, %v to %v", s.count, s.first, s.last)
}
