package main

import (
	"bufio"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"rookery/internal/tools/datadir"
	"rookery/jute"
)

func newDataCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "data",
		Short: "Check, inspect and repair a stopped server's files",
		Long: `Check, inspect and repair the files of Rookery or of Java ZooKeeper. None of them is changed.

DIR is a dataDir or its version-2 folder. All but repair also take a single snapshot or log.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().String("log-dir", "", "the server's dataLogDir, if it has one")
	cmd.AddCommand(newVerifyCommand(), newLogCommand(), newTreeCommand(), newLargestCommand(), newRepairCommand())
	return cmd
}

func newVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "verify DIR",
		Short:   "Check every checksum, look for gaps, and compare the tree digest",
		Example: "  rookery data verify /data --log-dir /datalog",
		Args:    cobra.ExactArgs(1),
		RunE:    onData(func(s *datadir.Source, out io.Writer, _ []string) error { return s.Verify(out) }),
	}
}

func newLogCommand() *cobra.Command {
	options := datadir.LogOptions{To: datadir.Newest}
	cmd := &cobra.Command{
		Use:     "log DIR",
		Short:   "List txns",
		Example: "  rookery data log /data --under /app/config --data\n  rookery data log /data/version-2/log.1 --from 0x20 --json",
		Args:    cobra.ExactArgs(1),
		RunE:    onData(func(s *datadir.Source, out io.Writer, _ []string) error { return s.Log(out, options) }),
	}
	cmd.Flags().Var((*zxidFlag)(&options.From), "from", "first txn to list")
	cmd.Flags().Var((*zxidFlag)(&options.To), "to", "last txn to list")
	cmd.Flags().StringVar(&options.Under, "under", "", "list only txns that touch this `path` or one below it")
	cmd.Flags().BoolVar(&options.JSON, "json", false, "print an object on each line")
	cmd.Flags().BoolVar(&options.Data, "data", false, "print the values too")
	return cmd
}

// treeFlags registers the flags that tree and largest share, and returns what completes the options.
func treeFlags(cmd *cobra.Command, options *datadir.TreeOptions) (complete func(args []string)) {
	options.At = datadir.Newest
	cmd.Args = cobra.RangeArgs(1, 2)
	cmd.Flags().Var((*zxidFlag)(&options.At), "at", "show the tree as it was after this txn")
	cmd.Flags().BoolVar(&options.JSON, "json", false, "print an object on each line")
	depth := cmd.Flags().Uint16("depth", 0, "levels to list below PATH (default: all)")
	return func(args []string) {
		options.Root, options.Depth = append(args, "/")[1], math.MaxInt
		if cmd.Flags().Changed("depth") {
			options.Depth = int(*depth)
		}
	}
}

func newTreeCommand() *cobra.Command {
	var options datadir.TreeOptions
	cmd := &cobra.Command{
		Use:     "tree DIR [PATH]",
		Short:   "List znodes, as they are or as they were",
		Example: "  rookery data tree /data --depth 2\n  rookery data tree /data /app/config --at 0x100000042 --data",
	}
	complete := treeFlags(cmd, &options)
	cmd.Flags().BoolVar(&options.Data, "data", false, "print the values too")
	cmd.RunE = onData(func(s *datadir.Source, out io.Writer, args []string) error {
		complete(args)
		return s.Tree(out, options)
	})
	return cmd
}

func newLargestCommand() *cobra.Command {
	var options datadir.LargestOptions
	cmd := &cobra.Command{
		Use:     "largest DIR [PATH]",
		Short:   "List the largest subtrees",
		Example: "  rookery data largest /data --depth 3 --by-znodes",
	}
	complete := treeFlags(cmd, &options.TreeOptions)
	count := cmd.Flags().Uint32("count", 20, "how many to list")
	cmd.Flags().BoolVar(&options.ByZnodes, "by-znodes", false, "rank by znodes, not by bytes of data")
	cmd.RunE = onData(func(s *datadir.Source, out io.Writer, args []string) error {
		complete(args)
		options.Count = int(*count)
		return s.Largest(out, options)
	})
	return cmd
}

func newRepairCommand() *cobra.Command {
	options := datadir.RepairOptions{At: datadir.Newest}
	cmd := &cobra.Command{
		Use:   "repair DIR",
		Short: "Save the newest sound state as a new dataDir, and say which txns that gives up",
		Long: `Find the newest state that the files prove, and say which txns lie beyond it.
With --out, save that state as a new dataDir, with every session ended and a zxid
above all earlier ones. The originals are never changed.

A member of an ensemble that still has a quorum needs no repair and loses nothing:
start it, and it takes a snapshot from the leader. If there is no quorum, repair the
member that keeps the most, and give the result to 'rookery restore' on every member.`,
		Example: "  rookery data repair /data\n  rookery data repair /data --out /data-repaired",
		Args:    cobra.ExactArgs(1),
		RunE:    onData(func(s *datadir.Source, out io.Writer, _ []string) error { return s.Repair(out, options) }),
	}
	cmd.Flags().StringVar(&options.OutDir, "out", "", "new `directory` to write")
	cmd.Flags().Var((*zxidFlag)(&options.At), "at", "go back to the state after this txn")
	return cmd
}

// onData opens the first argument and runs work on it.
func onData(work func(s *datadir.Source, out io.Writer, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		options := datadir.Options{Path: args[0], LogDir: cmd.Flag("log-dir").Value.String()}
		buffered := bufio.NewWriter(cmd.OutOrStdout())
		out := io.Writer(buffered)
		if isTerminal(cmd.OutOrStdout()) {
			out = safeOnTerminal(cmd.OutOrStdout())
		}
		if isTerminal(cmd.ErrOrStderr()) {
			progress := &fileProgress{screen: cmd.ErrOrStderr(), out: out, quietUntil: time.Now().Add(progressDelay)}
			defer progress.clear()
			options.Progress = progress.show
			if isTerminal(cmd.OutOrStdout()) {
				out = progress
			}
		}
		source, err := datadir.Open(cmd.Context(), options)
		if err != nil {
			return err
		}
		return errors.Join(work(source, out, args), buffered.Flush())
	}
}

// progressDelay is how long the screen may be still before a bar is drawn.
const progressDelay = 300 * time.Millisecond

// fileProgress draws a bar for the file being read, and takes it away when out is written.
type fileProgress struct {
	screen, out io.Writer
	quietUntil  time.Time
	bar         *progressbar.ProgressBar
	name        string
}

func (p *fileProgress) show(name string, done, size int64) {
	if time.Now().Before(p.quietUntil) || done >= size {
		return
	}
	if p.bar == nil || name != p.name {
		p.clear()
		p.name, p.bar = name, progressbar.NewOptions64(size, progressbar.OptionSetWriter(p.screen), progressbar.OptionSetWidth(20),
			progressbar.OptionSetDescription(strconv.Quote(name)), progressbar.OptionSetPredictTime(false), progressbar.OptionThrottle(100*time.Millisecond))
	}
	_ = p.bar.Set64(done) // A bar that cannot be drawn must not end the work.
}

func (p *fileProgress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}

func (p *fileProgress) Write(text []byte) (int, error) {
	p.clear()
	p.quietUntil = time.Now().Add(progressDelay)
	return p.out.Write(text)
}

// zxidFlag is hexadecimal with or without 0x, as in file names and in every tool's output.
type zxidFlag jute.Zxid

func (z *zxidFlag) Type() string { return "zxid" }

func (z *zxidFlag) String() string {
	if *z == 0 || jute.Zxid(*z) == datadir.Newest {
		return ""
	}
	return jute.Zxid(*z).String()
}

func (z *zxidFlag) Set(text string) error {
	n, err := strconv.ParseUint(strings.TrimPrefix(text, "0x"), 16, 63)
	if err != nil {
		return errors.New("want a hexadecimal zxid, such as 0x100000042")
	}
	*z = zxidFlag(n)
	return nil
}
