// Package admin answers operators' questions about a running server, in the
// shapes that ZooKeeper's tools parse: four-letter commands, and the AdminServer's HTTP routes.
//
// Any goroutine but a reactor's may call it. Answers are gathered and formatted on that goroutine.
package admin

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"rookery/internal/config"
	"rookery/internal/monitor/console"
	"rookery/internal/monitor/figures"
	"rookery/internal/monitor/top"
	"rookery/internal/release"
	"rookery/internal/replication"
	"rookery/internal/security/audit"
)

// version leads with the ZooKeeper release whose behaviour Rookery has, since callers gate features on those digits.
var version = "3.9.5-rookery-" + release.Version() + ", built on 01/01/1970 00:00 GMT"

const (
	// maxListings bounds the answers in memory that grow with the connections, watches or sessions.
	// Another waits listingPatience for its turn.
	maxListings     = 4
	listingPatience = 5 * time.Second
	// defaultTraceMask is Java's.
	defaultTraceMask = 306
)

//nolint:staticcheck // Probes match Java's words.
var errNotServing = errors.New("This ZooKeeper instance is not currently serving requests")

var errBusy = errors.New("too many long answers are being sent; try again")

// Source is the running server. Once that has closed, its answers are empty.
type Source interface {
	// Mode and Ready wait for nothing.
	Mode() figures.Mode
	Ready() bool
	// Ports returns -1 for a port that is not open.
	Ports() (plain, secure int)
	top.Source
	Namespaces() ([]figures.Namespace, []figures.NamespaceQuota)
	// Secret returns what the members share, or nil.
	Secret() []byte
	// Descriptors returns -1 for what the system does not tell.
	Descriptors() (open, limit int64)
	// Pauses counts the connections that are not being read, by reason.
	Pauses() []figures.Count
	Connections() []figures.Connection
	// DataWatches leaves out the watches that only children fire.
	DataWatches() []figures.SessionPath
	Ephemerals() []figures.SessionPath
	// Sessions leaves out the local ones.
	Sessions() []figures.Session
	Digests() []figures.Digest
	Files() (figures.Files, error)
	ResetStats()
	ResetConnectionStats()
	Audit(audit.Event)
	Backups
}

// Monitor holds what the ways of asking share.
type Monitor struct {
	source  Source
	config  *config.Config
	logger  *slog.Logger
	started time.Time
	actions []Action

	peer      atomic.Pointer[func() replication.Status]
	traceMask atomic.Int64
	window    window
	listings  chan struct{}

	snapshots, restores transfer

	observer             *top.Observer
	ofEnsemble, forPeers recent[*top.Report]
	members              recent[[]memberState]
	history              console.History
	warnings             console.Warnings
	// limits is config as `rookery admin limit` has changed it.
	limits atomic.Pointer[config.Config]
}

// NewMonitor returns the Monitor of a server.
func NewMonitor(source Source, settings *config.Config, logger *slog.Logger) *Monitor {
	m := &Monitor{source: source, config: settings, logger: logger, started: time.Now(), listings: make(chan struct{}, maxListings)}
	m.traceMask.Store(defaultTraceMask)
	m.observer = top.NewObserver(source, int64(settings.ServerID))
	m.ShowLimits(settings)
	return m
}

// ShowLimits has conf show those that are now in force.
func (m *Monitor) ShowLimits(changed *config.Config) { m.limits.Store(changed) }

// WatchQuorum adds the server's part in an ensemble.
func (m *Monitor) WatchQuorum(status func() replication.Status) { m.peer.Store(&status) }

// quorum returns nil for a standalone server, and for a member that is starting or stopping.
func (m *Monitor) quorum() *replication.Status {
	if ask := m.peer.Load(); ask != nil {
		if status := (*ask)(); status.Members != nil {
			return &status
		}
	}
	return nil
}

func (m *Monitor) beginListing(ctx context.Context) (end func(), err error) {
	select {
	case m.listings <- struct{}{}:
		return func() { <-m.listings }, nil
	case <-time.After(listingPatience):
	case <-ctx.Done():
	}
	return nil, errBusy
}
