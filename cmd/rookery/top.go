package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"rookery/internal/monitor/top"
	"rookery/internal/tools/adminclient"
)

const topTimeout = 10 * time.Second

type topFlags struct {
	access     adminFlags
	once, json bool
	by         string
	rows       int
	interval   time.Duration
}

func newTopCommand() *cobra.Command {
	var f topFlags
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show who and what causes the load",
		Long: `Show the busiest clients and paths of the last four seconds, the largest subtrees, and the
slowest requests of the last minute. One server reports on its whole ensemble.
Several report on themselves alone.

` + adminAccessHelp,
		Example: `  rookery top --config zoo.cfg
  rookery top --server zk1 --digest-user super --by watches --once`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	f.access.register(flags)
	flags.BoolVar(&f.once, "once", false, "print one report, and exit")
	flags.BoolVar(&f.json, "json", false, "print each report as a line of JSON, with the leading rows by every measure")
	flags.StringVar(&f.by, "by", top.Measures[0], "order clients and paths by this `measure`: "+strings.Join(top.Measures[:], ", "))
	flags.IntVar(&f.rows, "rows", 0, fmt.Sprint("the rows of each table, up to ", top.MaxRows, " (default: as many as fit the terminal, or 10)"))
	flags.DurationVar(&f.interval, "interval", time.Second, "the pause between reports")
	return cmd
}

func (f *topFlags) run(ctx context.Context, out io.Writer) error {
	switch {
	case !slices.Contains(top.Measures[:], f.by):
		return fmt.Errorf("--by is one of %s, not %q", strings.Join(top.Measures[:], ", "), f.by)
	case f.interval <= 0:
		return errors.New("--interval must be above zero")
	case f.rows < 0 || f.rows > top.MaxRows:
		return fmt.Errorf("--rows is from 1 to %d", top.MaxRows)
	}
	servers, err := f.access.find()
	if err != nil {
		return err
	}
	for isFirst := true; ; isFirst = false {
		report, err := askTop(ctx, servers)
		if !f.once && errors.Is(ctx.Err(), context.Canceled) {
			return nil
		}
		if err != nil && isFirst { // Later, the server may be restarting.
			return err
		}
		if err := f.print(out, report); err != nil || f.once {
			return err
		}
		select {
		case <-time.After(f.interval):
		case <-ctx.Done():
		}
	}
}

// askTop fails only if no server answers. Even then it has a report, which says why.
func askTop(ctx context.Context, servers []*adminclient.Server) (*top.Report, error) {
	action := "top"
	if len(servers) > 1 {
		action = "top-here"
	}
	parts, failures := make([]*top.Report, len(servers)), make([]error, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() {
			var said struct{ Top top.Report }
			answer, err := runAction(ctx, server, action, nil, topTimeout)
			if err == nil {
				err = json.Unmarshal(answer.JSON, &said)
			}
			if err != nil {
				said.Top = top.Report{Members: []top.Member{{Name: server.Name, Error: err.Error()}}}
			}
			parts[i], failures[i] = &said.Top, err
		})
	}
	asking.Wait()
	if slices.Contains(failures, nil) {
		failures = nil
	}
	return top.Merge(parts), errors.Join(failures...)
}

func (f *topFlags) print(out io.Writer, report *top.Report) error {
	const usualRows, clearScreen = 10, "\x1b[H\x1b[J"
	if f.json {
		return json.NewEncoder(safeOnTerminal(out)).Encode(report)
	}
	measure, rows := slices.Index(top.Measures[:], f.by), f.rows
	if rows == 0 {
		rows = usualRows
	}
	text := report.Text(measure, rows) // It escapes what a terminal would obey.
	if !f.once {
		heading := time.Now().Format(time.DateTime) + "\n"
		if isTerminal(out) {
			_, height, _ := term.GetSize(int(out.(*os.File).Fd())) // Zero leaves the rows as they are.
			for ; f.rows == 0 && rows > 1 && height > 0 && strings.Count(text, "\n")+2 > height; text = report.Text(measure, rows) {
				rows--
			}
			if lines := strings.SplitAfter(text, "\n"); height > 2 && len(lines) > height-2 { // Or the top would scroll away.
				text = strings.Join(lines[:height-2], "")
			}
			heading = clearScreen + heading
		} else {
			text += "\n"
		}
		text = heading + text
	}
	_, err := io.WriteString(out, text)
	return err
}
