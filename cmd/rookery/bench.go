package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"rookery/loadgen"
)

func newBenchCommand() *cobra.Command {
	bench := &cobra.Command{
		Use:   "bench",
		Short: "Measure any ZooKeeper server",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	bench.AddCommand(newBenchRunCommand(), newBenchCapacityCommand(), newBenchCompareCommand(),
		newBenchMergeCommand(), newBenchReportCommand(), newBenchWorkloadsCommand())
	return bench
}

func newBenchWorkloadsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "workloads",
		Short: "List the built-in workloads",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			columns := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, workload := range loadgen.Builtins() {
				fmt.Fprintf(columns, "%s\t%v\n", workload.Name, workload)
			}
			return columns.Flush()
		},
	}
}

// benchDigestVariable keeps a password out of the list of processes.
const benchDigestVariable = "ROOKERY_BENCH_DIGEST"

// addBenchAccessFlags adds the flags that say how sessions are opened.
func addBenchAccessFlags(cmd *cobra.Command, access *loadgen.Access) {
	flags := cmd.Flags()
	flags.StringVar(&access.Digest, "digest", "", "authenticate as `USER:PASSWORD` (default $"+benchDigestVariable+")")
	flags.IPSliceVar(&access.Sources, "source", nil, "local `ADDRESSES` to connect from, in turn")
	flags.Lookup("source").DefValue = ""
	flags.DurationVar(&access.SessionTimeout, "session-timeout", 30*time.Second, "session timeout to ask for")
	cmd.PreRun = func(*cobra.Command, []string) { access.Digest = cmp.Or(access.Digest, os.Getenv(benchDigestVariable)) }
}

// checkBenchOutputs finds a path that cannot be written before a long run, not after it.
func checkBenchOutputs(paths ...string) error {
	for _, path := range paths {
		if path == "" || path == "-" {
			continue
		}
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if os.IsNotExist(err) {
			if file, err = os.CreateTemp(filepath.Dir(path), ".bench"); err == nil {
				defer os.Remove(file.Name())
			}
		}
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
		file.Close()
	}
	return nil
}

// writeBenchFile writes to path, to standard output for "-", and nowhere for "".
func writeBenchFile(cmd *cobra.Command, path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	if path == "-" {
		return write(cmd.OutOrStdout())
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o666)
}

// benchOutputs are the files that a measuring command can write.
type benchOutputs struct{ json, html, intervalLog string }

func (o *benchOutputs) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.json, "json", "", "write the result to `FILE`, or - for standard output")
	cmd.Flags().StringVar(&o.html, "html", "", "write the report to `FILE`")
}

func (o *benchOutputs) addIntervalLogFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.intervalLog, "hlog", "", "write an HdrHistogram interval log to `FILE`")
}

func (o *benchOutputs) paths() []string { return []string{o.json, o.html, o.intervalLog} }

func (o *benchOutputs) check() error { return checkBenchOutputs(o.paths()...) }

// write prints the table of the one result in report, and writes the files.
// When one of those takes standard output, the table goes to standard error.
func (o *benchOutputs) write(cmd *cobra.Command, result fmt.Stringer, report loadgen.Report) error {
	out := cmd.OutOrStdout()
	if slices.Contains(o.paths(), "-") {
		out = cmd.ErrOrStderr()
	}
	fmt.Fprint(out, result)
	return errors.Join(
		writeBenchFile(cmd, o.json, func(w io.Writer) error {
			encoder := json.NewEncoder(w)
			encoder.SetIndent("", "  ")
			return encoder.Encode(result)
		}),
		writeBenchFile(cmd, o.html, report.WriteHTML),
		writeBenchFile(cmd, o.intervalLog, func(w io.Writer) error { return report.Runs[0].WriteIntervalLog(w) }),
	)
}
