package sim

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"rookery/internal/disk/vfs"
	"rookery/internal/testing/memfs"
	"rookery/jute"
)

// disk is a server's file system during one process. Each operation that changes it takes time, and may fail.
type disk struct {
	*memfs.FS
	process *process
	// No operation ends before stalledUntil.
	stalledUntil instant
	// trap, if set, is called in place of the operation that takes fuse to zero, and gives its error.
	trap func() error
	fuse int
}

// isDiskError reports whether err comes from one of the disk's faults. Nothing else may make a server complain or stop.
func isDiskError(err error) bool {
	return errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ENOSPC)
}

func newDisk(image *memfs.FS, p *process) *disk {
	d := &disk{FS: image, process: p}
	image.SetHook(d.before)
	return d
}

func (d *disk) before(op memfs.Op) error {
	w := d.process.world
	if d.process.dead {
		return syscall.EIO
	}
	// Only the operations that reach the device are slow, but a goroutine can lose its processor at any.
	if op.Kind == memfs.Sync || op.Kind == memfs.SyncDir || w.now < d.stalledUntil {
		d.process.sleep(max(0, d.stalledUntil-w.now) + w.upTo(w.scenario.syncTime))
	} else if w.chance(0.2) {
		d.process.sleep(w.upTo(50 * time.Microsecond))
	}
	d.fuse--
	if trap := d.trap; trap != nil && d.fuse <= 0 {
		d.trap = nil
		return trap()
	}
	return nil
}

// replaceFile makes a change that is kept outside the file system, as slowly and as unreliably as one inside it.
func (d *disk) replaceFile(change func()) error {
	if err := d.before(memfs.Op{Kind: memfs.Sync}); err != nil {
		return err
	}
	change()
	return d.before(memfs.Op{Kind: memfs.SyncDir})
}

// Create lets the simulator see every txn that any server logs.
func (d *disk) Create(name string) (vfs.File, error) {
	file, err := d.FS.Create(name)
	if err != nil || !strings.HasPrefix(filepath.Base(name), "log.") {
		return file, err
	}
	return &observedLog{File: file, process: d.process, next: logHeaderSize}, nil
}

// A log is a header and then records. A record is a checksum, a txn with its length, and an end mark.
const (
	logHeaderSize = 16
	checksumSize  = 8
	endMarkSize   = 1
)

// observedLog reports each txn before it is written. Storage writes whole records, and again the block that they start in.
type observedLog struct {
	vfs.File
	process *process
	// next is the offset of the first record that has not been reported.
	next int64
}

func (l *observedLog) WriteAt(b []byte, offset int64) (int, error) {
	for !l.process.dead && l.next >= offset && l.next-offset+checksumSize < int64(len(b)) {
		payload, rest, _ := jute.NextFrame(b[l.next-offset+checksumSize:], len(b))
		if len(payload) == 0 {
			break
		}
		l.process.world.noteLogged(payload)
		l.next = offset + int64(len(b)-len(rest)) + endMarkSize
	}
	return l.File.WriteAt(b, offset)
}
