package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rookery/internal/tools/adminclient"
)

// adminAction is a subcommand of `rookery admin`. The server checks the arguments, and words the answer.
type adminAction struct {
	// use is the action's name and then its arguments, with the optional ones in brackets.
	// An argument is sent under its name in lower case.
	use                  string
	short, long, example string
	// flags declares the action's own flags. Each that is given is sent under its name.
	flags func(*pflag.FlagSet)
	// oneServer refuses a list of servers.
	oneServer bool
	// takesLong gives --timeout no default.
	takesLong bool
}

const defaultActionTimeout = 30 * time.Second

func newAdminCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "admin",
		Short: "Act on a running server",
		Long:  "Act on a running server. Each action goes to its log, and to its audit log if it has one.\n\n" + adminAccessHelp,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	access := new(adminFlags)
	access.register(cmd.PersistentFlags())
	for _, action := range adminActions {
		cmd.AddCommand(action.command(access))
	}
	return cmd
}

func (a adminAction) command(access *adminFlags) *cobra.Command {
	names := strings.Fields(a.use)[1:]
	cmd := &cobra.Command{Use: a.use, Short: a.short, Long: a.long, Example: a.example, Args: cobra.RangeArgs(len(names)-strings.Count(a.use, "["), len(names))}
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	if a.flags != nil {
		a.flags(own)
	}
	cmd.Flags().AddFlagSet(own)
	asJSON := cmd.Flags().Bool("json", false, "print a line of JSON for each server")
	timeout := defaultActionTimeout
	if a.takesLong {
		timeout = 0
	}
	cmd.Flags().DurationVar(&timeout, "timeout", timeout, "how long to wait for each server; 0 is no limit")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		servers, err := access.find()
		if err != nil {
			return err
		}
		if a.oneServer && len(servers) > 1 {
			return fmt.Errorf("%s takes one server, not %d", cmd.Name(), len(servers))
		}
		arguments := url.Values{}
		for i, value := range args {
			arguments.Set(strings.ToLower(strings.Trim(names[i], "[]")), value)
		}
		own.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				arguments.Set(flag.Name, flag.Value.String())
			}
		})
		var failures []error
		for _, server := range servers {
			answer, err := runAction(cmd.Context(), server, cmd.Name(), arguments, timeout)
			if err != nil && len(servers) > 1 {
				err = fmt.Errorf("%s: %w", server.Name, err)
			}
			out := safeOnTerminal(cmd.OutOrStdout())
			switch {
			case *asJSON:
				err = errors.Join(err, printAnswer(out, server, answer, err))
			case err == nil && len(servers) > 1:
				_, err = fmt.Fprintf(out, "%s: %s\n", server.Name, strings.ReplaceAll(answer.Message, "\n", "\n  "))
			case err == nil:
				_, err = fmt.Fprintln(out, answer.Message)
			}
			failures = append(failures, err)
		}
		return errors.Join(failures...)
	}
	return cmd
}

func runAction(ctx context.Context, server *adminclient.Server, name string, arguments url.Values, timeout time.Duration) (adminclient.Answer, error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	answer, err := server.Do(ctx, name, arguments)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %v; the server's log says whether it has acted", timeout)
	}
	return answer, err
}

// printAnswer writes the server's JSON on one line, with the server's name.
func printAnswer(out io.Writer, server *adminclient.Server, answer adminclient.Answer, failure error) error {
	line := map[string]any{}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(answer.JSON, &fields) // There is none if the server was not reached.
	for name, value := range fields {
		line[name] = value
	}
	line["server"] = server.Name
	if failure != nil {
		line["error"] = failure.Error()
	}
	return json.NewEncoder(out).Encode(line)
}
