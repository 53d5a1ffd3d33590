package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"rookery/loadgen"
	"rookery/loadgen/learn"
)

type benchLearnFlags struct {
	servers, output string
	access          loadgen.Access
	duration        time.Duration
	files           learn.Files
	anonymous       bool
}

func newBenchLearnCommand() *cobra.Command {
	var f benchLearnFlags
	cmd := &cobra.Command{
		Use:   "learn [DATADIR]",
		Short: "Write a workload file from running servers or their data files",
		Long: "Watch running servers, or read a data directory, and write a workload file that imitates their load.\n" +
			"It changes nothing, and keeps no values. Running servers show reads and watches; data files show exact writes.",
		Example: "  rookery bench learn --servers zk1,zk2,zk3 --duration 10m -o app.yaml\n" +
			"  rookery bench learn /var/lib/zookeeper --anonymous -o app.yaml",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, dataDir []string) error {
			if err := checkBenchOutputs(f.output); err != nil {
				return err
			}
			lesson, err := f.learn(cmd, dataDir)
			if err != nil {
				return err
			}
			text, err := lesson.File(f.anonymous)
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "Saw %s.\n", lesson.Summary())
			for _, note := range lesson.Notes() {
				fmt.Fprintln(cmd.ErrOrStderr(), note)
			}
			return writeBenchFile(cmd, f.output, func(w io.Writer) error {
				_, err := w.Write(text)
				return err
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.servers, "servers", "127.0.0.1:2181", "every server of the ensemble, as `HOST:PORT,...`, then /CHROOT if wanted")
	flags.DurationVar(&f.duration, "duration", time.Minute, "how long to watch the servers; Ctrl-C ends it sooner and still writes the file")
	flags.StringVar(&f.files.LogDir, "log-dir", "", "the dataLogDir, if the logs are in a `DIRECTORY` of their own")
	flags.Var((*zxidFlag)(&f.files.From), "from", "first txn to learn from (default: the first after the oldest snapshot)")
	flags.Var((*zxidFlag)(&f.files.To), "to", "last txn to learn from")
	flags.DurationVar(&f.files.Span, "span", 0, "learn from only this much of the log, by its own clock")
	flags.BoolVar(&f.anonymous, "anonymous", false, "keep no name of a znode or a server")
	flags.StringVarP(&f.output, "output", "o", "-", "`FILE` to write, or - for standard output")
	addBenchAccessFlags(cmd, &f.access)
	return cmd
}

func (f *benchLearnFlags) learn(cmd *cobra.Command, dataDir []string) (*learn.Lesson, error) {
	switch changed := cmd.Flags().Changed; {
	case len(dataDir) > 0 && (changed("servers") || changed("duration")):
		return nil, errors.New("--servers and --duration are for running servers; for data files, choose a stretch with --from, --to or --span")
	case len(dataDir) > 0:
		f.files.DataDir = dataDir[0]
		return learn.FromFiles(cmd.Context(), f.files)
	case slices.ContainsFunc([]string{"log-dir", "from", "to", "span"}, changed):
		return nil, errors.New("--log-dir, --from, --to and --span need a data directory")
	case f.duration <= 0:
		return nil, errors.New("--duration must be above 0")
	}
	session, err := learn.Begin(cmd.Context(), f.servers, f.access)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Watching for %v.\n", f.duration)
	select {
	case <-time.After(f.duration):
	case <-cmd.Context().Done():
	case <-session.Broken():
	}
	return session.End(context.WithoutCancel(cmd.Context()))
}
