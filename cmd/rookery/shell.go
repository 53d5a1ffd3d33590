package main

import (
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rookery/internal/tools/shell"
)

const localServer = "127.0.0.1:2181"

type shellFlags struct {
	shell.Options
	login         loginFlags
	timeoutMillis int32
	waitForever   bool
}

func newShellCommand() *cobra.Command {
	var f shellFlags
	cmd := &cobra.Command{
		Use:   "shell [flags] [COMMAND]",
		Short: "Browse and change znodes with zkCli's commands",
		Long: `Run one of zkCli's commands, or a script from standard input, or give a prompt
with history and completion. The exit status is 1 if a command failed, except at the prompt.

Commands:
` + shell.Help(),
		Example: `  rookery shell --server zk1:2181,zk2:2181
  rookery shell get /app/config > config.bin
  rookery shell --json ls /app
  rookery shell addWatch /app
  rookery shell < setup.zk`,
		// zkCli's flags have one dash, which package flag accepts as well as two.
		DisableFlagParsing: true,
		ValidArgsFunction:  cobra.FixedCompletions(shell.Names(), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			flags := flag.NewFlagSet("", flag.ContinueOnError)
			flags.SetOutput(io.Discard)
			cmd.Flags().VisitAll(func(each *pflag.Flag) {
				for _, name := range []string{each.Name, each.Shorthand} {
					if name != "" && each.Name != "help" {
						flags.Var(each.Value, name, "")
					}
				}
			})
			switch err := flags.Parse(args); {
			case errors.Is(err, flag.ErrHelp):
				return cmd.Help()
			case err != nil:
				return cmd.FlagErrorFunc()(cmd, err)
			}
			return f.run(cmd, flags.Args())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Servers, "server", localServer, "connect string: `HOST:PORT,...[/CHROOT]`")
	flags.BoolVar(&f.JSON, "json", false, "print each result as a line of JSON")
	flags.Int32Var(&f.timeoutMillis, "timeout", 30000, "session timeout in `milliseconds`")
	flags.DurationVar(&f.Wait, "connect-timeout", 5*time.Second, "how long to wait for a server")
	flags.BoolVar(&f.waitForever, "waitforconnection", false, "wait for a server without limit")
	flags.BoolVarP(&f.Client.AllowReadOnly, "read-only", "r", false, "also accept a server that has no quorum and serves only reads")
	flags.IntVar(&f.Client.MaxRequestBytes, "max-request-bytes", 1<<20-1, "the servers' jute.maxbuffer")
	f.login.register(flags)
	return cmd
}

func (f *shellFlags) run(cmd *cobra.Command, words []string) error {
	if err := f.login.apply(&f.Client); err != nil {
		return err
	}
	if f.waitForever {
		f.Wait = 1<<63 - 1
	}
	f.Client.SessionTimeout = time.Duration(f.timeoutMillis) * time.Millisecond
	f.Out, f.Err = safeOnTerminal(cmd.OutOrStdout()), safeOnTerminal(cmd.ErrOrStderr())
	f.Version, f.ExactValue = versionLine(), len(words) > 0 && !isTerminal(cmd.OutOrStdout())

	sh, err := shell.Open(cmd.Context(), f.Options)
	if err != nil {
		return err
	}
	defer sh.Close() // If no server can be told, the session expires.
	switch {
	case len(words) > 0:
		return sh.RunOne(cmd.Context(), words)
	case !isTerminal(cmd.InOrStdin()) || !isTerminal(cmd.OutOrStdout()):
		return sh.RunScript(cmd.Context(), cmd.InOrStdin())
	}
	history := os.DevNull
	if home, err := os.UserHomeDir(); err == nil {
		history = filepath.Join(home, ".rookery_history")
	}
	return sh.RunPrompt(cmd.Context(), history)
}
