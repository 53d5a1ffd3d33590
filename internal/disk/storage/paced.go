package storage

import "rookery/internal/disk/vfs"

// A sync of the log may have to wait for everything that the disk has been given,
// so a snapshot hands the disk its bytes in small steps and waits for each.
const (
	writeOutStep = 128 << 10
	syncStep     = 1 << 20
)

// Pace is called after each step (128 KiB) of writing a snapshot. It may sleep, to leave the disk
// to the log for a while. If it returns an error, the snapshot is abandoned with that error.
// A nil Pace writes at full speed.
type Pace func() error

// pacedWriter fills a file in steps, and calls pace after each.
type pacedWriter struct {
	file                     vfs.File
	pace                     Pace
	size, writtenOut, synced int64
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	n, err := w.file.WriteAt(p, w.size)
	w.size += int64(n)
	if err == nil && w.size-w.writtenOut >= writeOutStep {
		err = w.endStep()
	}
	return n, err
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
