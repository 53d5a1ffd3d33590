package storage

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"strings"
	"syscall"
	"testing"

	"rookery/internal/disk/vfs"
)

// sharedFolder is the real file system with other answers to two calls.
type sharedFolder struct {
	vfs.OS
	syncDir, lock syscall.Errno
}

func (f sharedFolder) SyncDir(dir string) error {
	return &fs.PathError{Op: "sync", Path: dir, Err: f.syncDir}
}

func (f sharedFolder) Lock(dir string) (io.Closer, error) {
	return nil, &fs.PathError{Op: "lock", Path: dir, Err: f.lock}
}

func TestAFolderThatCanNeitherBeSyncedNorLockedIsServedByOneServer(t *testing.T) {
	for _, folder := range []sharedFolder{{syncDir: syscall.EINVAL, lock: syscall.ENOLCK}, {syncDir: syscall.ENOTSUP, lock: syscall.ENOSYS}} {
		var logged bytes.Buffer
		options := Options{FS: folder, DataDir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(&logged, nil))}
		s, err := Open(options)
		must(t, err)
		must(t, errors.Join(s.Recover(&ledger{}), s.Append(batchOf(plainPayload(1)))))
		if strings.Count(logged.String(), "cannot sync a directory") != 1 || strings.Count(logged.String(), "cannot lock a directory") != 1 {
			t.Errorf("want one warning of each lack:\n%s", &logged)
		}
		if _, err := Open(options); !errors.Is(err, vfs.ErrLocked) {
			t.Errorf("a second server got %v", err)
		}
		must(t, s.Close())
		state := &ledger{}
		must(t, openReal(t, options).Recover(state))
		wantEntries(t, state.entries, plainLedger(1).entries)
	}
}

func TestAFailedSyncOfAFolderStillStopsTheStart(t *testing.T) {
	if _, err := Open(Options{FS: sharedFolder{syncDir: syscall.EIO}, DataDir: t.TempDir()}); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
}
