//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/panjf2000/ants/v2"

	"rookery/internal/config"
	"rookery/internal/disk/vfs"
	"rookery/internal/monitor/admin"
	"rookery/internal/monitor/figures"
	"rookery/internal/scheduler"
	"rookery/pipeline"
	"rookery/quorum"
	"rookery/reactor/epoll"
)

// ErrConfig is matched, with errors.Is, by every error that means invalid configuration.
var ErrConfig = errors.New("invalid configuration")

// ErrClosed is returned by WaitServing if the server was closed first.
var ErrClosed = errors.New("the server is closed")

// Options say where a server's settings come from.
type Options struct {
	// ConfigFile is a zoo.cfg. With one, the -D flags in SERVER_JVMFLAGS, JVMFLAGS and Java's other variables count too.
	ConfigFile string
	// Settings are zoo.cfg keys, and replace the file's. A clientPort of 0 picks a free port.
	Settings map[string]string
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// Server is a running server, standalone or a member of an ensemble.
type Server struct {
	settings *config.Config
	logger   *slog.Logger
	pipeline *pipeline.Pipeline
	ports    *epoll.Server

	source source
	// peer is nil on a standalone server, and until a member has joined.
	peer     atomic.Pointer[quorum.Peer]
	monitor  *admin.Monitor
	commands *ants.Pool
	http     httpPorts
	live     liveSettings
	logLevel atomic.Pointer[slog.Level] // See leveledHandler.

	serving    chan struct{} // Closed when it first takes sessions.
	servedOnce sync.Once

	stopOnce sync.Once
	stopping chan struct{}
	done     chan struct{}
	// err is why the server stopped, and final once done is closed.
	err error
}

// Start recovers the server's data and opens its ports. A standalone server is
// then serving; a member of an ensemble serves once it has found a quorum.
//
// Start raises GOMAXPROCS to 2 if it is 1, since a busy reactor would starve the other stages.
func Start(options Options) (*Server, error) {
	logger := cmp.Or(options.Logger, slog.Default())
	settings, err := options.read()
	if err != nil {
		return nil, err
	}
	for _, warning := range settings.Warnings {
		logger.Warn(warning)
	}
	return start(settings, nil, logger)
}

func (o Options) read() (*config.Config, error) {
	var getenv func(string) string
	if o.ConfigFile != "" {
		getenv = os.Getenv
	}
	settings, err := config.Read(o.ConfigFile, o.Settings, getenv)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return settings, nil
}

// start opens files and ports. Check must know of each that does not go through fs.
func start(settings *config.Config, fs vfs.FS, logger *slog.Logger) (*Server, error) {
	if settings.Reactors == 0 {
		settings.Reactors = min(runtime.NumCPU(), runtime.GOMAXPROCS(0))
	}
	if runtime.GOMAXPROCS(0) < 2 {
		runtime.GOMAXPROCS(2)
	}
	s := &Server{settings: settings, logger: logger, serving: make(chan struct{}), stopping: make(chan struct{}), done: make(chan struct{})}
	s.logger = s.wrapLogger(logger)
	if err := s.open(fs); err != nil {
		return nil, err
	}
	if err := s.http.open(s.monitor, settings, s.logger); err != nil {
		return nil, errors.Join(err, s.close())
	}
	leave, err := s.takeRole()
	if err != nil {
		s.http.close()
		return nil, errors.Join(err, s.close())
	}
	go func() {
		defer close(s.done)
		<-s.stopping
		s.retire()
		s.http.close()
		s.pipeline.DrainWrites()
		leave()
		s.err = cmp.Or(s.err, s.close())
	}()
	return s, nil
}

// open recovers the data and opens the client ports.
func (s *Server) open(fs vfs.FS) (err error) {
	s.monitor = admin.NewMonitor(&s.source, s.settings, s.logger)
	s.monitor.Offer(s.actions())
	s.commands, err = newCommandPool()
	if err != nil {
		return err
	}
	options := pipeline.Options{
		Config: s.settings, FS: fs, Logger: s.logger, OnFatal: s.stop, OnServing: s.announce,
		MoveClientPort: s.moveClientPort, CommandLength: s.monitor.WordLength, OnCommand: s.answerWord,
	}
	if s.settings.Reactors == 1 && s.settings.Ensemble == nil {
		options.LogSignal = scheduler.NewBell() // The reactor itself then wakes the log, and keeps its thread.
	}
	s.pipeline, err = pipeline.Open(options)
	if err != nil {
		s.commands.Release()
		return err
	}

	s.source.gate.Lock() // A command may arrive as soon as the port is open.
	defer s.source.gate.Unlock()
	s.source.Pipeline = s.pipeline
	s.limitRates()
	if err := s.listen(); err != nil {
		s.commands.Release()
		return errors.Join(err, s.pipeline.Close())
	}
	s.source.ports, s.source.open = s.ports, true
	return nil
}

// takeRole starts to serve alone, or joins the ensemble. It returns the function that leaves that.
func (s *Server) takeRole() (leave func(), err error) {
	if s.settings.Ensemble != nil {
		return s.join(s.settings, s.logger)
	}
	s.pipeline.ServeAlone()
	return func() {}, nil
}

func (s *Server) announce(mode figures.Mode) {
	s.logger.Info("serving clients", "mode", mode, "address", s.Addr())
	s.servedOnce.Do(func() { close(s.serving) })
}

// close undoes open. The pipeline needs the reactors until it has stopped.
func (s *Server) close() error {
	s.source.close()
	s.pipeline.Stop()
	s.ports.Close()
	s.commands.Release()
	return s.pipeline.Close()
}

func (s *Server) stop(cause error) {
	s.stopOnce.Do(func() {
		s.err = cause
		close(s.stopping)
	})
}

// Addr returns the host and port that clients connect to.
func (s *Server) Addr() string { return s.ports.Addr().String() }

// WaitServing returns once the server has begun to accept sessions.
func (s *Server) WaitServing(ctx context.Context) error {
	select {
	case <-s.serving:
		return nil
	case <-s.done:
		return cmp.Or(s.err, ErrClosed)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Done is closed once the server has stopped: after Close, or by itself if its disk failed.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close stops the server and waits for it. A leader first steps down, and clients first get the replies to the requests
// that the server has taken. It returns the error that stopped it earlier, if any.
func (s *Server) Close() error {
	s.stop(nil)
	<-s.done
	return s.err
}
