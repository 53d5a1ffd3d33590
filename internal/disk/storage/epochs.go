package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"rookery/jute"
)

const (
	acceptedEpochName = "acceptedEpoch"
	currentEpochName  = "currentEpoch"
	// ownEpochName holds the last acceptedEpoch that Rookery wrote or started on.
	ownEpochName = "ownEpoch"
)

// LoadEpochs returns an ensemble member's epochs, and recreates a missing file
// from the last zxid. Call it after Recover.
//
// The last zxid's epoch may be above current: a sync writes history first, and a
// crash can come between. Raising current would claim a history that may be partial.
func (s *Store) LoadEpochs() (accepted, current jute.Epoch, err error) {
	logged := max(s.History().Last(), 0).Epoch()
	current, hasCurrent, err := s.readEpoch(currentEpochName, logged)
	if err != nil {
		return 0, 0, err
	}
	accepted, hasAccepted, err := s.readEpoch(acceptedEpochName, max(current, logged))
	if err != nil {
		return 0, 0, err
	}
	if hasCurrent && accepted < current {
		return 0, 0, fmt.Errorf("%s holds %d, which is below the %d in %s; remove it to have it recreated",
			filepath.Join(s.snapDir, acceptedEpochName), accepted, current, currentEpochName)
	}
	// A standalone server logs without these files, and no epoch in the log may be used again.
	if !hasAccepted || accepted < logged {
		accepted = max(accepted, logged)
		if err := s.SetAcceptedEpoch(accepted); err != nil {
			return 0, 0, err
		}
	}
	if err := s.noteOwnEpoch(accepted); err != nil {
		return 0, 0, err
	}
	if !hasCurrent {
		if err := s.SetCurrentEpoch(current); err != nil {
			return 0, 0, err
		}
	}
	return accepted, current, nil
}

func (s *Store) readEpoch(name string, fallback jute.Epoch) (epoch jute.Epoch, found bool, err error) {
	path := filepath.Join(s.snapDir, name)
	text, err := s.readSmallFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fallback, false, nil
	}
	if err != nil {
		return 0, false, err
	}
	n, err := strconv.ParseUint(strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), 10, 31)
	if err != nil {
		return 0, false, fmt.Errorf("%s holds %q, which is not an epoch in decimal", path, text)
	}
	return jute.Epoch(n), true, nil
}

// SetAcceptedEpoch returns once the value is durable.
func (s *Store) SetAcceptedEpoch(epoch jute.Epoch) error {
	if err := s.fail(s.noteOwnEpoch(epoch)); err != nil {
		return err
	}
	return s.fail(s.writeEpoch(acceptedEpochName, epoch))
}

// noteOwnEpoch records that Rookery, and not Java, accepted an epoch. It normally does not sync, which keeps elections
// short: a note that lags only makes recovery more lenient. It does sync while the files are damaged, so that a later
// recovery cannot accept files that this one has refused.
func (s *Store) noteOwnEpoch(epoch jute.Epoch) error {
	s.smallFileMu.Lock()
	defer s.smallFileMu.Unlock()
	if err := s.failed(); err != nil {
		return err
	}
	return s.overwrite(filepath.Join(s.snapDir, ownEpochName), fmt.Appendf(nil, "%-10d\n", epoch), s.damaged.Load())
}

// javaMayHaveTruncated reports whether Java has run on these files and accepted a new epoch, since Rookery last logged
// in the epoch given. That epoch's leader may have taken txns back with TRUNC, and Java does not update the sync mark.
func (s *Store) javaMayHaveTruncated(logged jute.Epoch) bool {
	// A file that cannot be read counts as 0.
	accepted, _, _ := s.readEpoch(acceptedEpochName, 0)
	own, _, _ := s.readEpoch(ownEpochName, 0)
	return accepted > max(own, logged)
}

// SetCurrentEpoch returns once the value is durable.
func (s *Store) SetCurrentEpoch(epoch jute.Epoch) error {
	return s.fail(s.writeEpoch(currentEpochName, epoch))
}

func (s *Store) writeEpoch(name string, epoch jute.Epoch) error {
	return s.writeSmallFile(name, strconv.AppendUint(nil, uint64(epoch), 10), s.fs.Create)
}
