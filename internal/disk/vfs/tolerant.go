package vfs

import (
	"errors"
	"io"
	"sync"
	"syscall"
)

// Tolerant wraps a file system that may be unable to sync or to lock a directory, as some shared folders are. It
// carries on without those calls, and calls warn once for each that is missing. A call that fails for any other reason
// still fails. So does the sync of a file, since no write could be acknowledged without it.
func Tolerant(files FS, warn func(message string, args ...any)) FS {
	return &tolerant{FS: files, warn: warn}
}

type tolerant struct {
	FS
	warn           func(message string, args ...any)
	noSync, noLock sync.Once
}

func isUnsupported(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL)
}

// SyncDir only warns if it is unsupported, since there is no other way to sync a directory. Such a file system passes
// each change of a name on to its host at once.
func (t *tolerant) SyncDir(dir string) error {
	err := t.FS.SyncDir(dir)
	if !isUnsupported(err) {
		return err
	}
	t.noSync.Do(func() {
		t.warn("this file system cannot sync a directory; unless it makes new and renamed files durable by itself, a power cut can lose acknowledged writes", "reason", err)
	})
	return nil
}

func (t *tolerant) Lock(dir string) (io.Closer, error) {
	held, err := t.FS.Lock(dir)
	// A network file system may answer EBADF, since it locks only what is open for writing.
	if !isUnsupported(err) && !errors.Is(err, syscall.ENOLCK) && !errors.Is(err, syscall.EBADF) {
		return held, err
	}
	t.noLock.Do(func() {
		t.warn("this file system cannot lock a directory; a second server is kept out only if it shares this host and its network namespace", "reason", err)
	})
	return lockOnThisHost(dir)
}
