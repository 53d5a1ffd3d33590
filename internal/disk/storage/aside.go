package storage

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"rookery/jute"
)

// replacement is one of the ways in which a snapshot takes the place of the whole history. They differ in what happens
// to the old files.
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

// discard durably removes a file, if it exists, or sets it aside, because the snapshot at zxid replaces it.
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
	delete(s.checked, path)
	if err := s.rename(path, filepath.Join(aside, name)); err != nil {
		return err
	}
	return s.fs.SyncDir(dir)
}

// pruneAsides removes the oldest set-aside folders of one kind from each directory, and leaves keep of them. The folder
// named after the zxid newest is never removed.
func (s *Store) pruneAsides(how replacement, keep int, newest jute.Zxid) error {
	if s.options.KeepAsides {
		return nil
	}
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
