package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"rookery/client"
	"rookery/internal/config"
	"rookery/internal/tools/datadir"
	"rookery/internal/tools/subtree"
	"rookery/internal/tools/wholefile"
)

type exportFlags struct {
	session     sessionFlags
	files       datadir.Options
	config, out string
	at          momentFlag
}

func newExportCommand() *cobra.Command {
	var f exportFlags
	cmd := &cobra.Command{
		Use:   "export PATH",
		Short: "Write a subtree as text, as it is or as it was",
		Long: `Write the znodes at and below PATH, one to a line, with their data, ACLs and types.
The result suits diff, and 'rookery import' puts it back. The servers may be Rookery or Java.

With --config or --from it reads data files, and gives the state at one exact zxid.
Their server may be running. With --server it reads as a client does: each znode at
another moment, and containers and TTL nodes as persistent ones.

` + momentHelp,
		Example: `  rookery export /app --config zoo.cfg --at 5m --out app.jsonl
  rookery export /app --from /backups/rookery-20261231T020000.000Z-100000042.snapshot.gz
  rookery export /app --server zk1:2181 | diff app.jsonl -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "", "read the files of the server on this machine that has this `zoo.cfg`")
	flags.StringVar(&f.files.Path, "from", "", "read a backup or a dataDir at this `path`")
	flags.StringVar(&f.files.LogDir, "log-dir", "", "the `folder` with the logs for --from, if they are not with its snapshots")
	flags.Var(&f.at, "at", "export the subtree as it was then")
	flags.StringVar(&f.out, "out", "", "write this `file`, whole or not at all, for only you to read (default: standard output)")
	f.session.register(flags)
	cmd.MarkFlagsMutuallyExclusive("server", "config", "from")
	cmd.MarkFlagsMutuallyExclusive("server", "config", "log-dir")
	return cmd
}

func (f *exportFlags) run(cmd *cobra.Command, root string) (err error) {
	if f.config != "" {
		f.files.Path, f.files.LogDir, err = config.ReadDataDirs(f.config, os.Getenv)
		if err != nil {
			return err
		}
	}
	if f.files.Path != "" {
		return f.fromFiles(cmd, root)
	}
	if !f.at.IsEnd() || f.files.LogDir != "" {
		return errors.New("only data files hold the past: on a member's host, give --config zoo.cfg or --from DIR")
	}
	return f.session.use(cmd.Context(), func(ctx context.Context, c *client.Client) error {
		return f.write(cmd, subtree.OnServer(ctx, c, root), "from "+c.Server()+", which shows containers and TTL nodes as persistent")
	})
}

func (f *exportFlags) fromFiles(cmd *cobra.Command, root string) error {
	state, err := datadir.Load(cmd.Context(), f.files, f.at.Moment)
	if err != nil {
		return fmt.Errorf("%s: %w", f.files.Path, err)
	}
	warnOfDoubt(cmd.ErrOrStderr(), state)
	return f.write(cmd, subtree.InTree(cmd.Context(), state.Tree, root), "as of "+state.String())
}

func warnOfDoubt(out io.Writer, state *datadir.State) {
	if state.Doubt != nil {
		fmt.Fprintf(out, "Warning: %v.\n", state.Doubt)
	}
}

func (f *exportFlags) write(cmd *cobra.Command, walk subtree.Walk, source string) (err error) {
	var znodes int
	fill := func(to io.Writer) (err error) {
		znodes, err = subtree.Write(to, walk)
		return err
	}
	switch {
	case f.out != "":
		err = wholefile.Write(f.out, fill)
	case isTerminal(cmd.OutOrStdout()):
		err = fill(safeOnTerminal(cmd.OutOrStdout()))
	default:
		buffered := bufio.NewWriter(cmd.OutOrStdout())
		err = cmp.Or(fill(buffered), buffered.Flush())
	}
	if err == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "Exported %d znodes, %s.\n", znodes, source)
	}
	return err
}
