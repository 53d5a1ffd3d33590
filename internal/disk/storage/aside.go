package storage

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"rookery/jute"
)

// replacement is a way in which a snapshot takes the place of a history.
type replacement struct {
	// pendingPrefix names the snapshot until the old files are gone.
	pendingPrefix string
	// asidePrefix, with the snapshot's zxid, names the folder that takes the old files of each
	// directory. The newest asidesKept such folders stay. Without it the files are deleted.
	asidePrefix string
	asidesKept  int
}

var (
	byLeader    = replacement{pendingPrefix: "install."}
	afterDamage = replacement{pendingPrefix: "resync.", asidePrefix: "damaged.", asidesKept: 1}
	byRestore   = replacement{pendingPrefix: "restore.", asidePrefix: "replaced.", asidesKept: 3}

	replacements = []replacement{byLeader, afterDamage, byRestore}
)

func isAside(name string) bool {
	return strings.HasPrefix(name, afterDamage.asidePrefix) || strings.HasPrefix(name, byRestore.asidePrefix)
}

// discard durably takes a file, if it exists, out of the way of the snapshot at zxid.
func (s *Store) discard(path string, how replacement, zxid jute.Zxid) error {
	if how.asidePrefix == "" {
		return s.remove(path)
	}
	dir, name := filepath.Split(path)
	names, err := s.fs.List(dir)
	if err != nil || !slices.Contains(names, name) {
		return err
	}
	aside := newDataFile(dir, how.asidePrefix, zxid, "").path
	if err := s.makeDir(aside); err != nil {
		return err
	}
	delete(s.verdicts, path)
	if err := s.rename(path, filepath.Join(aside, name)); err != nil {
		return err
	}
	return s.fs.SyncDir(dir)
}

// pruneAsides removes all but keep folders of one kind from each directory, oldest first.
// One that is named after newest counts as the newest.
func (s *Store) pruneAsides(how replacement, keep int, newest jute.Zxid) error {
	for _, dir := range s.dirs() {
		asides, err := s.list(dir, how.asidePrefix)
		if err != nil {
			return err
		}
		asides = slices.DeleteFunc(asides, func(aside dataFile) bool { return aside.suffix != "" }) // An operator has renamed it.
		excess := len(asides) - keep
		for _, aside := range asides {
			if excess <= 0 || aside.zxid == newest {
				continue
			}
			excess--
			s.log.Warn("removing files that were set aside", "folder", aside.path)
			if err := s.removeFolder(aside.path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) removeFolder(dir string) error {
	names, err := s.fs.List(dir)
	for _, name := range names {
		err = errors.Join(err, s.fs.Remove(filepath.Join(dir, name)))
	}
	return errors.Join(err, s.remove(dir))
}
