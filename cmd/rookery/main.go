// Command rookery runs, inspects and measures a server that replaces ZooKeeper.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// platformCommands holds the commands that only some systems can run. Files
// behind build tags add to it.
var platformCommands []func() *cobra.Command

// exitError is a failure that ends the process with a status other than 1.
type exitError struct {
	error
	status int
}

// reportedError is a failure that its command has already told the user of.
type reportedError struct{ error }

func (e reportedError) Unwrap() error { return e.error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop; a second one ends the process.
	context.AfterFunc(ctx, stop)

	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		if _, reported := errors.AsType[reportedError](err); !reported {
			fmt.Fprintln(safeOnTerminal(os.Stderr), "rookery:", err)
		}
		if exit, ok := errors.AsType[exitError](err); ok {
			os.Exit(exit.status)
		}
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "rookery",
		Short: "A coordination server that replaces ZooKeeper in place",
		Example: `  rookery serve              serve 127.0.0.1:2181, with no config file
  rookery serve zoo.cfg      serve as ZooKeeper would with that file
  rookery shell tree /       look inside
  rookery completion bash    print a completion script for your shell`,
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.SetVersionTemplate("{{.Version}}\n")
	root.AddCommand(newBenchCommand(), newShellCommand(), newStatusCommand(), newDataCommand(), newVersionCommand())
	root.AddCommand(newBackupCommand(), newExportCommand(), newImportCommand())
	root.AddCommand(newAdminCommand(), newTopCommand())
	for _, newCommand := range platformCommands {
		root.AddCommand(newCommand())
	}
	return root
}
