//go:build linux

package cluster

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/adler32"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// Files returns the paths in the dataDir's version-2 folder that match a pattern.
func (s *Server) Files(pattern string) []string {
	s.t.Helper()
	files, err := filepath.Glob(filepath.Join(s.DataDir, "version-2", pattern))
	s.must(err)
	return files
}

// Wipe removes all but myid from a stopped server's dataDir, as a new disk would.
func (s *Server) Wipe() {
	s.t.Helper()
	s.must(os.RemoveAll(filepath.Join(s.DataDir, "version-2")))
}

// Initialize lets a stopped server vote at its next start, though it is empty.
func (s *Server) Initialize() {
	s.t.Helper()
	s.must(os.WriteFile(filepath.Join(s.DataDir, "initialize"), nil, 0o644))
}

// HasLogged reports whether a whole txn that holds marker is in the server's log files.
func (s *Server) HasLogged(marker string) bool {
	s.t.Helper()
	return slices.ContainsFunc(s.Files("log.*"), func(file string) bool {
		log, err := os.ReadFile(file)
		s.must(err)
		_, txn := findTxn(log, marker)
		return txn != nil
	})
}

// Tamper edits the logged txn that holds marker and corrects its checksum. The server must be stopped.
func (s *Server) Tamper(marker string, edit func(txn []byte)) {
	s.t.Helper()
	for _, file := range s.Files("log.*") {
		log, err := os.ReadFile(file)
		s.must(err)
		if checksum, txn := findTxn(log, marker); txn != nil {
			edit(txn)
			binary.BigEndian.PutUint64(checksum, uint64(adler32.Checksum(txn)))
			s.must(os.WriteFile(file, log, 0o644))
			return
		}
	}
	s.t.Fatalf("%v has logged no txn with %q", s, marker)
}

// findTxn reads the format itself, so that it shares no mistake with the server.
func findTxn(log []byte, marker string) (checksum, txn []byte) {
	const fileHeader, recordHeader, endOfRecord = 16, 12, 0x42
	for rest := log[min(fileHeader, len(log)):]; len(rest) > recordHeader; {
		end := recordHeader + int(binary.BigEndian.Uint32(rest[8:]))
		if end >= len(rest) || rest[end] != endOfRecord {
			break
		}
		if txn := rest[recordHeader:end]; bytes.Contains(txn, []byte(marker)) {
			return rest[:8], txn
		}
		rest = rest[end+1:]
	}
	return nil, nil
}

// Snapshot is a snapshot file, which may be half written.
type Snapshot struct {
	File string
	// Zxid is the one in its name.
	Zxid jute.Zxid
}

// Snapshots returns the snapshots of after or later, oldest first.
func (s *Server) Snapshots(after jute.Zxid) []Snapshot {
	s.t.Helper()
	var snapshots []Snapshot
	for _, file := range s.Files("snapshot.*") {
		zxid, err := strconv.ParseInt(strings.Split(filepath.Base(file), ".")[1], 16, 64)
		s.must(err)
		if jute.Zxid(zxid) >= after {
			snapshots = append(snapshots, Snapshot{File: file, Zxid: jute.Zxid(zxid)})
		}
	}
	slices.SortFunc(snapshots, func(a, b Snapshot) int { return cmp.Compare(a.Zxid, b.Zxid) })
	return snapshots
}

// ForceSnapshot returns a finished snapshot of all that has been written. The server needs a small snapCount.
func (s *Server) ForceSnapshot() Snapshot {
	s.t.Helper()
	c := s.Connect()
	written := c.OK(zktest.Ping()).Zxid
	// Failing writes fill the log and leave the tree alone. A second snapshot shows that the first is whole.
	zktest.WaitFor(s.t, "two snapshots", func() bool {
		_, err := c.DoAll(slices.Repeat([]zktest.Request{zktest.Delete("/missing", 0)}, 100)...)
		s.must(err)
		return len(s.Snapshots(written)) >= 2
	})
	return s.Snapshots(written)[0]
}

// KeepOnly removes every other snapshot, so that the next start has nothing to fall back on.
func (s *Server) KeepOnly(keep Snapshot) {
	s.t.Helper()
	for _, snapshot := range s.Snapshots(0) {
		if filepath.Base(snapshot.File) != filepath.Base(keep.File) {
			s.must(os.Remove(snapshot.File))
		}
	}
}

// Clone prepares a standalone server on a copy of a stopped server's dataDir.
func (s *Server) Clone() *Server {
	s.t.Helper()
	clone := NewServer(s.t, s.Config)
	s.copyDataTo(clone)
	return clone
}

// copyDataTo drops the admin socket that a killed server leaves, which CopyFS refuses.
func (s *Server) copyDataTo(other *Server) {
	s.t.Helper()
	s.must(os.RemoveAll(filepath.Join(s.DataDir, "admin.sock")))
	s.must(os.CopyFS(other.DataDir, os.DirFS(s.DataDir)))
}
