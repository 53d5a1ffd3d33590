package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"rookery/internal/release"
)

func versionLine() string {
	commit := release.Commit()
	if commit != "" {
		commit = "commit " + commit + ", "
	}
	return fmt.Sprintf("rookery %s (%s%s, %s/%s)", release.Number, commit, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), versionLine()) },
	}
}
