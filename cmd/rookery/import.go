package main

import (
	"context"
	"fmt"
	"math"
	"os"

	"github.com/spf13/cobra"

	"rookery/client"
	"rookery/internal/tools/subtree"
)

// linesOfEachKind is how much of a plan is listed without --all.
const linesOfEachKind = 20

type importFlags struct {
	subtree.Options
	session sessionFlags
	confirm confirmFlags
	to      string
	all     bool
}

func newImportCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Make a live subtree like an export",
		Long: `Compare an export with the live tree, show what differs, ask, and then create the missing
znodes and give the others the file's data and ACLs. FILE is - for standard input.
The servers may be Rookery or Java, and go on serving.

It leaves out ephemerals, deletes nothing without --prune, and overwrites no write that
comes after the comparison. If it is interrupted, run it again.`,
		Example: `  rookery import app.jsonl --server zk1:2181 --dry-run
  rookery import app.jsonl --server zk1:2181 --keep-existing
  rookery import app.jsonl --server zk1:2181 --to /app-as-it-was`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.to, "to", "", "put the subtree at this `path` (default: where it was)")
	flags.BoolVar(&f.KeepExisting, "keep-existing", false, "leave the data and ACLs of the znodes that exist")
	flags.BoolVar(&f.Prune, "prune", false, "also delete the znodes that the file lacks, except ephemerals")
	flags.BoolVar(&f.all, "all", false, fmt.Sprintf("list every change, not only %d of each kind", linesOfEachKind))
	flags.Int64Var(&f.MaxSequenceSteps, "max-sequence-steps", 1_000_000, "the furthest that one parent's sequence counter is moved")
	f.confirm.register(cmd)
	f.session.register(flags)
	return cmd
}

func (f *importFlags) read(cmd *cobra.Command, name string) (*subtree.File, error) {
	if name == "-" {
		return subtree.Read(cmd.InOrStdin(), f.to)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return subtree.Read(file, f.to)
}

func (f *importFlags) run(cmd *cobra.Command, name string) error {
	file, err := f.read(cmd, name)
	if err != nil {
		return fmt.Errorf("%s cannot be imported, so nothing was changed: %w", name, err)
	}
	return f.session.use(cmd.Context(), func(ctx context.Context, c *client.Client) error { return f.apply(ctx, cmd, c, file) })
}

func (f *importFlags) apply(ctx context.Context, cmd *cobra.Command, c *client.Client, file *subtree.File) error {
	options := &f.session.options
	f.MaxRequestBytes, f.LoggedIn = options.MaxRequestBytes, options.Digest.User != "" || options.SASL.User != "" || options.Kerberos != nil
	plan, err := subtree.Compare(ctx, c, file, f.Options)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	out, limit := safeOnTerminal(cmd.OutOrStdout()), linesOfEachKind
	if f.all {
		limit = math.MaxInt
	}
	plan.Show(out, limit)
	if !plan.HasChanges() {
		return plan.Incomplete()
	}
	if agreed, err := f.confirm.ask(cmd); !agreed {
		return err
	}
	if err := plan.Apply(ctx, out, limit); err != nil {
		return err
	}
	fmt.Fprintln(out, "Imported.")
	return nil
}
