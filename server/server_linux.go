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

	"rookery/internal/config"
	"rookery/internal/disk/vfs"
	"rookery/pipeline"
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
	pipeline *pipeline.Pipeline
	http     httpPorts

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
	var getenv func(string) string
	if options.ConfigFile != "" {
		getenv = os.Getenv
	}
	settings, err := config.Read(options.ConfigFile, options.Settings, getenv)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	for _, warning := range settings.Warnings {
		logger.Warn(warning)
	}
	return start(settings, nil, logger)
}

func start(settings *config.Config, fs vfs.FS, logger *slog.Logger) (*Server, error) {
	if settings.Reactors == 0 {
		settings.Reactors = min(runtime.NumCPU(), runtime.GOMAXPROCS(0))
	}
	if runtime.GOMAXPROCS(0) < 2 {
		runtime.GOMAXPROCS(2)
	}
	s := &Server{stopping: make(chan struct{}), done: make(chan struct{})}
	var err error
	s.pipeline, err = pipeline.Open(pipeline.Options{Config: settings, FS: fs, Logger: logger, OnFatal: s.stop})
	if err != nil {
		return nil, err
	}
	err = s.http.open(s.pipeline.Monitor(), settings, logger)
	if err != nil {
		return nil, errors.Join(err, s.pipeline.Close())
	}
	leave := func() {}
	if settings.Ensemble == nil {
		s.pipeline.ServeAlone()
	} else if leave, err = s.join(settings, logger); err != nil {
		s.http.close()
		return nil, errors.Join(err, s.pipeline.Close())
	}
	go func() {
		defer close(s.done)
		<-s.stopping
		s.http.close()
		s.pipeline.Retire()
		leave()
		s.err = cmp.Or(s.err, s.pipeline.Close())
	}()
	return s, nil
}

func (s *Server) stop(cause error) {
	s.stopOnce.Do(func() {
		s.err = cause
		close(s.stopping)
	})
}

// Addr returns the host and port that clients connect to.
func (s *Server) Addr() string { return s.pipeline.Addr().String() }

// WaitServing returns once the server has begun to accept sessions.
func (s *Server) WaitServing(ctx context.Context) error {
	select {
	case <-s.pipeline.Serving():
		return nil
	case <-s.done:
		return cmp.Or(s.err, ErrClosed)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Done is closed once the server has stopped: after Close, or by itself if its disk failed.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close stops the server and waits for it. It returns the error that stopped it earlier, if any.
func (s *Server) Close() error {
	s.stop(nil)
	<-s.done
	return s.err
}
