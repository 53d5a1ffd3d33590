// Package storage keeps a server's history in ZooKeeper's own files: txn logs,
// snapshots and epochs. docs/storage.md gives the rules that it follows.
//
// Recover, Append, Truncate, Install and Close are called by one goroutine at a
// time, and of these only Append may overlap SaveSnapshot. Any goroutine may
// call the rest.
//
// Recovery relies on three invariants. A log is never written again once the server has moved on from it. A log is
// created only after the one before it is durable. A snapshot gets its name only when it is complete and durable.
package storage

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
)

const (
	defaultPreAlloc     = 64 << 20
	defaultFsyncWarning = time.Second
)

var (
	// ErrNoDatabase is Recover's answer to empty directories under NoAutoCreate.
	// The State is then empty, the history is replication.NoHistory, and only
	// Install and the epochs work.
	ErrNoDatabase = errors.New("no database")
	// ErrDamaged is Recover's answer to files that show loss or damage. It is not used for files that cannot be read or
	// that lie in the wrong place. The store is then as after ErrNoDatabase.
	ErrDamaged = errors.New("the data files are damaged or incomplete")
	// ErrGap says that txns are missing from a history.
	ErrGap = errors.New("gap in the txn history")
	// ErrClosed is returned after Close.
	ErrClosed = errors.New("storage is closed")

	errNotRecovered = errors.New("storage has not been recovered")
)

// DamageError says where a file is not what it should be.
type DamageError struct {
	Path   string
	Offset int64
	Err    error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s, offset %d: %v", e.Path, e.Offset, e.Err)
}

func (e *DamageError) Unwrap() error { return e.Err }

// Options configure a Store. Only DataDir is required.
type Options struct {
	// FS is the operating system's if nil.
	FS vfs.FS
	// DataDir and LogDir are the configured directories, without version-2.
	DataDir, LogDir string
	Logger          *slog.Logger
	// Member is set for a member of an ensemble.
	Member bool
	// NoSync leaves the log unsynced (forceSync=no).
	NoSync bool
	// TrustEmpty replays logs that have no snapshot (snapshot.trust.empty).
	TrustEmpty bool
	// NoAutoCreate refuses empty directories unless LogDir holds a file named
	// initialize (db.autocreate=false).
	NoAutoCreate bool
	// KeepAsides leaves it to the operator to remove the folders that were set aside. One may be what is being restored.
	KeepAsides bool
	// Compression is that of new snapshots: "", "gz" or "snappy".
	Compression string
	// Trailer is that of new snapshots.
	Trailer Trailer
	// PreAllocBytes is the step by which a log grows. Zero means 64 MiB.
	PreAllocBytes int64
	// FsyncWarning is the sync time above which a warning is logged. Zero means a second.
	FsyncWarning time.Duration
	// OnSync, if set, is told by Append how long each sync of the log took.
	OnSync func(time.Duration)
}

// Snapshot is a state at one exact zxid.
type Snapshot interface {
	Zxid() jute.Zxid
	Digest() txn.Digest
	// WriteTo writes the session, ACL and node sections, through the closing "/".
	io.WriterTo
}

// State is what recovery rebuilds.
type State interface {
	// Reset makes it the empty tree at zxid 0.
	Reset()
	// Load replaces everything, and consumes exactly the sections. The bytes are
	// not verified yet, and Load may be called again with an older snapshot.
	Load(zxid jute.Zxid, sections *bufio.Reader) error
	// Replay applies a txn, whose payload is valid during the call. checkDigest
	// is false while a fuzzy snapshot may be ahead of the txn.
	Replay(payload []byte, checkDigest bool) error
	// CheckDigest is called when the state is exactly at the zxid for which the
	// snapshot gives a digest, unless the very next txn brings one.
	CheckDigest(zxid jute.Zxid, want txn.Digest)
	// Save calls write with a snapshot of the current state, which is valid during the call.
	Save(write func(Snapshot) error) error
}

// Store is one server's data directories, locked.
type Store struct {
	options         Options
	fs              vfs.FS
	log             *slog.Logger
	snapDir, logDir string
	locks           []io.Closer
	initialized     bool

	appender     appender
	roll         atomic.Bool
	damaged      atomic.Bool   // From Recover's ErrDamaged until the history is replaced.
	setAsideNext atomic.Bool   // From SetAsideAtInstall until that Install.
	temps        atomic.Uint64 // Numbers the temporary snapshot files.
	smallFileMu  sync.Mutex

	// dirMu is held to add a snapshot or to remove any file. Append never takes it.
	dirMu   sync.Mutex
	checked map[string]snapshotCheck // By path, for each snapshot that was read or written.

	// mu is taken last and never held across I/O.
	mu      sync.Mutex
	catalog catalog
	readers map[*logReader]struct{}
	fuzzy   fuzzyRange
	rewinds int   // Counts the times that the catalog was replaced.
	failure error // Why nothing more may be written.
}

// Open creates and locks the directories. Call Recover next.
func Open(options Options) (*Store, error) {
	if options.DataDir == "" {
		return nil, errors.New("dataDir is not set")
	}
	if _, known := codecs[options.Compression]; !known {
		return nil, fmt.Errorf("snapshot compression %q is unknown; use gz or snappy", options.Compression)
	}
	if options.FS == nil {
		options.FS = vfs.OS{}
	}
	options.LogDir = cmp.Or(options.LogDir, options.DataDir)
	options.PreAllocBytes = cmp.Or(options.PreAllocBytes, defaultPreAlloc)
	options.FsyncWarning = cmp.Or(options.FsyncWarning, defaultFsyncWarning)
	s := &Store{
		options: options,
		log:     cmp.Or(options.Logger, slog.Default()),
		snapDir: filepath.Join(options.DataDir, versionDir),
		logDir:  filepath.Join(options.LogDir, versionDir),
		checked: map[string]snapshotCheck{},
		readers: map[*logReader]struct{}{},
	}
	s.fs = vfs.Tolerant(options.FS, s.log.Warn)
	if err := cmp.Or(s.claimDirs(), s.loadFuzzyRange()); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	_, err := s.readSmallFile(s.initializePath())
	s.initialized = err == nil // Recover reports any other error.
	return s, nil
}

func (s *Store) claimDirs() error {
	for _, dir := range s.dirs() {
		if err := s.makeDir(dir); err != nil {
			return err
		}
	}
	same, err := s.fs.SameDir(s.snapDir, s.logDir)
	if err != nil {
		return err
	}
	if same {
		s.logDir = s.snapDir
	}
	for _, dir := range s.dirs() {
		lock, err := s.fs.Lock(dir)
		if err != nil {
			return err
		}
		s.locks = append(s.locks, lock)
	}
	return nil
}

// Close releases the directories, once a running Purge has ended. It may be called again.
func (s *Store) Close() error {
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	s.smallFileMu.Lock()
	defer s.smallFileMu.Unlock()
	err := s.stopAppending()
	s.mu.Lock()
	s.failure = ErrClosed
	s.mu.Unlock()
	for _, lock := range s.locks {
		err = errors.Join(err, lock.Close())
	}
	s.locks = nil
	return err
}

// failed returns the error that stopped the store, if any.
func (s *Store) failed() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// fail stops the store if err is not nil, and returns err. After a failed write
// or sync nobody knows what the disk holds, and a retry could falsely succeed.
func (s *Store) fail(err error) error {
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failure = cmp.Or(s.failure, err)
	}
	return err
}

// lastDurable returns the last durable zxid, or the reason why the history cannot be changed.
func (s *Store) lastDurable() (jute.Zxid, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil && (s.rewinds == 0 || s.catalog.Base == replication.NoHistory) {
		return 0, errNotRecovered
	}
	return s.catalog.Last(), s.failure
}
