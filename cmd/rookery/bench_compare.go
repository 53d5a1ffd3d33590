package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rookery/loadgen/compare"
	"rookery/loadgen/report"
	"rookery/loadgen/results"
)

// debianClasspath is where Debian's zookeeper package puts the server. TLS needs netty-codec, which its manifest omits.
const debianClasspath = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar:/usr/share/java/netty-codec.jar"

func newBenchCompareCommand() *cobra.Command {
	var options compare.Options
	var targets, names []string
	var outputs benchOutputs
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Run the same workloads on several servers and print the ratios",
		Long: `Run the same workloads on each target in turn, and print how many times better the first one did.
The files of --json and --html are brought up to date after every round.

A target is [NAME=] followed by one of:
  rookery, rookery@EXECUTABLE   a Rookery to start; by default this executable
  java, java@FOLDER             a Java ZooKeeper to start: Debian's, or an unpacked distribution
  java@CLASSPATH                the same, from these jars
  HOST:PORT,...[/CHROOT]        servers that are already running`,
		Example: "  rookery bench compare --quick --target rookery --target java@/opt/zookeeper\n" +
			"  rookery bench compare --workloads write,mixed --html report.html\n" +
			"  rookery bench compare --target new=zk4:2181 --target old=zk1:2181",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, text := range targets {
				target, err := parseBenchTarget(text)
				if err != nil {
					return err
				}
				options.Targets = append(options.Targets, target)
			}
			for _, name := range names {
				loaded, err := compare.Load(strings.TrimSpace(name))
				if err != nil {
					return err
				}
				options.Workloads = append(options.Workloads, loaded...)
			}
			if err := outputs.check(); err != nil {
				return err
			}
			if options.Quick {
				shortenBenchComparison(cmd, &options)
			}
			var err error
			options.GeneratorCommand, err = benchGeneratorCommand(cmd)
			if err != nil {
				return err
			}
			options.Progress = func(line string) { fmt.Fprintln(cmd.ErrOrStderr(), line) }
			options.Checkpoint = func(sofar *results.Comparison) {
				if err := outputs.checkpoint(cmd, sofar, report.Report{Comparisons: []*results.Comparison{sofar}}); err != nil {
					fmt.Fprintln(cmd.ErrOrStderr(), "The results so far were not saved:", err)
				}
			}
			comparison, err := compare.Run(cmd.Context(), options)
			if comparison == nil {
				return err
			}
			return errors.Join(err, outputs.write(cmd, comparison, report.Report{Comparisons: []*results.Comparison{comparison}}))
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&targets, "target", []string{"rookery", "java"}, "a `TARGET` to measure; repeat the flag for each")
	flags.StringSliceVar(&names, "workloads", nil, "workloads to run, as `NAME|SHAPE:SIZE|FILE,...`, or shapes for all of those (default: the standard ones and the shapes)")
	flags.BoolVar(&options.Quick, "quick", false, "give a first answer in 3 minutes and 2 GB, from five workloads and short runs")
	flags.IntVar(&options.Repeats, "repeats", 3, "runs of each workload on each target")
	flags.DurationVar(&options.Duration, "duration", 5*time.Second, "how long to measure each run")
	flags.DurationVar(&options.Warmup, "warmup", 2*time.Second, "how long to run before measuring")
	flags.DurationVar(&options.JVMWarmup, "jvm-warmup", 20*time.Second, "first warm-up of each workload on Java and on running servers")
	flags.IntVar(&options.Threads, "threads", 0, "generator threads (default: half of the cores)")
	flags.StringVar(&options.Dir, "dir", "/var/tmp", "`DIRECTORY` on a disk for the started servers' data")
	flags.DurationVar(&options.Scrape, "scrape", 5*time.Second, "how often to read a started Rookery's metrics; 0 leaves its HTTP ports closed")
	flags.BoolVar(&options.Unpinned, "unpinned", false, "let a standalone server use every core")
	outputs.addFlags(cmd)
	addBenchAccessFlags(cmd, &options.Access)
	return cmd
}

// shortenBenchComparison leaves alone the times that the user gave.
func shortenBenchComparison(cmd *cobra.Command, options *compare.Options) {
	if !cmd.Flags().Changed("duration") {
		options.Duration = 1500 * time.Millisecond
	}
	if !cmd.Flags().Changed("warmup") {
		options.Warmup = 500 * time.Millisecond
	}
	if !cmd.Flags().Changed("jvm-warmup") {
		options.JVMWarmup = 8 * time.Second
	}
}

func parseBenchTarget(text string) (target results.Target, err error) {
	name, spec, named := strings.Cut(text, "=")
	if !named {
		name, spec = "", text
	}
	switch kind, place, _ := strings.Cut(spec, "@"); kind {
	case "rookery":
		target = results.Target{Name: cmp.Or(name, spec), Rookery: place}
		if place == "" {
			target.Rookery, err = os.Executable()
		}
	case "java":
		target = results.Target{Name: cmp.Or(name, kind), JavaClasspath: cmp.Or(place, debianClasspath)}
	default:
		if !strings.ContainsAny(spec, ":.") {
			return target, fmt.Errorf("the target %q is not rookery, java or HOST:PORT", text)
		}
		target = results.Target{Name: cmp.Or(name, spec), Servers: spec}
	}
	return target, err
}
