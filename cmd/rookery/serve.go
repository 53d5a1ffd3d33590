//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rookery/internal/config"
	"rookery/internal/heap"
	"rookery/internal/release"
	"rookery/pipeline"
	"rookery/server"
)

const (
	// statusInvalidConfig is also ZooKeeper's exit status for it.
	statusInvalidConfig = 2
	localDataDir        = "./rookery-data"
)

func init() {
	platformCommands = append(platformCommands, newServeCommand)
}

func newServeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve [zoo.cfg]",
		Short: "Run a server in the foreground",
		Long: `Run a server in the foreground until SIGTERM or Ctrl-C.

Settings come from zoo.cfg and from the -D flags in SERVER_JVMFLAGS, JVMFLAGS
and Java's other variables.
With no file, it serves 127.0.0.1:2181 from ` + localDataDir + `.
The exit status is 0 after a clean stop, 2 for invalid settings and 1 for another
failure. A crash ends in SIGABRT. SIGQUIT prints every stack, and the server goes on.`,
		Args: cobra.MaximumNArgs(1),
		RunE: serve,
	}
}

func serve(cmd *cobra.Command, args []string) (err error) {
	setServerSignals()
	options, err := serveOptions(args)
	if err != nil {
		return exitError{err, statusInvalidConfig}
	}
	log := &bufferedLog{out: cmd.ErrOrStderr(), json: config.WantsJSONLog(options.ConfigFile, os.Getenv)}
	defer log.flush(time.Second)
	options.Logger = log.loggerTo(log)
	defer func() {
		if err != nil && log.json { // A line of text would be lost on whatever reads the log.
			options.Logger.Error("the server has stopped", "error", err)
			err = reportedError{err}
		}
	}()
	options.Logger.Info("starting Rookery", "version", release.Version())
	cores := runtime.GOMAXPROCS(0)
	running, err := server.Start(options)
	if errors.Is(err, server.ErrConfig) {
		return exitError{err, statusInvalidConfig}
	}
	if err != nil {
		return err
	}
	// Each core has a reactor, which holds one of Go's processors while it waits in the kernel.
	// The log's writer holds one too, so the other goroutines need more.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(cores + 2)
	}
	switch {
	case options.ConfigFile == "":
		fmt.Fprintf(cmd.OutOrStdout(), "No zoo.cfg given: serving %s from %s. Stop with Ctrl-C.\n", running.Addr(), localDataDir)
	case log.json:
		options.Logger.Info("listening", "address", running.Addr())
	default:
		fmt.Fprintf(cmd.OutOrStdout(), "Listening on %s\n", running.Addr())
	}
	go heap.Tend(cmd.Context(), pipeline.ClaimHeap())
	select {
	case <-cmd.Context().Done():
	case <-running.Done():
	}
	return running.Close()
}

func serveOptions(args []string) (server.Options, error) {
	if len(args) == 1 {
		if args[0] == "" {
			return server.Options{}, errors.New("the path of zoo.cfg is empty")
		}
		return server.Options{ConfigFile: args[0]}, nil
	}
	// Such a flag may bear on security, so it must not be dropped in silence.
	for _, variable := range []string{"SERVER_JVMFLAGS", "JVMFLAGS"} {
		if strings.Contains(os.Getenv(variable), "-D") {
			return server.Options{}, fmt.Errorf("the -D flags in %s are read only with a zoo.cfg; name one, or unset the variable", variable)
		}
	}
	return server.Options{Settings: map[string]string{
		"dataDir":                localDataDir,
		"clientPortAddress":      "127.0.0.1",
		"clientPort":             "2181",
		"4lw.commands.whitelist": "ruok,srvr,isro",
		"rookery.adminSocket":    "auto",
	}}, nil
}
