package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"rookery/loadgen/compare"
)

func newBenchDiffCommand() *cobra.Command {
	var tolerance float64
	var target string
	cmd := &cobra.Command{
		Use:   "diff OLD.json NEW.json",
		Short: "Fail if a result has got worse by more than its noise",
		Long: "Set two runs, or two comparisons, side by side.\n" +
			"The exit status is 1 if a figure is worse by more than both the tolerance and the noise,\n" +
			"and 2 if the results cannot be compared.",
		Example: "  rookery bench diff main.json branch.json --tolerance 15",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, paths []string) error {
			diff, err := diffBenchResults(paths, target, tolerance/100)
			if err != nil {
				return exitError{error: err, status: 2}
			}
			fmt.Fprint(cmd.OutOrStdout(), diff)
			return diff.Failure()
		},
	}
	cmd.Flags().Float64Var(&tolerance, "tolerance", 10, "`PERCENT` by which a figure may get worse, however steady it is")
	cmd.Flags().StringVar(&target, "target", "", "`NAME` of the comparisons' target to judge (default: the first)")
	return cmd
}

func diffBenchResults(paths []string, target string, tolerance float64) (*compare.Diff, error) {
	if !(tolerance >= 0) {
		return nil, errors.New("--tolerance must not be negative")
	}
	gathered, err := readBenchResults(paths)
	switch {
	case err != nil:
		return nil, err
	case len(gathered.Comparisons) == 2:
		return compare.DiffComparisons(gathered.Comparisons[0], gathered.Comparisons[1], target, tolerance)
	case len(gathered.Runs) == 2 && target != "":
		return nil, errors.New("--target is for comparisons, and these are runs")
	case len(gathered.Runs) == 2:
		return compare.DiffRuns(gathered.Runs[0], gathered.Runs[1], tolerance)
	}
	return nil, errors.New("give two results of bench run, merge or replay, or two of bench compare")
}
