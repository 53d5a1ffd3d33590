package sim

import (
	"bytes"
	"log/slog"
	"slices"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/internal/scheduler"
	"rookery/pipeline"
	"rookery/quorum/zab"
)

// instance is one process of a server. It puts the parts together as package server does.
type instance struct {
	*process
	server *server
	disk   *disk
	logger *slog.Logger

	// pipeline is nil until the data is recovered, and peer is nil on a standalone server.
	pipeline *pipeline.Pipeline
	pollers  []*poller
	peer     *peer

	isListening, isStopping bool
	// retiresIn is the time that it may take to step down and drain before it stops.
	retiresIn time.Duration
	// changed wakes the main goroutine.
	changed *signal
}

func startInstance(s *server) *instance {
	in := &instance{process: newProcess(s.world), server: s}
	in.disk, in.logger, in.changed = newDisk(s.image, in.process), slog.New(logHandler{in}), in.newSignal()
	in.Go(func() {
		in.main()
		in.world.after(0, func() {
			if !in.dead {
				s.kill()
			}
		})
	})
	return in
}

func (in *instance) main() {
	w := in.world
	opened, err := pipeline.Open(pipeline.Options{
		Config: w.scenario.configOf(in.server), FS: in.disk, Scheduler: in.process, Random: w.dice,
		Limits: w.scenario.limits, Sizes: w.scenario.sizes, Logger: in.logger, OnFatal: in.fail, MoveClientPort: func(string) {},
	})
	if err != nil {
		in.fail(err)
		return
	}
	in.pipeline = opened
	for _, loop := range opened.Reactors().Loops() {
		in.pollers = append(in.pollers, startPoller(in, loop))
	}
	in.isListening = true
	in.Go(in.countPauses)
	if w.scenario.isStandalone() {
		w.starts = append(w.starts, leadership{server: in.server, began: w.now})
		opened.ServeAlone()
	} else {
		in.peer = startPeer(in)
	}
	in.await(func() bool { return in.isStopping })
	in.shutDown()
}

func (in *instance) shutDown() {
	if in.retiresIn > 0 {
		in.pipeline.Retire(drainRate, in.retiresIn, func() bool { return in.peer.stepDown(zab.AnyFollower) == nil })
	}
	in.pipeline.DrainWrites()
	if in.peer != nil {
		in.peer.leave()
		in.await(in.peer.hasLeft)
	}
	in.pipeline.Stop()
	in.isListening = false
	for _, p := range in.pollers {
		p.stopping = true
		p.Wake()
	}
	in.await(func() bool { return !slices.ContainsFunc(in.pollers, func(p *poller) bool { return !p.stopped }) })
	if err := in.pipeline.Close(); err != nil {
		in.fail(err)
	}
	in.world.count("orderly exit")
}

func (in *instance) await(condition func() bool) {
	for !condition() {
		in.changed.Wait(scheduler.Never)
	}
}

// drainRate spreads a drain of a few clients over many steps.
const drainRate = 100

// stop is SIGTERM.
func (in *instance) stop(retireIn time.Duration) {
	in.isStopping, in.retiresIn = true, retireIn
	in.changed.raise()
}

func (in *instance) fail(cause error) {
	switch w := in.world; {
	case in.dead:
	case !isDiskError(cause):
		w.failf("%w: %v stops: %w", errService, in.server, cause)
	default:
		w.logf("%v stops: %v", in.server, cause)
		w.count("server stopped by its disk")
		in.stop(0)
	}
}

// status is zero unless the server is up, and means to stay so.
func (s *server) status() figures.Status {
	if in := s.instance; in != nil && in.isListening && !in.isStopping {
		return in.pipeline.Status()
	}
	return figures.Status{}
}

// state returns the tree. It must run on a goroutine of the process.
func (in *instance) state() (replicaState, error) {
	view, err := in.pipeline.Backup()
	if err != nil {
		return replicaState{}, err
	}
	defer view.Close()
	var sections bytes.Buffer
	_, err = view.WriteTo(&sections)
	return replicaState{server: in.server, zxid: view.Zxid(), sections: sections.Bytes()}, err
}
