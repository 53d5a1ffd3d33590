package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"rookery/loadgen/replay"
	"rookery/loadgen/report"
	"rookery/loadgen/results"
)

func newBenchReplayCommand() *cobra.Command {
	var options replay.Options
	var outputs benchOutputs
	cmd := &cobra.Command{
		Use:   "replay DATADIR",
		Short: "Play a txn log on running servers",
		Long: "Copy a snapshot under a root znode of its own, and send the txns logged after it, each from its own session.\n" +
			"Then check that the copy ends as the log does, and remove it. The files, Java's or Rookery's, are only read.\n" +
			"A log holds no reads and no watches.",
		Example: "  rookery bench replay /backup/zookeeper --servers test1,test2,test3 --speed 5 --span 30m",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := outputs.check(); err != nil {
				return err
			}
			options.DataDir = args[0]
			options.Progress = func(line string) { fmt.Fprintln(cmd.ErrOrStderr(), line) }
			result, err := replay.Run(cmd.Context(), options)
			if result == nil {
				return err
			}
			return errors.Join(err, outputs.write(cmd, result.Run, report.Report{Runs: []*results.Run{result.Run}}))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Servers, "servers", "127.0.0.1:2181", "connect string: `HOST:PORT,...`, then /CHROOT if wanted")
	flags.StringVar(&options.LogDir, "log-dir", "", "the dataLogDir, if the logs are in a `DIRECTORY` of their own")
	flags.Var((*zxidFlag)(&options.From), "from", "first txn to play (default: the first after the oldest snapshot)")
	flags.Var((*zxidFlag)(&options.To), "to", "last txn to play")
	flags.DurationVar(&options.Span, "span", 0, "play only this much of the log, by its own clock")
	flags.Float64Var(&options.Speed, "speed", 1, "`FACTOR` on the log's pace; 0 is as fast as the servers answer")
	flags.BoolVar(&options.Keep, "keep", false, "leave the copy in place")
	outputs.addFlags(cmd)
	outputs.addIntervalLogFlag(cmd)
	addBenchAccessFlags(cmd, &options.Access)
	return cmd
}
