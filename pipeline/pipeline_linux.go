package pipeline

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/ants/v2"
	"golang.org/x/time/rate"

	"rookery/internal/config"
	"rookery/internal/disk/storage"
	"rookery/internal/disk/vfs"
	"rookery/internal/model/session"
	"rookery/internal/model/tree"
	"rookery/internal/monitor/admin"
	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
	"rookery/internal/security/audit"
	"rookery/internal/security/auth"
	"rookery/reactor"
	"rookery/reactor/epoll"
)

// Options configure a Pipeline.
type Options struct {
	Config *config.Config
	// FS is nil for the real file system.
	FS     vfs.FS
	Logger *slog.Logger
	// OnFatal is called at most once, when the disk can no longer be trusted. It must not block.
	OnFatal func(error)
}

// Pipeline is one server's state, its client port and the stages between them.
type Pipeline struct {
	config    *config.Config
	logger    *slog.Logger
	authority *auth.Authority
	store     *storage.Store
	ids       *session.IDs
	passwords atomic.Pointer[session.Passwords]
	audit     *audit.Log // Nil unless audit.enable is set.

	// lock guards tree, which is replaced only out of service.
	lock           sync.RWMutex
	tree           *tree.Tree
	treeGeneration int
	digests        []figures.Digest

	log       *logStage
	apply     *applyStage
	snapshots *snapshotter
	marks     marks
	budget    memoryBudget

	reactors *reactor.Group
	ports    *epoll.Server
	shards   []*shard
	commands *ants.Pool

	heard    heard
	locals   localSessions
	readOnly readOnlyMode

	term    atomic.Pointer[term]
	serving chan struct{} // Closed at the start of the first term.
	served  sync.Once

	monitor    *admin.Monitor
	inspector  inspector
	counts     stageCounts
	mismatches atomic.Int64
	// oldPasswords counts the connections whose oldPassword is set.
	oldPasswords atomic.Int64
	// Each kind of warning that a client or peer can cause has its own limit, so that none hides another.
	warnings struct{ digest, largeReply, quota, closed rate.Sometimes }

	onFatal    func(error)
	onProgress atomic.Pointer[func()]
	failOnce   sync.Once
	failure    error
	failed     chan struct{} // Closed once failure is set.
}

// Open recovers the state from disk and opens the client port. Sessions are
// refused until a term starts: by ServeAlone, or by a quorum that drives Replica.
func Open(options Options) (*Pipeline, error) {
	c := options.Config
	p := &Pipeline{
		config: c, logger: options.Logger, onFatal: options.OnFatal,
		ids: session.NewIDs(uint8(c.ServerID), time.Now()), serving: make(chan struct{}), failed: make(chan struct{}),
	}
	for _, limit := range []*rate.Sometimes{&p.warnings.digest, &p.warnings.largeReply, &p.warnings.quota, &p.warnings.closed} {
		limit.First, limit.Interval = 5, 10*time.Second
	}
	var err error
	p.authority, err = auth.New(c.Auth)
	if err != nil {
		return nil, err
	}
	err = p.openStore(options.FS)
	if err != nil {
		return nil, err
	}
	p.budget.open(p)
	p.log, p.apply, p.snapshots = newLogStage(p), newApplyStage(p), newSnapshotter(p)
	p.locals.start(p)
	p.inspector.p = p
	p.inspector.gate.Lock() // A command may arrive as soon as the port is open.
	defer p.inspector.gate.Unlock()
	p.monitor = admin.NewMonitor(&p.inspector, c, p.logger)
	err = p.recoverTree()
	if err == nil {
		err = p.openKeyring()
	}
	if err == nil && c.Audit {
		p.audit, err = audit.Open(c.AuditFile, p.logger)
	}
	if err == nil {
		err = p.listen()
	}
	if err != nil {
		p.locals.stop()
		return nil, errors.Join(err, p.closeFiles())
	}
	if p.audit != nil {
		p.audit.Started()
	}
	go p.log.run()
	go p.apply.run()
	p.snapshots.startPurging()
	p.inspector.open = true
	return p, nil
}

// Serving is closed when the server first accepts sessions.
func (p *Pipeline) Serving() <-chan struct{} { return p.serving }

// Replica returns the pipeline as a quorum drives it.
func (p *Pipeline) Replica() (replication.Replica, error) { return newReplica(p) }

// Initialized reports whether the operator left the file that lets a server vote with whatever it has.
func (p *Pipeline) Initialized() bool { return p.store.Initialized() }

// Retire makes a leader take no more writes, and waits a short while for those that it has.
// Close should follow. On any other server it does nothing.
func (p *Pipeline) Retire() {
	t := p.term.Load()
	if t == nil || t.mode != figures.Leader && t.mode != figures.Standalone || p.err() != nil {
		return
	}
	limit, done := time.After(retireLimit), make(chan struct{})
	for asking := t.retiring; ; asking = nil {
		select {
		case asking <- done:
			continue
		case <-done:
		case <-t.stopping:
		case <-limit:
		}
		return
	}
}

// Close stops the stages and releases the data directory. A quorum must have been stopped first. Call it once.
func (p *Pipeline) Close() error {
	p.inspector.close()
	p.forbidReadOnly()
	p.endTerm()
	p.locals.stop()
	p.log.stop()
	p.apply.stop()
	p.ports.Close()
	p.commands.Release()
	p.snapshots.stop()
	return p.closeFiles()
}

func (p *Pipeline) closeFiles() error {
	err := p.store.Close()
	if p.audit != nil {
		err = errors.Join(err, p.audit.Close())
	}
	return err
}

// fail records that nothing more may be logged or acknowledged.
func (p *Pipeline) fail(err error) {
	p.failOnce.Do(func() {
		p.failure = err
		close(p.failed)
		p.reportProgress()
		p.onFatal(err)
	})
}

func (p *Pipeline) err() error {
	select {
	case <-p.failed:
		return p.failure
	default:
		return nil
	}
}
