package storage

import "rookery/internal/disk/vfs"

// A sync of the log may have to wait for everything that the disk has been given,
// so a snapshot hands the disk its bytes in small steps and waits for each.
const (
	writeOutStep = 128 << 10
	syncStep     = 1 << 20
	// catchUpStep is the step of a snapshot that is behind. Each wait may come after a write of the
	// log, so only steps that are larger than those writes let it catch up.
	catchUpStep = 8 * maxUnsynced
)

// Pace is called after each step (normally 128 KiB) of writing a snapshot. It may sleep, to leave the disk
// to the log for a while. If it returns an error, the snapshot is abandoned with that error.
// A nil Pace writes at full speed.
type Pace func() error

// liveSnapshot is a Snapshot of a state that goes on changing. It is behind while the changes pile up in its memory.
type liveSnapshot interface{ IsBehind() bool }

// pacedWriter fills a file in steps, and calls pace after each.
type pacedWriter struct {
	file                     vfs.File
	pace                     Pace
	live                     liveSnapshot // May be nil.
	size, writtenOut, synced int64
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	n, err := w.file.WriteAt(p, w.size)
	w.size += int64(n)
	if err == nil && w.isAtEndOfStep() {
		err = w.endStep()
	}
	return n, err
}

func (w *pacedWriter) isAtEndOfStep() bool {
	step := w.size - w.writtenOut
	return step >= catchUpStep || step >= writeOutStep && (w.live == nil || !w.live.IsBehind())
}

func (w *pacedWriter) endStep() (err error) {
	w.writtenOut = w.size
	if w.size-w.synced >= syncStep {
		w.synced, err = w.size, w.file.Sync()
	} else {
		err = w.file.WriteOut()
	}
	if err != nil || w.pace == nil {
		return err
	}
	return w.pace()
}
