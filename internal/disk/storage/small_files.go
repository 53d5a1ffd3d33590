package storage

import (
	"errors"
	"io/fs"
	"path/filepath"

	"rookery/internal/disk/vfs"
	"rookery/internal/replication"
)

// These lie beside the snapshots. Java ignores them.
const (
	incompleteName = "incomplete"
	keyringName    = "sessionSecret"
	originName     = "origin"
)

const incompleteText = "This server may lack writes that its ensemble has acknowledged. It removes this file once a leader has caught it up.\n"

// Incomplete reports whether SetIncomplete(true) still stands.
func (s *Store) Incomplete() (bool, error) {
	_, err := s.readSmallFile(filepath.Join(s.snapDir, incompleteName))
	return err == nil, unlessMissing(err)
}

// SetIncomplete durably says whether the history may lack txns that the ensemble has acknowledged.
// While it may, the member helps to elect a leader only if every voter takes part.
func (s *Store) SetIncomplete(incomplete bool) error {
	if incomplete {
		return s.fail(s.writeSmallFile(incompleteName, []byte(incompleteText), s.fs.Create))
	}
	if err := s.fs.Remove(filepath.Join(s.snapDir, incompleteName)); err != nil {
		return s.fail(unlessMissing(err))
	}
	return s.fail(s.fs.SyncDir(s.snapDir))
}

// Initialized reports whether the operator had left the file named initialize when the store was opened.
func (s *Store) Initialized() bool { return s.initialized }

// KeyringPath names the file of LoadKeyring and SaveKeyring.
func (s *Store) KeyringPath() string { return filepath.Join(s.snapDir, keyringName) }

// LoadKeyring returns what SaveKeyring stored, or nil.
func (s *Store) LoadKeyring() ([]byte, error) {
	content, err := s.readSmallFile(s.KeyringPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// SaveKeyring durably stores up to 256 bytes that only the server's user may read.
func (s *Store) SaveKeyring(content []byte) error {
	return s.fail(s.writeSmallFile(keyringName, content, s.fs.CreatePrivate))
}

// Origin returns what SetOrigin stored, or the zero Origin if the file is missing or damaged.
func (s *Store) Origin() (replication.Origin, error) {
	content, err := s.readSmallFile(filepath.Join(s.snapDir, originName))
	return replication.ParseOrigin(content), unlessMissing(err)
}

// ExtendOrigin stores an origin that differs from the last only in reaching a later epoch. It does not
// sync, which keeps elections short: a power cut can only bring back the last, which is still true.
func (s *Store) ExtendOrigin(origin replication.Origin) error {
	s.smallFileMu.Lock()
	defer s.smallFileMu.Unlock()
	if err := s.failed(); err != nil {
		return err
	}
	return s.fail(s.overwrite(filepath.Join(s.snapDir, originName), origin.Encode(), false))
}

// SetOrigin returns once the value is durable.
func (s *Store) SetOrigin(origin replication.Origin) error {
	return s.fail(s.writeSmallFile(originName, origin.Encode(), s.fs.Create))
}

// writeSmallFile durably replaces a file beside the snapshots, whole or not at all.
func (s *Store) writeSmallFile(name string, content []byte, create func(string) (vfs.File, error)) error {
	s.smallFileMu.Lock()
	defer s.smallFileMu.Unlock()
	if err := s.failed(); err != nil {
		return err
	}
	path := filepath.Join(s.snapDir, name)
	temp := path + ".tmp"
	if err := unlessMissing(s.fs.Remove(temp)); err != nil {
		return err
	}
	file, err := create(temp)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(content, 0)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		return err
	}
	return s.rename(temp, path)
}
