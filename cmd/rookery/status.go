package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"

	"rookery/internal/config"
	"rookery/internal/tools/status"
)

type statusFlags struct {
	status.Options
	login              loginFlags
	config             string
	json, watch, alive bool
	interval           time.Duration
}

func newStatusCommand() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show an ensemble in one table",
		Long: `Show each member's role, zxid, lag, connections, latency and version. Members may be Rookery or Java.
The exit status is 1 if one of them is not serving with a quorum, or if two lead.
With a login, it also opens a session on each member, and fails if one refuses the login.`,
		Example: `  rookery status --server zk1:2181,zk2:2181,zk3:2181 --watch
  rookery status --config zoo.cfg     in place of zkServer.sh status`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Servers, "server", localServer, "the members: `HOST:PORT,...`")
	flags.StringVar(&f.config, "config", "", "ask the server on this machine that runs with this `zoo.cfg`")
	flags.BoolVar(&f.alive, "alive", false, "exit with 0 if each member answers, with or without a quorum")
	flags.DurationVar(&f.Timeout, "timeout", 3*time.Second, "how long to wait for an answer")
	flags.BoolVar(&f.json, "json", false, "print a line of JSON")
	flags.BoolVar(&f.watch, "watch", false, "ask again and again, until Ctrl-C")
	flags.DurationVar(&f.interval, "interval", time.Second, "the pause of --watch")
	f.login.register(flags)
	cmd.MarkFlagsMutuallyExclusive("server", "config")
	return cmd
}

func (f *statusFlags) run(cmd *cobra.Command) error {
	if f.interval <= 0 || f.Timeout <= 0 {
		return errors.New("--interval and --timeout must be above zero")
	}
	if err := f.login.apply(&f.Client); err != nil {
		return err
	}
	if f.config != "" {
		if err := f.findLocalServer(); err != nil {
			return err
		}
	}
	for ctx := cmd.Context(); ; {
		ensemble := status.Ask(ctx, f.Options)
		if f.watch && errors.Is(ctx.Err(), context.Canceled) {
			return nil
		}
		if err := f.print(cmd.OutOrStdout(), ensemble); err != nil {
			return err
		}
		if !f.watch && f.alive {
			return ensemble.ErrSilent()
		}
		if !f.watch {
			return ensemble.Err()
		}
		select {
		case <-time.After(f.interval):
		case <-ctx.Done():
		}
	}
}

func (f *statusFlags) findLocalServer() error {
	address, secure, err := config.ReadClientPort(f.config, os.Getenv)
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(address) // The settings joined it.
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	f.Servers = net.JoinHostPort(host, port)
	if secure != nil && f.Client.TLS == nil {
		if f.login.digestUser != "" {
			return errors.New("--digest-user sends a password, so the server must be verified; add --tls-ca and --tls-cert")
		}
		// The client presents the server's own certificate. It does not verify the server, whose
		// certificate need not name loopback; srvr sends no secret.
		f.Client.TLS = secure.Client(host, nil, slog.Default())
		f.Client.TLS.VerifyConnection = nil
	}
	return nil
}

func (f *statusFlags) print(out io.Writer, ensemble status.Ensemble) error {
	const clearScreen = "\x1b[H\x1b[J"
	if f.json {
		return json.NewEncoder(safeOnTerminal(out)).Encode(ensemble)
	}
	if f.watch {
		if isTerminal(out) {
			fmt.Fprint(out, clearScreen)
		}
		fmt.Fprintln(out, time.Now().Format(time.DateTime))
	}
	_, err := io.WriteString(safeOnTerminal(out), ensemble.Table())
	return err
}
