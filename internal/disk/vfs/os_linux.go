package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

func lock(f *os.File) error {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrLocked
	}
	return err
}

// lockOnThisHost claims a name that the kernel frees when the process ends: that of an abstract socket, which never listens.
func lockOnThisHost(dir string) (io.Closer, error) {
	var info unix.Stat_t
	if err := unix.Stat(dir, &info); err != nil {
		return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
	}
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "lock", Path: dir, Err: fmt.Errorf("the file system must support flock, or the server be allowed a Unix socket: %w", err)}
	}
	err = unix.Bind(socket, &unix.SockaddrUnix{Name: fmt.Sprintf("@rookery/%x/%x", info.Dev, info.Ino)})
	if err == nil {
		return os.NewFile(uintptr(socket), dir), nil
	}
	if errors.Is(err, unix.EADDRINUSE) {
		err = ErrLocked
	}
	return nil, errors.Join(&fs.PathError{Op: "lock", Path: dir, Err: err}, unix.Close(socket))
}

// Space implements FS.
func (OS) Space(dir string) (Space, error) {
	var volume unix.Statfs_t
	var info unix.Stat_t
	if err := errors.Join(unix.Statfs(dir, &volume), unix.Stat(dir, &info)); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	unit := uint64(volume.Frsize)
	return Space{Volume: info.Dev, Total: int64(volume.Blocks * unit), Free: int64(volume.Bavail * unit)}, nil
}

// Sync leaves out the file's times, which would cost a journal commit.
func (f osFile) Sync() error {
	for {
		err := unix.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if isUnsupported(err) {
			err = fmt.Errorf("%w; the data directories need a file system that can sync a file", err)
		}
		if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}

// WriteOut must pass on a failed write, which the kernel would not report again to Sync. A sandbox may refuse the call itself.
func (f osFile) WriteOut() error {
	err := unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE|unix.SYNC_FILE_RANGE_WAIT_AFTER)
	if err == nil || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL) {
		return nil
	}
	return &fs.PathError{Op: "sync_file_range", Path: f.Name(), Err: err}
}

// BypassCache acts only if the kernel states the alignment that it needs. A failure leaves the file cached, which is only slower.
func (f osFile) BypassCache() {
	var info unix.Statx_t
	if unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &info) != nil || info.Mask&unix.STATX_DIOALIGN == 0 {
		return
	}
	if info.Dio_offset_align != 0 && max(info.Dio_offset_align, info.Dio_mem_align) <= BlockSize {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT)
	}
}

func (f osFile) SkipHole(offset int64) int64 {
	next, err := f.Seek(offset, unix.SEEK_DATA)
	switch {
	case err == nil:
		return next
	case errors.Is(err, unix.ENXIO):
		return math.MaxInt64
	default:
		return offset
	}
}
