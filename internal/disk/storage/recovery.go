package storage

import (
	"path/filepath"
	"slices"

	"rookery/internal/replication"
)

const recoveryName = "recovery"

// Recovery returns what SetRecovery stored, or the zero Recovery if the file is missing or damaged.
func (s *Store) Recovery() (replication.Recovery, error) {
	content, err := s.readSmallFile(filepath.Join(s.snapDir, recoveryName))
	return replication.ParseRecovery(content), unlessMissing(err)
}

// SetRecovery returns once the value is durable.
func (s *Store) SetRecovery(recovery replication.Recovery) error {
	return s.fail(s.writeSmallFile(recoveryName, recovery.Encode(), s.fs.Create))
}

// VersionDir returns the folder in which a dataDir or a dataLogDir has its files.
func VersionDir(dir string) string { return filepath.Join(dir, versionDir) }

// Abandon adds a suffix to the names of the folders of snapshots and of logs, and returns their new paths. It leaves an
// empty, incomplete member. Nothing ever removes those folders. Call only Close next.
func (s *Store) Abandon(suffix string) (snapshots, logs string, err error) {
	// The logs go first. If the power fails in between, the other folder still keeps the member from starting as it was.
	for _, dir := range slices.Backward(s.dirs()) {
		if err := s.rename(dir, dir+"."+suffix); err != nil {
			return "", "", err
		}
		if err := s.makeDir(dir); err != nil {
			return "", "", err
		}
	}
	return s.snapDir + "." + suffix, s.logDir + "." + suffix, s.SetIncomplete(true)
}
