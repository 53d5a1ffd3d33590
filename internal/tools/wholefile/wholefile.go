// Package wholefile writes a file that appears whole and durable, or not at all. Only its owner may read it, since
// backups and exports hold every secret of the tree.
package wholefile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"rookery/internal/disk/vfs"
)

// DraftPattern matches the names of Drafts. A process that is killed leaves its Draft behind.
const DraftPattern = ".rookery-*.unfinished"

// Draft is a file that has no name of its own yet.
type Draft struct{ Path string }

// Begin has fill write a Draft in dir, and syncs it. After an error nothing is left.
func Begin(dir string, fill func(io.Writer) error) (Draft, error) {
	file, err := os.CreateTemp(dir, DraftPattern)
	if err != nil {
		return Draft{}, err
	}
	buffered := bufio.NewWriterSize(file, 256<<10)
	err = fill(buffered)
	if err == nil {
		err = errors.Join(buffered.Flush(), file.Sync())
	}
	err = errors.Join(err, file.Close())
	draft := Draft{file.Name()}
	if err != nil {
		draft.Discard()
	}
	return draft, err
}

// Discard removes the Draft, unless it has been published.
func (d Draft) Discard() { _ = os.Remove(d.Path) } // What is left of it is only litter.

// Publish durably gives the Draft a name in its own directory, in place of any file that has it.
func (d Draft) Publish(path string) error {
	if err := os.Rename(d.Path, path); err != nil || runtime.GOOS == "windows" { // Windows cannot sync a directory.
		return err
	}
	return vfs.Tolerant(vfs.OS{}, func(string, ...any) {}).SyncDir(filepath.Dir(path))
}

// Write is Begin and Publish.
func Write(path string, fill func(io.Writer) error) error {
	// A rename would replace a device or a link itself, and not write to it.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s exists, and is not a plain file", path)
	}
	draft, err := Begin(filepath.Dir(path), fill)
	if err != nil {
		return err
	}
	defer draft.Discard()
	return draft.Publish(path)
}
