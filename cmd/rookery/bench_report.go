package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"rookery/loadgen/report"
	"rookery/loadgen/results"
)

func readBenchResults(paths []string) (gathered report.Report, err error) {
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return gathered, err
		}
		if err := gathered.Add(text); err != nil {
			return gathered, fmt.Errorf("%s: %w", path, err)
		}
	}
	return gathered, nil
}

func newBenchReportCommand() *cobra.Command {
	var output, chart string
	cmd := &cobra.Command{
		Use:   "report RESULT.json...",
		Short: "Turn results into one HTML file that works offline",
		Example: "  rookery bench report compare.json capacity.json -o report.html\n" +
			"  rookery bench report compare.json --chart ratios -o ratios.svg",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			gathered, err := readBenchResults(paths)
			if err != nil {
				return err
			}
			path, write := cmp.Or(output, "report.html"), gathered.WriteHTML
			if chart != "" {
				path, write = cmp.Or(output, "chart.svg"), func(w io.Writer) error { return gathered.WriteChart(w, chart) }
			}
			if err := writeBenchFile(cmd, path, write); err != nil || path == "-" {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "Wrote", path)
			return nil
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "`FILE` to write, or - for standard output (default report.html, or chart.svg)")
	cmd.Flags().StringVar(&chart, "chart", "", "write only the chart with this `NAME`, as SVG; the page names each chart")
	return cmd
}

func newBenchMergeCommand() *cobra.Command {
	var outputs benchOutputs
	cmd := &cobra.Command{
		Use:     "merge RUN.json...",
		Short:   "Add up runs that several generators started together with --start-at",
		Example: "  rookery bench merge a.json b.json --json all.json",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			gathered, err := readBenchResults(paths)
			if err != nil {
				return err
			}
			if len(gathered.Runs) != len(paths) {
				return errors.New("only results of bench run can be merged; bench report shows other kinds together")
			}
			merged, err := results.Merge(gathered.Runs)
			if err != nil {
				return err
			}
			return errors.Join(merged.Failure(), outputs.write(cmd, merged, report.Report{Runs: []*results.Run{merged}}))
		},
	}
	outputs.addFlags(cmd)
	outputs.addIntervalLogFlag(cmd)
	return cmd
}
