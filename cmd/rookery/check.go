//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"rookery/server"
)

func init() {
	platformCommands = append(platformCommands, newCheckCommand)
}

func newCheckCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check zoo.cfg",
		Short: "Say whether a server would start, and what differs from Java",
		Long: `Say whether 'rookery serve' would start on these settings, stores, ports and data,
and what differs from Java ZooKeeper. It changes nothing, and works beside a running
server of either kind. It loads the whole tree, so it needs the memory for that.

Run it as the server's user, in its working directory, and with its SERVER_JVMFLAGS.
The exit status is 0 if there is no problem, 2 for invalid settings, and 1 otherwise.`,
		Example: "  sudo -u zookeeper rookery check /etc/zookeeper/conf/zoo.cfg",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := serveOptions(args)
			if err != nil {
				return exitError{err, statusInvalidConfig}
			}
			report := server.Check(cmd.Context(), options)
			if err := cmd.Context().Err(); err != nil {
				return err // An interrupted probe proves nothing.
			}
			out := safeOnTerminal(cmd.OutOrStdout())
			if asJSON {
				err = json.NewEncoder(out).Encode(report)
			} else {
				_, err = io.WriteString(out, checkText(report))
			}
			if err != nil || len(report.Problems) == 0 {
				return err
			}
			failure := exitError{errors.New("the check has found problems"), 1}
			if report.InvalidSettings {
				failure.status = statusInvalidConfig
			}
			return reportedError{failure}
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON")
	return cmd
}

// checkText puts what matters most last, where a terminal leaves it in view.
func checkText(r *server.Report) string {
	var text strings.Builder
	fact := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%-9s%s\n", name, value)
		}
	}
	fact("Role", r.Role)
	var ports []string
	for _, port := range r.Ports {
		ports = append(ports, port.Name+" "+port.Address)
	}
	fact("Ports", strings.Join(ports, ", "))
	if d := r.Data; d != nil {
		fact("Data", fmt.Sprintf("zxid: %s, znodes: %d, sessions: %d", d.Zxid, d.Znodes, d.Sessions))
		fact("Memory", fmt.Sprintf("%d MiB of a budget of %d MiB", d.MemoryUsedBytes>>20, d.MemoryBudgetBytes>>20))
	}
	fact("Running", r.Running)
	list := func(heading string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(&text, "\n%s:\n", heading)
		}
		for _, item := range items {
			fmt.Fprintf(&text, "  - %s\n", strings.ReplaceAll(item, "\n", "\n    "))
		}
	}
	list("Differences from Java (compatibility.md has them all)", r.Differences)
	list("Warnings", r.Warnings)
	list("Problems", r.Problems)

	verdict := "This server would start."
	switch {
	case !r.WouldStart:
		verdict = "This server would not start."
	case len(r.Problems) > 0:
		verdict = "This server would start, but not serve as it should."
	case r.Running != "":
		verdict = "This server would start, once the running one has stopped."
	}
	return strings.TrimPrefix(text.String()+"\n"+verdict+"\n", "\n")
}
