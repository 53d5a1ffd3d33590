// Package memfs is a vfs.FS in memory that can lose power, fail and fill up.
//
// It promises no more than POSIX does. In a power cut each unsynced sector and
// each unsynced change to a directory is kept or lost on its own. A failed
// Sync behaves as on Linux: the bytes stay readable and never reach the disk.
package memfs

import (
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"rookery/internal/disk/vfs"
)

// Kind names an operation that changes the file system.
type Kind string

// The operations that a Hook sees.
const (
	Create   Kind = "create"
	Write    Kind = "write"
	Truncate Kind = "truncate"
	Sync     Kind = "sync"
	WriteOut Kind = "writeout"
	Rename   Kind = "rename"
	Remove   Kind = "remove"
	Mkdir    Kind = "mkdir"
	SyncDir  Kind = "syncdir"
)

// Op is an operation about to happen. The Path of a Rename is the new name.
type Op struct {
	Kind Kind
	Path string
}

// Hook runs before every Op, on the caller's goroutine and with no lock held,
// so it may block or call Crash. If it returns an error, the Op fails with it.
type Hook func(Op) error

// FS is a file system in memory. Relative paths start at its root.
type FS struct {
	mu   sync.Mutex
	root *node
	hook Hook
	// volumes has the capacity of each directory that has a limit.
	volumes map[string]int64
}

var _ vfs.FS = (*FS)(nil)

// node is a file, or a directory if entries is not nil.
type node struct {
	content

	entries, syncedEntries map[string]*node
	changes                []change // What leads from syncedEntries to entries.
	locked                 bool
}

// change is one atomic edit of a directory. Either name may be empty.
type change struct {
	remove, add string
	node        *node
}

func (c change) apply(entries map[string]*node) {
	delete(entries, c.remove)
	if c.add != "" {
		entries[c.add] = c.node
	}
}

func (n *node) edit(c change) {
	c.apply(n.entries)
	n.changes = append(n.changes, c)
}

func newDir() *node {
	return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}}
}

// New returns an empty file system with no limit on its size.
func New() *FS { return &FS{root: newDir()} }

// SetHook replaces the hook. Nil removes it.
func (m *FS) SetHook(hook Hook) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = hook
}

// Used returns the space that files take, in whole sectors.
func (m *FS) Used() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.root.used()
}

func (n *node) used() int64 {
	total := int64(len(n.live.sectors)) * vfs.SectorSize
	for _, child := range n.entries {
		total += child.used()
	}
	return total
}

func (m *FS) announce(kind Kind, path string) error {
	m.mu.Lock()
	hook := m.hook
	m.mu.Unlock()
	if hook == nil {
		return nil
	}
	return pathError(string(kind), path, hook(Op{Kind: kind, Path: path}))
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func (m *FS) find(path string) *node {
	n := m.root
	for part := range strings.SplitSeq(filepath.ToSlash(filepath.Clean(path)), "/") {
		if n != nil && part != "" && part != "." {
			n = n.entries[part]
		}
	}
	return n
}

// inDir runs do on a directory, under the lock.
func (m *FS) inDir(dir string, do func(*node) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch n := m.find(dir); {
	case n == nil:
		return fs.ErrNotExist
	case n.entries == nil:
		return syscall.ENOTDIR
	default:
		return do(n)
	}
}

// editParent announces an operation on path, then runs it on path's directory.
func (m *FS) editParent(kind Kind, path string, do func(parent *node, name string) error) error {
	if err := m.announce(kind, path); err != nil {
		return err
	}
	clean := filepath.Clean(path)
	return pathError(string(kind), path, m.inDir(filepath.Dir(clean), func(parent *node) error {
		return do(parent, filepath.Base(clean))
	}))
}

func (m *FS) add(kind Kind, path string, n *node) error {
	return m.editParent(kind, path, func(parent *node, name string) error {
		if m.find(path) != nil {
			return fs.ErrExist
		}
		parent.edit(change{add: name, node: n})
		return nil
	})
}

// Create implements vfs.FS.
func (m *FS) Create(name string) (vfs.File, error) {
	n := &node{content: newContent(image{})}
	if err := m.add(Create, name, n); err != nil {
		return nil, err
	}
	return &file{fs: m, node: n, path: name, writable: true}, nil
}

// CreatePrivate implements vfs.FS. There are no other users to keep out.
func (m *FS) CreatePrivate(name string) (vfs.File, error) { return m.Create(name) }

// Mkdir implements vfs.FS.
func (m *FS) Mkdir(dir string) error { return m.add(Mkdir, dir, newDir()) }

// Open implements vfs.FS.
func (m *FS) Open(name string) (vfs.File, error) { return m.open(name, false) }

// OpenWrite implements vfs.FS.
func (m *FS) OpenWrite(name string) (vfs.File, error) { return m.open(name, true) }

func (m *FS) open(name string, writable bool) (vfs.File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch n := m.find(name); {
	case n == nil:
		return nil, pathError("open", name, fs.ErrNotExist)
	case n.entries != nil:
		return nil, pathError("open", name, syscall.EISDIR)
	default:
		return &file{fs: m, node: n, path: name, writable: writable}, nil
	}
}

// Rename implements vfs.FS.
func (m *FS) Rename(from, to string) error {
	return m.editParent(Rename, to, func(parent *node, name string) error {
		source, n := m.find(filepath.Dir(from)), m.find(from)
		switch {
		case n == nil:
			return fs.ErrNotExist
		case source == parent:
			parent.edit(change{remove: filepath.Base(from), add: name, node: n})
		default:
			// A file system never loses both names, so the new one is durable first.
			parent.entries[name], parent.syncedEntries[name] = n, n
			source.edit(change{remove: filepath.Base(from)})
		}
		return nil
	})
}

// Remove implements vfs.FS.
func (m *FS) Remove(path string) error {
	return m.editParent(Remove, path, func(parent *node, name string) error {
		switch n := parent.entries[name]; {
		case n == nil:
			return fs.ErrNotExist
		case len(n.entries) > 0:
			return syscall.ENOTEMPTY
		}
		parent.edit(change{remove: name})
		return nil
	})
}

// List implements vfs.FS.
func (m *FS) List(dir string) (names []string, err error) {
	err = m.inDir(dir, func(n *node) error {
		names = slices.Sorted(maps.Keys(n.entries))
		return nil
	})
	return names, pathError("list", dir, err)
}

// SyncDir implements vfs.FS.
func (m *FS) SyncDir(dir string) error {
	if err := m.announce(SyncDir, dir); err != nil {
		return err
	}
	return pathError(string(SyncDir), dir, m.inDir(dir, func(n *node) error {
		n.syncedEntries, n.changes = maps.Clone(n.entries), nil
		return nil
	}))
}

// SameDir implements vfs.FS.
func (m *FS) SameDir(a, b string) (same bool, err error) {
	err = m.inDir(a, func(n *node) error {
		same = n == m.find(b)
		return nil
	})
	return same, pathError("stat", a, err)
}

type unlocker func() error

func (u unlocker) Close() error { return u() }

// Lock implements vfs.FS.
func (m *FS) Lock(dir string) (held io.Closer, err error) {
	err = m.inDir(dir, func(n *node) error {
		if n.locked {
			return vfs.ErrLocked
		}
		n.locked = true
		held = unlocker(sync.OnceValue(func() error {
			m.mu.Lock()
			defer m.mu.Unlock()
			n.locked = false
			return nil
		}))
		return nil
	})
	return held, pathError("lock", dir, err)
}
