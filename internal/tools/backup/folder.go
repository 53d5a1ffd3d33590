// Package backup keeps a folder of checked backups, and fetches them from an ensemble.
//
// A backup is a snapshot file, compressed with gzip. It gets its name only once it has been read back from the disk,
// and its tree has been rebuilt and compared with its digest. No older backup is removed before that.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"

	"rookery/internal/tools/datadir"
	"rookery/internal/tools/wholefile"
	"rookery/jute"
)

// The names sort by time. Zxids would not do, since an ensemble that begins anew starts them again.
const nameFormat, timeInName = "rookery-%s-%x.snapshot.gz", "20060102T150405.000Z"

var backupName = regexp.MustCompile(`^rookery-\d{8}T\d{6}\.\d{3}Z-[0-9a-f]+\.snapshot\.gz$`)

// abandonedAfter is how long a draft lies unwritten before it is taken for that of a run that was killed.
const abandonedAfter = 24 * time.Hour

// errFolder marks a failure of the folder's disk, which another member would not mend.
var errFolder = errors.New("cannot write the backup")

// Folder holds the backups of one ensemble.
type Folder string

// Backup describes one that has been stored.
type Backup struct {
	Path   string
	Zxid   jute.Zxid
	Znodes int
	Bytes  int64
	// Source names the member that gave it.
	Source string
}

// OpenFolder creates the folder if need be, and clears it of abandoned drafts.
func OpenFolder(path string) (Folder, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		isDraft, _ := filepath.Match(wholefile.DraftPattern, entry.Name())
		if info, err := entry.Info(); err == nil && isDraft && time.Since(info.ModTime()) > abandonedAfter {
			wholefile.Draft{Path: filepath.Join(path, entry.Name())}.Discard()
		}
	}
	return Folder(path), err
}

// Store keeps the snapshot that write gives, if it passes the check.
func (f Folder) Store(ctx context.Context, source string, write func(io.Writer) error) (*Backup, error) {
	var sourceErr error
	draft, err := wholefile.Begin(string(f), func(file io.Writer) error {
		packed, _ := gzip.NewWriterLevel(file, gzip.BestSpeed) // The level is valid.
		sourceErr = write(packed)
		return packed.Close() // This repeats the error of any write.
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errFolder, err)
	}
	defer draft.Discard()
	if sourceErr != nil {
		return nil, sourceErr
	}
	state, err := datadir.Load(ctx, datadir.Options{Path: draft.Path}, datadir.Moment{})
	if err == nil {
		err = state.Doubt
	}
	if err != nil {
		return nil, fmt.Errorf("the backup fails its check: %w", err)
	}
	b := &Backup{Zxid: state.Tree.Zxid(), Znodes: state.Tree.Len(), Source: source}
	b.Path = filepath.Join(string(f), fmt.Sprintf(nameFormat, time.Now().UTC().Format(timeInName), int64(b.Zxid)))
	info, err := os.Stat(draft.Path)
	if err == nil {
		b.Bytes, err = info.Size(), draft.Publish(b.Path)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errFolder, err)
	}
	return b, nil
}

// Prune removes the oldest backups until keep are left. It spares newest even if the clock has gone back, and touches
// no file that Store did not name.
func (f Folder) Prune(keep int, newest *Backup) (removed int, err error) {
	entries, err := os.ReadDir(string(f))
	if err != nil {
		return 0, err
	}
	older := slices.DeleteFunc(entries, func(entry os.DirEntry) bool {
		return !entry.Type().IsRegular() || !backupName.MatchString(entry.Name()) || entry.Name() == filepath.Base(newest.Path)
	})
	for _, entry := range older[:max(0, len(older)-(keep-1))] {
		if err := os.Remove(filepath.Join(string(f), entry.Name())); err != nil && !errors.Is(err, os.ErrNotExist) {
			return removed, err
		}
		removed++
	}
	return removed, nil
}
