//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"rookery/internal/launch"
	"rookery/server"
)

const (
	maxDevServers  = 99
	portsPerServer = 3
)

func init() {
	platformCommands = append(platformCommands, newDevCommand)
}

// devEnsemble is what the flags of dev ask for.
type devEnsemble struct {
	voters, observers, basePort int
	dir                         string
}

func newDevCommand() *cobra.Command {
	var e devEnsemble
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a local ensemble for development",
		Long: `Run an ensemble on 127.0.0.1, in one process, until Ctrl-C.

Once every server serves, the connect string is printed to standard output.
Each server takes three ports, counted up from --base-port, client ports first.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			setServerSignals()
			return e.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().IntVar(&e.voters, "servers", 3, "number of voting servers")
	cmd.Flags().IntVar(&e.observers, "observers", 0, "number of observers besides them")
	cmd.Flags().IntVar(&e.basePort, "base-port", 2181, "first client port; 0 picks free ports")
	cmd.Flags().StringVar(&e.dir, "data-dir", "", "folder that keeps the data (default: a temporary one, removed on exit)")
	return cmd
}

func (e devEnsemble) size() int { return e.voters + e.observers }

// role gives the voters the lowest ids.
func (e devEnsemble) role(id int) string {
	if id > e.voters {
		return "observer"
	}
	return "participant"
}

func (e devEnsemble) folder(id int) string { return fmt.Sprintf("%s-%d", e.role(id), id) }

func (e devEnsemble) check() error {
	if e.voters < 1 || e.observers < 0 || e.observers > maxDevServers-e.voters {
		return fmt.Errorf("--servers is %d and --observers %d; want at least one server and at most %d in all", e.voters, e.observers, maxDevServers)
	}
	if highest := math.MaxUint16 + 1 - portsPerServer*e.size(); e.basePort < 0 || e.basePort > highest {
		return fmt.Errorf("--base-port is %d; want 0 to %d", e.basePort, highest)
	}
	if e.dir == "" {
		return nil
	}
	// New, empty servers could outvote the ones that hold the data.
	entries, err := os.ReadDir(e.dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	found := map[string]int{}
	for _, entry := range entries {
		role, _, _ := strings.Cut(entry.Name(), "-")
		found[role]++
	}
	if voters := found["participant"]; voters != 0 && voters != e.voters {
		return fmt.Errorf("%q holds an ensemble of %d servers; use --servers %d or another --data-dir", e.dir, voters, voters)
	}
	return nil
}

func (e devEnsemble) run(ctx context.Context, stdout, stderr io.Writer) (err error) {
	if err := e.check(); err != nil {
		return exitError{err, statusInvalidConfig}
	}
	ports, err := e.findPorts()
	if err != nil {
		return err
	}
	if e.dir == "" {
		e.dir, err = os.MkdirTemp("", "rookery-dev-")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(e.dir)) }()
	}
	if err := e.writeIDs(); err != nil {
		return err
	}

	// One server's failure stops the rest; its Close then gives the cause.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// While they start and stop, servers would warn that the others are missing.
	var level slog.LevelVar
	level.Set(slog.LevelError)
	logger := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: &level}))
	var servers []*server.Server
	defer func() {
		level.Set(slog.LevelError)
		for _, running := range slices.Backward(servers) {
			err = errors.Join(err, running.Close())
		}
	}()
	for id := 1; id <= e.size(); id++ {
		running, err := server.Start(server.Options{Settings: e.settings(id, ports), Logger: logger.With("server", id)})
		if err != nil {
			return fmt.Errorf("server %d: %w", id, err)
		}
		servers = append(servers, running)
		go func() {
			<-running.Done()
			stop()
		}()
	}

	var addrs []string
	for _, running := range servers {
		if err := running.WaitServing(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		addrs = append(addrs, running.Addr())
	}
	if ctx.Err() == nil {
		level.Set(slog.LevelWarn)
		fmt.Fprintf(stderr, "The ensemble is serving, with its data in %q. Stop it with Ctrl-C. Connect to:\n", e.dir)
		fmt.Fprintln(stdout, strings.Join(addrs, ","))
	}
	<-ctx.Done()
	return nil
}

// findPorts returns the client ports, then the quorum ports, then the election
// ports. It holds each until it has all, so that free ones differ.
func (e devEnsemble) findPorts() ([]int, error) {
	ports := make([]int, portsPerServer*e.size())
	for i := range ports {
		if e.basePort != 0 {
			ports[i] = e.basePort + i
		}
		listener, err := net.Listen("tcp", launch.Loopback(ports[i]))
		if err != nil {
			return nil, fmt.Errorf("%w; choose another --base-port", err)
		}
		defer listener.Close()
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}

func (e devEnsemble) writeIDs() error {
	for id := 1; id <= e.size(); id++ {
		if err := launch.WriteMyID(filepath.Join(e.dir, e.folder(id)), id); err != nil {
			return err
		}
	}
	return nil
}

func (e devEnsemble) settings(id int, ports []int) map[string]string {
	settings := map[string]string{
		"dataDir":                filepath.Join(e.dir, e.folder(id)),
		"tickTime":               "2000",
		"initLimit":              "10",
		"syncLimit":              "5",
		"standaloneEnabled":      "false",
		"maxClientCnxns":         "0",
		"extendedTypesEnabled":   "true",
		"4lw.commands.whitelist": "*",
		"rookery.adminSocket":    "auto",
	}
	for i := range e.size() {
		member := launch.Member{ClientPort: ports[i], QuorumPort: ports[e.size()+i], ElectionPort: ports[2*e.size()+i]}
		key, value := member.Setting(i+1, e.role(i+1))
		settings[key] = value
	}
	return settings
}
