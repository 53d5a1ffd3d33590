package dryrun

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"rookery/internal/disk/vfs"
)

// FS is a vfs.FS, where its methods are described.
type FS struct {
	mu sync.Mutex
	// files holds those that have been opened or made, and nil for a name that has been removed.
	files map[string]*file
	// made holds the directories that exist only here, and listed the names in each real one that has been listed.
	made   map[string]bool
	listed map[string][]string
	opened []io.Closer
	// lockHolder is a process id, or 0.
	lockHolder int
}

// New returns a view of the real file system. The caller must Close it.
func New() *FS {
	return &FS{files: map[string]*file{}, made: map[string]bool{}, listed: map[string][]string{}}
}

// Close releases the real files.
func (d *FS) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, each := range d.opened {
		each.Close()
	}
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func access(path string, mode uint32) error {
	return unix.Faccessat(unix.AT_FDCWD, path, mode, unix.AT_EACCESS)
}

// mayChange is whether name may be added to its directory, or taken from it.
func (d *FS) mayChange(op, name string) error {
	dir := filepath.Dir(name)
	if d.made[dir] {
		return nil
	}
	return pathError(op, name, access(dir+"/", unix.W_OK|unix.X_OK)) // The slash refuses a file in a directory's place.
}

func (d *FS) exists(name string) bool {
	if f, known := d.files[name]; known || d.made[name] {
		return f != nil || d.made[name]
	}
	_, err := os.Lstat(name)
	return err == nil
}

func (d *FS) find(name string) (*file, error) {
	if f, known := d.files[name]; f != nil {
		return f, nil
	} else if known {
		return nil, pathError("open", name, unix.ENOENT)
	}
	f, err := freeze(name)
	if err != nil {
		return nil, err
	}
	d.files[name], d.opened = f, append(d.opened, f.closer)
	return f, nil
}

// MayWrite returns the error that opening name to write, and creating it if need be, would give.
func (d *FS) MayWrite(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch info, err := os.Stat(name); {
	case err != nil:
		return d.mayChange("open", filepath.Clean(name))
	case info.IsDir():
		return pathError("open", name, unix.EISDIR)
	}
	return pathError("open", name, access(name, unix.W_OK))
}

// MayCreateIn returns the error that making a new file in dir would give.
func (d *FS) MayCreateIn(dir string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return pathError("create a file in", dir, errors.Unwrap(d.mayChange("", filepath.Join(dir, "file"))))
}

// Create implements vfs.FS.
func (d *FS) Create(name string) (vfs.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	name = filepath.Clean(name)
	if d.exists(name) {
		return nil, pathError("open", name, unix.EEXIST)
	}
	if err := d.mayChange("open", name); err != nil {
		return nil, err
	}
	d.files[name] = new(file)
	return d.files[name], nil
}

// CreatePrivate implements vfs.FS.
func (d *FS) CreatePrivate(name string) (vfs.File, error) { return d.Create(name) }

// Open implements vfs.FS.
func (d *FS) Open(name string) (vfs.File, error) { return d.open(name, unix.R_OK) }

// OpenWrite implements vfs.FS.
func (d *FS) OpenWrite(name string) (vfs.File, error) { return d.open(name, unix.W_OK) }

func (d *FS) open(name string, mode uint32) (vfs.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f, err := d.find(filepath.Clean(name))
	if err == nil && mode == unix.W_OK && f.real != "" {
		err = pathError("open", name, access(f.real, mode))
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Rename implements vfs.FS, for files.
func (d *FS) Rename(from, to string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	from, to = filepath.Clean(from), filepath.Clean(to)
	f, err := d.find(from)
	err = cmp.Or(err, d.mayChange("rename", from), d.mayChange("rename", to))
	if err == nil {
		d.files[from], d.files[to] = nil, f
	}
	return err
}

// Remove implements vfs.FS.
func (d *FS) Remove(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	name = filepath.Clean(name)
	if !d.exists(name) {
		return pathError("remove", name, unix.ENOENT)
	}
	if err := d.mayChange("remove", name); err != nil {
		return err
	}
	d.files[name] = nil
	delete(d.made, name)
	return nil
}

// Mkdir implements vfs.FS.
func (d *FS) Mkdir(dir string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	dir = filepath.Clean(dir)
	if d.exists(dir) {
		return pathError("mkdir", dir, unix.EEXIST)
	}
	if err := d.mayChange("mkdir", dir); err != nil {
		return err
	}
	d.made[dir] = true
	return nil
}

// List implements vfs.FS.
func (d *FS) List(dir string) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dir = filepath.Clean(dir)
	if _, listed := d.listed[dir]; !listed && !d.made[dir] {
		if err := d.listReal(dir); err != nil {
			return nil, err
		}
	}
	names := slices.Clone(d.listed[dir])
	for _, path := range slices.AppendSeq(slices.Collect(maps.Keys(d.files)), maps.Keys(d.made)) {
		if filepath.Dir(path) == dir {
			names = append(names, filepath.Base(path))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		path := filepath.Join(dir, name)
		f, known := d.files[path]
		return known && f == nil && !d.made[path]
	}), nil
}

// listReal reads the files that say how far the history reaches before it lists the history. The
// other way round, a running server could make them speak of a log that the list does not have.
func (d *FS) listReal(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); entry.Type().IsRegular() && !strings.HasPrefix(name, "log.") && !strings.HasPrefix(name, "snapshot.") {
			_, _ = d.find(filepath.Join(dir, name)) // If the server needs the file, it meets the error itself.
		}
	}
	names, err := vfs.OS{}.List(dir)
	if err == nil {
		d.listed[dir] = names
	}
	return err
}

// nearestReal returns dir, or the real directory in which it would have been made.
func (d *FS) nearestReal(dir string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	dir = filepath.Clean(dir)
	for d.made[dir] {
		dir = filepath.Dir(dir)
	}
	return dir
}

func (d *FS) isMade(dir string) bool { return d.nearestReal(dir) != filepath.Clean(dir) }

// SyncDir implements vfs.FS.
func (d *FS) SyncDir(dir string) error {
	if d.isMade(dir) {
		return nil
	}
	return pathError("open", dir, access(dir, unix.R_OK))
}

// SameDir implements vfs.FS.
func (d *FS) SameDir(a, b string) (bool, error) {
	realA, realB := d.nearestReal(a), d.nearestReal(b)
	same, err := vfs.OS{}.SameDir(realA, realB)
	belowA, errA := filepath.Rel(realA, a)
	belowB, errB := filepath.Rel(realB, b)
	return same && belowA == belowB, errors.Join(err, errA, errB)
}

// Space implements vfs.FS.
func (d *FS) Space(dir string) (vfs.Space, error) { return vfs.OS{}.Space(d.nearestReal(dir)) }

// Lock implements vfs.FS, and succeeds even if a server holds the lock. It looks that up in the
// kernel's list, since to take the lock for only a moment could make a real start fail.
func (d *FS) Lock(dir string) (io.Closer, error) {
	var info unix.Stat_t
	if !d.isMade(dir) && unix.Stat(dir, &info) == nil {
		locks, _ := os.ReadFile("/proc/locks") // Without it, a running server still shows by its ports.
		d.mu.Lock()
		defer d.mu.Unlock()
		// A line is like "1: FLOCK ADVISORY WRITE 1234 08:01:5678 0 EOF".
		holder := regexp.MustCompile(fmt.Sprintf(` (\d+) %02x:%02x:%d `, unix.Major(info.Dev), unix.Minor(info.Dev), info.Ino))
		if match := holder.FindSubmatch(locks); match != nil {
			d.lockHolder, _ = strconv.Atoi(string(match[1])) // The pattern admits only a number.
		}
	}
	return io.NopCloser(nil), nil
}

// LockHolder returns the id of a process that has locked a directory that was given to Lock, or 0. Java takes no lock.
func (d *FS) LockHolder() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.lockHolder
}
