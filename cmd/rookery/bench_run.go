package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"rookery/loadgen"
)

// benchLoadFlags are the flags that run and capacity share.
type benchLoadFlags struct {
	options         loadgen.Options
	workload        string
	sessions, depth int
	rate            float64
	jsonPath        string
}

func (f *benchLoadFlags) add(cmd *cobra.Command, duration time.Duration) {
	flags := cmd.Flags()
	flags.StringVar(&f.options.Servers, "servers", "127.0.0.1:2181", "connect string: `HOST:PORT,...`, then /CHROOT if wanted")
	flags.StringVar(&f.workload, "workload", "mixed", "built-in workload or workload file, as `NAME|FILE`")
	flags.DurationVar(&f.options.Duration, "duration", duration, "how long to measure")
	flags.DurationVar(&f.options.Warmup, "warmup", 2*time.Second, "how long to run before measuring")
	flags.Float64Var(&f.rate, "rate", 0, "operations a second in all, as an open loop; 0 is a closed loop (default: the workload's)")
	flags.IntVar(&f.sessions, "sessions", 0, "number of sessions (default: the workload's)")
	flags.IntVar(&f.depth, "depth", 0, "most requests in flight on a session (default: the workload's)")
	flags.IntVar(&f.options.Threads, "threads", 0, "generator threads (default: half of the cores)")
	flags.StringVar(&f.jsonPath, "json", "", "write the result to `FILE`, or - for standard output")
	addBenchAccessFlags(cmd, &f.options.Access)
}

func (f *benchLoadFlags) resolve(cmd *cobra.Command) (loadgen.Options, error) {
	options := f.options
	var err error
	if options.Workload, err = loadgen.LoadWorkload(f.workload); err != nil {
		return options, err
	}
	changed := cmd.Flags().Changed
	if (changed("sessions") && f.sessions < 1) || (changed("depth") && f.depth < 1) {
		return options, errors.New("--sessions and --depth must be at least 1")
	}
	if changed("rate") {
		options.Workload.Rate = f.rate
	}
	if changed("sessions") {
		options.Workload.Sessions = f.sessions
	}
	if changed("depth") {
		options.Workload.Depth = f.depth
	}
	return options, checkBenchOutputs(f.jsonPath)
}

func newBenchRunCommand() *cobra.Command {
	var load benchLoadFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Put one workload on running servers",
		Long: "Put one workload on running servers, checking every reply.\n" +
			"The run works under a root znode of its own and removes it, also on Ctrl-C.",
		Example: "  rookery bench run --servers zk1:2181,zk2:2181 --workload mixed --rate 20000 --json mixed.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := load.resolve(cmd)
			if err != nil {
				return err
			}
			clearProgress := showBenchProgress(&options)
			result, err := loadgen.Run(cmd.Context(), options)
			clearProgress()
			if result == nil {
				return err
			}
			if err == nil && result.Ops == 0 {
				err = errors.New("no operation succeeded")
			}
			return errors.Join(err, showBenchResult(cmd, result, load.jsonPath))
		},
	}
	load.add(cmd, 30*time.Second)
	return cmd
}

// showBenchProgress draws a live bar if standard error is a terminal, and returns what removes it.
func showBenchProgress(options *loadgen.Options) (remove func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	// One step more than there are seconds, because a full bar stops drawing and the clean-up is still to come.
	bar := progressbar.NewOptions(int(options.Duration.Round(time.Second).Seconds())+1,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetWidth(12), progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionSetRenderBlankState(true))
	options.Progress = func(p loadgen.Progress) {
		if p.Second == 0 {
			bar.Describe(p.Phase)
			return
		}
		bar.Describe(fmt.Sprint(p.Last))
		_ = bar.Set(p.Second) // A bar that cannot be drawn must not end a run.
	}
	return func() { _ = bar.Clear() }
}
