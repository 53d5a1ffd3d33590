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
	"rookery/loadgen/compare"
	"rookery/loadgen/report"
	"rookery/loadgen/workloads"
)

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure any ZooKeeper server",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newBenchRunCommand(), newBenchCapacityCommand(), newBenchCompareCommand(),
		newBenchLearnCommand(), newBenchMergeCommand(), newBenchReportCommand(), newBenchWorkloadsCommand())
	cmd.AddCommand(newBenchReplayCommand(), newBenchDiffCommand(), newBenchAgentCommand(), newBenchGenerateCommand())
	return cmd
}

func newBenchWorkloadsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "workloads [NAME|SHAPE:SIZE]",
		Short:   "List the built-in workloads, or print one as a file to start from",
		Example: "  rookery bench workloads kafka:12 > app.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) > 0 {
				return printBenchWorkload(cmd.OutOrStdout(), names[0])
			}
			columns := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(columns, "name\tcompared by\tload")
			shapes := workloads.Shapes()
			for _, workload := range compare.Workloads() {
				if !slices.ContainsFunc(shapes, func(s workloads.Shape) bool { return s.Name == workload.Name }) {
					fmt.Fprintf(columns, "%s\t%s\t%v\n", workload.Name, compare.Measure(workload), compare.Describe(workload))
				}
			}
			for _, shape := range shapes {
				workload := shape.Workload(shape.Size)
				fmt.Fprintf(columns, "%s[:%d]\t%s\t%d %s: %v\n", shape.Name, shape.Size, compare.Measure(workload), shape.Size, shape.Units, workload)
			}
			return columns.Flush()
		},
	}
}

func printBenchWorkload(out io.Writer, name string) error {
	workload, err := compare.LoadOne(name)
	if err != nil {
		return err
	}
	if shape, size, _ := workloads.FindShape(workload.Name); size > 0 && workload.Name == name { // Load has reported any error.
		workload = shape.Bare(size)
	}
	text, err := workload.File()
	if err == nil {
		_, err = out.Write(text)
	}
	return err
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
	var secure tlsFlags
	secure.register(flags)
	var kerberos kerberosFlags
	kerberos.register(flags)
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		access.Digest = cmp.Or(access.Digest, os.Getenv(benchDigestVariable))
		access.Kerberos, err = kerberos.login()
		if err != nil {
			return err
		}
		access.TLS, err = secure.config()
		return err
	}
}

// checkBenchOutputs finds a path that cannot be written before a long run, not after it.
func checkBenchOutputs(paths ...string) error {
	for i, path := range paths {
		if path != "" && slices.Contains(paths[:i], path) {
			return fmt.Errorf("two outputs would go to %s", path)
		}
		if path == "" || path == "-" {
			continue
		}
		if err := tryBenchOutput(path); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
		}
	}
	return nil
}

func tryBenchOutput(path string) error {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return errors.New("it is a directory")
	} else if err == nil && !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".bench")
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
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
	// A link or a device is written in place. A file is replaced by a rename, so that a kill leaves the previous version whole.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, content.Bytes(), 0o666)
	}
	unfinished := fmt.Sprintf("%s.%d.new", path, os.Getpid())
	defer os.Remove(unfinished)
	if err := os.WriteFile(unfinished, content.Bytes(), 0o666); err != nil {
		return err
	}
	return os.Rename(unfinished, path)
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

// write prints the table of the one result that was gathered, and writes the files.
// When one of those takes standard output, the table goes to standard error.
func (o *benchOutputs) write(cmd *cobra.Command, result fmt.Stringer, gathered report.Report) error {
	out := cmd.OutOrStdout()
	if slices.Contains(o.paths(), "-") {
		out = cmd.ErrOrStderr()
	}
	fmt.Fprint(out, result)
	return o.writeFiles(cmd, result, gathered)
}

// checkpoint saves an unfinished result, to those outputs that can be written again.
func (o benchOutputs) checkpoint(cmd *cobra.Command, result fmt.Stringer, gathered report.Report) error {
	for _, path := range []*string{&o.json, &o.html, &o.intervalLog} {
		if info, err := os.Stat(*path); *path == "-" || (err == nil && !info.Mode().IsRegular()) {
			*path = ""
		}
	}
	return o.writeFiles(cmd, result, gathered)
}

func (o *benchOutputs) writeFiles(cmd *cobra.Command, result fmt.Stringer, gathered report.Report) error {
	return errors.Join(
		writeBenchFile(cmd, o.json, func(w io.Writer) error {
			encoder := json.NewEncoder(w)
			encoder.SetIndent("", "  ")
			return encoder.Encode(result)
		}),
		writeBenchFile(cmd, o.html, gathered.WriteHTML),
		writeBenchFile(cmd, o.intervalLog, func(w io.Writer) error { return gathered.Runs[0].WriteIntervalLog(w) }),
	)
}
