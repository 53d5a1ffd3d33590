package storage

import (
	"context"
	"time"

	"rookery/internal/disk/vfs"
)

// A sync of the log may have to wait for all that the disk has been given, so a snapshot gives it little at a time.
const (
	writeOutStep = 128 << 10
	syncStep     = 1 << 20
	// After each step a gentle snapshot rests for twice as long as the step took, up to longestRest.
	restPerWork = 2
	longestRest = 5 * time.Millisecond
)

// Pace says after each step whether a snapshot rests, and so leaves the disk and its core free for most of the time.
type Pace func() (rest bool)

// Gently is the Pace of a snapshot that nothing waits for.
func Gently() bool { return true }

// AtFullSpeed is the Pace of a snapshot that something waits for.
func AtFullSpeed() bool { return false }

// pacedWriter fills a file until its context ends.
type pacedWriter struct {
	ctx                      context.Context
	file                     vfs.File
	pace                     Pace
	stepBegan                time.Time
	size, writtenOut, synced int64
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.file.WriteAt(p, w.size)
	w.size += int64(n)
	if err == nil && w.size-w.writtenOut >= writeOutStep {
		err = w.endStep()
	}
	return n, err
}

func (w *pacedWriter) endStep() (err error) {
	if w.size-w.synced >= syncStep {
		w.synced, err = w.size, w.file.Sync()
	} else {
		err = w.file.WriteOut()
	}
	if w.pace() {
		time.Sleep(min(restPerWork*time.Since(w.stepBegan), longestRest))
	}
	w.writtenOut, w.stepBegan = w.size, time.Now()
	return err
}
