package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rookery/loadgen"
	"rookery/loadgen/cluster"
	"rookery/loadgen/compare"
	"rookery/loadgen/faults"
	"rookery/loadgen/monitor"
	"rookery/loadgen/workloads"
)

// benchServerFlags say which servers a load is for, if bench starts them, and where their figures come from.
type benchServerFlags struct {
	start   string
	cluster cluster.Config
	monitor monitor.Options
}

func (f *benchServerFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.start, "start", "", "start servers on this machine in place of --servers: `rookery|java`, perhaps with @PLACE as in compare")
	flags.IntVar(&f.cluster.Size, "members", 3, "how many servers to start")
	flags.StringVar(&f.cluster.Dir, "dir", "/var/tmp", "`DIRECTORY` on a disk for the started servers' data")
	flags.StringArrayVar(&f.cluster.Settings, "set", nil, "add `KEY=VALUE` to the started servers' zoo.cfg; repeat the flag for each")
	flags.DurationVar(&f.monitor.Interval, "scrape", time.Second, "how often to read the servers' own figures; 0 reads none")
	flags.StringSliceVar(&f.monitor.MetricsURLs, "metrics", nil, "each server's Prometheus page, as `URL,...` in the order of --servers, for CPU and memory")
	flags.IntVar(&f.monitor.Cores, "server-cores", 0, "how many cores each server has, by which to judge its CPU")
}

func (f *benchServerFlags) check(cmd *cobra.Command) error {
	changed := cmd.Flags().Changed
	switch {
	case f.start != "" && slices.ContainsFunc([]string{"servers", "metrics", "server-cores", "fault-command", "agents", "tls"}, changed):
		return errors.New("--start makes its own servers, so leave out --servers, --metrics, --server-cores, --fault-command, --agents and --tls")
	case f.start == "" && slices.ContainsFunc([]string{"members", "dir", "set"}, changed):
		return errors.New("--members, --dir and --set need --start")
	case f.cluster.Size < 1 || f.cluster.Size > 9:
		return errors.New("--members must be from 1 to 9")
	case f.monitor.Interval != 0 && f.monitor.Interval < 100*time.Millisecond, f.monitor.Cores < 0:
		return errors.New("--scrape must be 0 or at least 100ms, and --server-cores must not be negative")
	}
	for _, setting := range f.cluster.Settings {
		if !strings.Contains(setting, "=") || strings.ContainsAny(setting, "\r\n") {
			return fmt.Errorf("--set takes one KEY=VALUE, and not %q", setting)
		}
	}
	return nil
}

// use calls measure with the servers in options, and stops those that it has started.
func (f *benchServerFlags) use(cmd *cobra.Command, options *loadgen.Options, measure func() error) (err error) {
	if err := f.check(cmd); err != nil {
		return err
	}
	if f.monitor.Interval > 0 {
		options.Monitor = &f.monitor
	}
	if f.start == "" {
		dialer, _, err := options.Dialer(options.Servers)
		if err == nil {
			err = f.monitor.Check(cmd.Context(), len(dialer.Servers))
		}
		if err != nil {
			return err
		}
		return measure()
	}

	target, err := parseBenchTarget(f.start)
	if err != nil || target.Servers != "" {
		return fmt.Errorf("--start takes rookery, rookery@EXECUTABLE, java or java@PLACE, and not %q", f.start)
	}
	config, w := f.cluster, options.Workload
	config.Relayed = slices.ContainsFunc(w.Faults, func(fault workloads.Fault) bool { return fault.Do == workloads.CutOff })
	config.Settings = append([]string{"extendedTypesEnabled=true"}, config.Settings...)
	fmt.Fprintf(cmd.ErrOrStderr(), "Starting %d of %s.\n", config.Size, target.Name)
	servers, stop, err := compare.StartServers(cmd.Context(), target, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, servers.Crashed(), stop()) }()
	injector := servers.Injector()
	options.Servers, options.Faults = strings.Join(servers.Addresses, ","), injector
	f.monitor.Cores, f.monitor.Usage = runtime.NumCPU(), injector.Usage
	return measure()
}

// benchFaultFlags are for bench run alone.
type benchFaultFlags struct {
	command  string
	noFaults bool
}

func (f *benchFaultFlags) add(cmd *cobra.Command, options *loadgen.Options) {
	cmd.Flags().StringVar(&f.command, "fault-command", "",
		"shell `COMMAND` that makes the workload's faults, going by $FAULT_ACTION, $FAULT_HOST, $FAULT_PORT and $FAULT_MEMBER")
	cmd.Flags().BoolVar(&f.noFaults, "no-faults", false, "leave out the workload's faults")
	cmd.Flags().BoolVar(&options.Verify, "verify", false, "check afterwards that no acknowledged write was lost or doubled, and that writes were linearizable")
}

func (f *benchFaultFlags) apply(cmd *cobra.Command, options *loadgen.Options) error {
	if f.noFaults {
		options.Workload.Faults = nil
		delete(options.Workload.Targets, "recovery")
	}
	changed := cmd.Flags().Changed
	if (changed("agents") || changed("processes")) && (options.Verify || len(options.Workload.Faults) > 0 || changed("metrics")) {
		return errors.New("faults, --verify and --metrics work with one generator only; run them beside the others, with a light load")
	}
	if f.command == "" {
		return nil
	}
	dialer, _, err := options.Dialer(options.Servers)
	if err == nil {
		options.Faults = faults.Command{Line: f.command, Servers: dialer.Servers, Output: os.Stderr}
	}
	return err
}
