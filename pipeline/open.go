package pipeline

import (
	"cmp"
	cryptorand "crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"time"

	"rookery/internal/config"
	"rookery/internal/disk/storage"
	"rookery/internal/disk/vfs"
	"rookery/internal/model/session"
	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
	"rookery/internal/ratelimit"
	"rookery/internal/scheduler"
	"rookery/internal/security/audit"
	"rookery/internal/security/auth"
	"rookery/pipeline/apply"
	"rookery/pipeline/drain"
	"rookery/pipeline/forward"
	"rookery/pipeline/frontend"
	"rookery/pipeline/localexpiry"
	"rookery/pipeline/message"
	"rookery/pipeline/role"
	"rookery/pipeline/sequence"
	"rookery/pipeline/shared"
	"rookery/pipeline/snapshot"
	"rookery/pipeline/txnlog"
	"rookery/reactor"
)

// Options configure a Pipeline. Only Config and Logger are required.
type Options struct {
	Config *config.Config
	Logger *slog.Logger

	// A test replaces these. By default they are the real file system, scheduler.System, crypto/rand and the limits of a real server.
	FS        vfs.FS
	Scheduler scheduler.Scheduler
	Random    io.Reader
	Limits    shared.Limits
	Sizes     reactor.Sizes
	// LogSignal, if not nil, is what the log's goroutine sleeps on. It is given no deadlines.
	LogSignal scheduler.Signal

	// OnFatal is called at most once, when the disk can no longer be trusted. OnServing is called at the start of each Service. Neither may block.
	OnFatal   func(error)
	OnServing func(figures.Mode)
	// MoveClientPort is told of the new address that a reconfiguration gives this server.
	MoveClientPort func(address string)
	// CommandLength returns the length of the four-letter command that starts some input, or zero.
	// OnCommand must answer one on another goroutine. Reactors call both.
	CommandLength func(input []byte) int
	OnCommand     func(word []byte, reply *CommandReply)
}

func (o *Options) fillDefaults() {
	o.Limits = cmp.Or(o.Limits, shared.DefaultLimits())
	if o.Scheduler == nil {
		o.Scheduler = scheduler.System{}
	}
	if o.Random == nil {
		o.Random = cryptorand.Reader
	}
	if o.OnFatal == nil {
		o.OnFatal = func(error) {}
	}
	if o.OnServing == nil {
		o.OnServing = func(figures.Mode) {}
	}
	if o.MoveClientPort == nil {
		o.MoveClientPort = func(string) {}
	}
	if o.CommandLength == nil {
		o.CommandLength = func([]byte) int { return 0 }
	}
}

// Open recovers the tree from disk and starts the stages. The caller must then drive the Reactors.
// Sessions are refused until a Service begins: by ServeAlone, or by a quorum that drives the Replica.
func Open(options Options) (_ *Pipeline, err error) {
	options.fillDefaults()
	c, clock := options.Config, options.Scheduler
	p := &Pipeline{options: options}
	authority, err := auth.New(c.Auth)
	if err != nil {
		return nil, err
	}
	p.store, err = storage.Open(storage.Options{
		FS: options.FS, DataDir: c.DataDir, LogDir: c.DataLogDir, Logger: options.Logger, NoSync: c.NoSync, Member: c.Ensemble != nil,
		TrustEmpty: c.TrustEmptySnapshot, NoAutoCreate: c.NoAutoCreate, Compression: c.SnapshotCompression,
		Trailer: p.trailer(), PreAllocBytes: c.PreAllocBytes, FsyncWarning: c.FsyncWarning,
		OnSync: func(took time.Duration) {
			p.fsyncs.Update(func(d *figures.Distribution) { d.Add(took.Microseconds(), 1) })
		},
	})
	if err != nil {
		return nil, err
	}

	p.state = shared.New(shared.Options{
		Limits: options.Limits, Authority: authority, Logger: options.Logger, Frontends: max(c.Reactors, 1),
		MemoryBytes: memoryBudget(c, options.Logger), RequestsInFlight: c.Limits.MaxRequestsInFlightInAll,
	})
	p.state.SessionIDs, p.state.Space.NeverPurge = session.NewIDs(uint8(c.ServerID), clock.WallClock()), c.NeverPurge
	if c.Ensemble != nil && c.Ensemble.LocalSessions {
		p.state.Local.Enable(c.Tick)
	}
	options.Logger.Info("set the memory budget", "bytes", p.state.Budget.Total, "for_znodes", p.state.Budget.TreeShare())
	p.state.Budget.Heap = measureHeap(p.state.Budget.Total)

	if err := p.buildStages(); err != nil {
		return nil, errors.Join(err, p.closeFiles())
	}
	if p.audit != nil {
		p.audit.Started()
	}
	for _, r := range p.running {
		clock.Go(func() { r.run(clock) })
	}
	return p, nil
}

// buildStages gives each stage the settings that bear on it, and a runner.
func (p *Pipeline) buildStages() (err error) {
	c, state, clock := p.options.Config, p.state, p.options.Scheduler
	var seed [32]byte
	p.fillRandom(seed[:])
	p.snapshot.stage = snapshot.New(state, p.store, snapshot.Options{
		Tree: p.treeOptions(), Member: c.Ensemble != nil,
		RepairHint: fmt.Sprintf("rookery data repair %s --log-dir %s", c.DataDir, cmp.Or(c.DataLogDir, c.DataDir)),
		SnapCount:  c.SnapCount, SnapSizeLimitBytes: c.SnapSizeLimitBytes, PurgeInterval: c.PurgeInterval, SnapRetainCount: c.SnapRetainCount,
		Random: rand.New(rand.NewChaCha8(seed)), Rest: newRest(clock),
	})
	recovered, err := p.snapshot.stage.Recover(clock.Now())
	if err != nil {
		return err
	}
	applyOptions := apply.Options{MaxBuffer: c.MaxBuffer, Audit: c.Audit}
	if c.Audit {
		if c.JSONLog && c.AuditFile == "" {
			p.audit = audit.OpenJSON(state.Logger)
		} else {
			p.audit, err = audit.Open(c.AuditFile, state.Logger)
		}
		if err != nil {
			return err
		}
		applyOptions.ServerUser = p.audit.ServerUser()
	}
	p.apply.stage = apply.New(state, applyOptions, recovered)
	if err := p.openKeyring(); err != nil {
		return err
	}

	sequenceOptions := sequence.Options{
		Tick: c.Tick, MaxBuffer: c.MaxBuffer, ExtendedTypes: c.ExtendedTypes, EnforceQuota: c.EnforceQuota, Reconfig: c.Reconfig, EpochLength: uint32(c.EpochLength),
		Containers: sequence.ContainerOptions{CheckInterval: c.ContainerCheckInterval, MaxNeverUsed: c.ContainerMaxNeverUsed, MaxPerMinute: c.ContainerMaxPerMinute},
	}
	var roleOptions role.Options
	if e := c.Ensemble; e != nil {
		p.replica, err = newReplica(p)
		if err != nil {
			return err
		}
		sequenceOptions.MinVoters, sequenceOptions.LearnerLag = e.MinVoters, time.Duration(e.InitLimit+e.SyncLimit)*c.Tick
		roleOptions = role.Options{LeaderServes: e.LeaderServes, IsTreeSound: p.replica.isSound}
		if e.ReadOnly {
			roleOptions.ReadOnlyAfter = max(2*time.Second, c.Tick) // As in Java.
		}
	}
	p.sequence.stage, p.forward.stage = sequence.New(state, sequenceOptions), forward.New(state.Limits)
	p.log.stage, p.role.stage = txnlog.New(state, p.store), role.New(state, roleOptions, clock.Now())
	p.drain.stage = drain.New(state)
	state.Resumes.Store(uint32(p.random()))
	p.buildFrontends()

	p.prepare(&p.snapshot.runner, p.stepSnapshot, p.snapshot.stage.Deadline)
	p.prepare(&p.role.runner, p.stepRole, p.role.stage.Deadline)
	p.prepare(&p.sequence.runner, p.stepSequence, p.sequence.stage.Deadline)
	p.prepare(&p.drain.runner, p.stepDrain, p.drain.stage.Deadline)
	p.prepare(&p.forward.runner, p.stepForward, nil)
	p.prepare(&p.log.runner, p.stepLog, nil)
	p.prepare(&p.apply.runner, func() message.Progress { return p.stepApply(false) }, nil)
	if p.options.LogSignal != nil {
		p.log.woken = p.options.LogSignal
	}
	if state.Local.Enabled() {
		p.localExpiry.stage = localexpiry.New(state, clock.Now())
		p.prepare(&p.localExpiry.runner, p.stepLocalExpiry, p.localExpiry.stage.Deadline)
	}
	return nil
}

func (p *Pipeline) buildFrontends() {
	c, clock, budget := p.options.Config, p.options.Scheduler, &p.state.Budget
	sizes := p.options.Sizes
	sizes.Admitted = cmp.Or(sizes.Admitted, max(budget.QueueLimit(reactor.DefaultAdmitted), 1))
	p.reactors = reactor.NewGroup(reactor.Options{
		Loops: len(p.state.Frontends), Now: clock.Now, Logger: p.options.Logger, Sizes: sizes,
		MaxConns: c.MaxCnxns, MaxConnsPerAddress: c.MaxClientCnxns,
		MaxUnsent:          max(c.Limits.MaxUnsentBytes, 4*c.MaxBuffer),
		MaxUnsentInAll:     max(budget.QueueLimit(c.Limits.MaxUnsentBytesInAll), 8*c.MaxBuffer),
		MaxUnfinishedInAll: max(budget.QueueLimit(c.Limits.MaxUnfinishedBytesInAll), 2*c.MaxBuffer),
	})
	p.state.RoomLine.Available = p.reactors.HasRoom
	options := frontend.Options{
		MaxBuffer: c.MaxBuffer, MinSessionTimeout: c.MinSessionTimeout, MaxSessionTimeout: c.MaxSessionTimeout, HandshakeTimeout: c.Limits.HandshakeTimeout,
		MaxRequestsInFlight: c.Limits.MaxRequestsInFlight, MaxWatchBytes: c.Limits.MaxWatchBytes, UpgradeSessions: c.Ensemble != nil && c.Ensemble.UpgradeSessions,
		CommandLength: p.options.CommandLength, ClockStart: clock.WallClock().Add(-clock.Now()),
	}
	if c.Throttle.Tokens > 0 {
		options.Throttle = ratelimit.NewThrottle(c.Throttle, clock.Now(), p.random())
	}
	for index, loop := range p.reactors.Loops() {
		f := frontend.New(p.state, options, index, loop)
		p.frontends = append(p.frontends, f)
		loop.SetHandler(&reactorHandler{Frontend: f, p: p, loop: loop})
	}
}

func (p *Pipeline) random() uint64 {
	var random [8]byte
	p.fillRandom(random[:])
	return binary.BigEndian.Uint64(random[:])
}

func (p *Pipeline) fillRandom(b []byte) {
	if _, err := io.ReadFull(p.options.Random, b); err != nil {
		panic("pipeline: the source of randomness has failed: " + err.Error()) // crypto/rand never does.
	}
}

func (p *Pipeline) treeOptions() tree.Options {
	return tree.Options{ExtendedTypes: p.options.Config.ExtendedTypes}
}

func (p *Pipeline) trailer() storage.Trailer {
	return storage.Trailer{NoDigest: p.options.Config.NoSnapshotDigest, NoZxid: p.options.Config.NoSnapshotZxid}
}

// newRest returns the function with which a snapshot leaves the disk and its core free for two thirds of the time.
func newRest(clock scheduler.Scheduler) func() {
	const restPerWork, longest = 2, 5 * time.Millisecond
	timer, resumed := clock.NewSignal(), clock.Now()
	return func() {
		now := clock.Now()
		timer.Wait(now + min(restPerWork*(now-resumed), longest))
		resumed = clock.Now()
	}
}
