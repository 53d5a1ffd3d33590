package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"rookery/loadgen"
	"rookery/loadgen/capacity"
	"rookery/loadgen/fleet"
	"rookery/loadgen/report"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

// benchLoadFlags are the flags that run and capacity share.
type benchLoadFlags struct {
	options         loadgen.Options
	workload        string
	sessions, depth int
	rate            float64
	outputs         benchOutputs
	servers         benchServerFlags
	fleet           benchFleetFlags
}

func (f *benchLoadFlags) add(cmd *cobra.Command, duration time.Duration) {
	flags := cmd.Flags()
	flags.StringVar(&f.options.Servers, "servers", "127.0.0.1:2181", "connect string: `HOST:PORT,...`, then /CHROOT if wanted")
	flags.StringVar(&f.workload, "workload", "mixed", "built-in workload, shape or workload file, as `NAME|SHAPE:SIZE|FILE`")
	flags.DurationVar(&f.options.Duration, "duration", duration, "how long to measure")
	flags.DurationVar(&f.options.Warmup, "warmup", 2*time.Second, "how long to run before measuring")
	flags.Float64Var(&f.rate, "rate", 0, "operations a second in all, as an open loop; 0 is a closed loop (default: the workload's)")
	flags.IntVar(&f.sessions, "sessions", 0, "number of sessions (default: the workload's)")
	flags.IntVar(&f.depth, "depth", 0, "most requests in flight on a session (default: the workload's)")
	flags.IntVar(&f.options.Threads, "threads", 0, "generator threads (default: half of the cores)")
	f.outputs.addFlags(cmd)
	f.servers.add(cmd)
	f.fleet.add(cmd)
	addBenchAccessFlags(cmd, &f.options.Access)
}

func (f *benchLoadFlags) resolve(cmd *cobra.Command) (loadgen.Options, error) {
	options := f.options
	var err error
	options.Workload, err = workloads.Load(f.workload)
	if err != nil {
		return options, err
	}
	changed := cmd.Flags().Changed
	if (changed("sessions") && f.sessions < 1) || (changed("depth") && f.depth < 1) {
		return options, errors.New("--sessions and --depth must be at least 1")
	}
	if changed("rate") && f.rate == 0 && len(options.Workload.Populations) > 0 {
		return options, errors.New("--rate shares a total among the populations; for a closed loop, leave a population's rate out of the file")
	}
	if changed("rate") {
		options.Workload.Rate = f.rate
	}
	if changed("sessions") {
		options.Workload.Sessions = f.sessions
	}
	if changed("depth") && len(options.Workload.Populations) == 0 {
		options.Workload.Depth = f.depth
	} else if changed("depth") {
		for i := range options.Workload.Populations {
			if population := &options.Workload.Populations[i]; population.Scenario == workloads.Mix {
				population.Depth = f.depth
			}
		}
	}
	return options, f.outputs.check()
}

func newBenchRunCommand() *cobra.Command {
	var load benchLoadFlags
	var faults benchFaultFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Put one workload on running servers",
		Long: "Put one workload on running servers, checking every reply.\n" +
			"The run works under a root znode of its own and removes it, also on Ctrl-C.",
		Example: "  rookery bench run --servers zk1:2181,zk2:2181 --workload mixed --rate 20000 --json mixed.json\n" +
			"  rookery bench run --start java --workload app.yaml --verify --html report.html",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := load.resolve(cmd)
			if err != nil {
				return err
			}
			if length := options.Workload.Length(); length > 0 && cmd.Flags().Changed("duration") {
				return fmt.Errorf("the workload's phases last %v; leave out --duration, or change them", length)
			}
			options.Duration = cmp.Or(options.Workload.Length(), options.Duration)
			if err := faults.apply(cmd, &options); err != nil {
				return err
			}
			generators, err := load.fleet.resolve(cmd, &options)
			if err != nil {
				return err
			}
			return load.servers.use(cmd, &options, func() error {
				clearProgress := showBenchProgress(&options)
				result, err := fleet.Run(cmd.Context(), generators, options)
				clearProgress()
				if result == nil {
					return err
				}
				return errors.Join(result.Failure(), err, load.outputs.write(cmd, result, report.Report{Runs: []*results.Run{result}}))
			})
		},
	}
	load.add(cmd, 30*time.Second)
	load.outputs.addIntervalLogFlag(cmd)
	faults.add(cmd, &load.options)
	cmd.Flags().TimeVar(&load.options.StartAt, "start-at", time.Time{}, []string{time.RFC3339},
		"begin the warm-up at `TIME`, such as 2030-01-02T15:04:05Z, to run together with other generators")
	return cmd
}

func newBenchCapacityCommand() *cobra.Command {
	var load benchLoadFlags
	var search capacity.Options
	cmd := &cobra.Command{
		Use:   "capacity",
		Short: "Find the highest rate, or the most sessions, that keeps a latency target",
		Long: "Double the load until it misses the latency target, then narrow the gap to 5%.\n" +
			"This overloads the servers on purpose; --to sets a ceiling.\n" +
			"With --vary sessions, each added session brings its share of the rate. Given no rate,\n" +
			"the sessions make 1,000 requests a second together, however many they are.",
		Example: "  rookery bench capacity --servers zk1:2181,zk2:2181 --percentile 99 --latency 10ms --html capacity.html",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			search.Options, err = load.resolve(cmd)
			if err != nil {
				return err
			}
			search.Generators, err = load.fleet.resolve(cmd, &search.Options)
			if err != nil {
				return err
			}
			search.OnStep = func(step results.Step) {
				fmt.Fprintf(cmd.ErrOrStderr(), "%s %d: %v: %s\n", search.Vary, step.Load, step.Run.Summary, cmp.Or(step.Missed, "met"))
			}
			search.Workload = capacity.Steady(search.Workload)
			return load.servers.use(cmd, &search.Options, func() error {
				found, err := capacity.Find(cmd.Context(), search)
				if found == nil {
					return err
				}
				return errors.Join(found.Failure(), err, load.outputs.write(cmd, found, report.Report{Capacities: []*results.Capacity{found}}))
			})
		},
	}
	load.add(cmd, 10*time.Second)
	flags := cmd.Flags()
	flags.StringVar((*string)(&search.Vary), "vary", string(results.Rate), "what to raise: `rate|sessions`")
	flags.Float64Var(&search.Percentile, "percentile", 99, "percentile that the target applies to")
	flags.DurationVar(&search.Latency, "latency", 10*time.Millisecond, "highest latency that meets the target")
	flags.IntVar(&search.From, "from", 0, "first load to try (default: the workload's, or a rate of 1000)")
	flags.IntVar(&search.To, "to", 0, "highest load to try (default: no ceiling)")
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
