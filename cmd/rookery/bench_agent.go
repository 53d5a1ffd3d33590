package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rookery/loadgen"
	"rookery/loadgen/fleet"
)

// benchTokenVariable holds a token, which no flag does because it would show in the list of processes.
const benchTokenVariable = "ROOKERY_BENCH_TOKEN"

func addBenchTokenFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "token-file", "", "`FILE` with the token that the agents share (default $"+benchTokenVariable+")")
}

func readBenchToken(file string) (*fleet.Token, error) {
	if file != "" {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		return fleet.ParseToken(text)
	}
	if text := os.Getenv(benchTokenVariable); text != "" {
		return fleet.ParseToken([]byte(text))
	}
	return nil, errors.New("agents need a token, in --token-file or $" + benchTokenVariable + "; make one with: openssl rand -hex 16")
}

// addBenchLocalFlags adds the flags for what a generator does not take from a job.
func addBenchLocalFlags(cmd *cobra.Command, local *fleet.Local) {
	cmd.Flags().IPSliceVar(&local.Sources, "source", nil, "local `ADDRESSES` to connect from, in turn")
	cmd.Flags().Lookup("source").DefValue = ""
	var secure tlsFlags
	secure.register(cmd.Flags())
	var kerberos kerberosFlags
	kerberos.register(cmd.Flags())
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		local.Kerberos, err = kerberos.login()
		if err != nil {
			return err
		}
		local.TLS, err = secure.config()
		return err
	}
}

func newBenchAgentCommand() *cobra.Command {
	var agent fleet.Agent
	var address, tokenFile string
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Generate load for a 'bench run --agents' on another machine",
		Long: "Wait for runs from whoever holds the token, and do one at a time.\n" +
			"The --tls and --kerberos flags are for runs on servers that need them. The link to the coordinator is always encrypted.",
		Example: "  rookery bench agent --token-file token",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			agent.Token, err = readBenchToken(tokenFile)
			if err != nil {
				return err
			}
			listener, err := net.Listen("tcp", address)
			if err != nil {
				return err
			}
			agent.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			agent.Log.Info("waiting for runs", "address", listener.Addr().String())
			return agent.Serve(cmd.Context(), listener)
		},
	}
	cmd.Flags().StringVar(&address, "listen", ":"+fleet.DefaultPort, "`ADDRESS` to wait on")
	addBenchTokenFlag(cmd, &tokenFile)
	addBenchLocalFlags(cmd, &agent.Local)
	return cmd
}

func newBenchGenerateCommand() *cobra.Command {
	var local fleet.Local
	cmd := &cobra.Command{
		Use:    "generate",
		Short:  "Be one of the processes of --processes",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			signal.Ignore(syscall.SIGPIPE) // If the coordinator is killed, the run's znodes must still be removed.
			return fleet.Work(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout(), local)
		},
	}
	addBenchLocalFlags(cmd, &local)
	return cmd
}

// benchGeneratorCommand starts a generator process that connects as cmd was told to. A password goes in the job, and not here.
func benchGeneratorCommand(cmd *cobra.Command) ([]string, error) {
	self, err := os.Executable()
	command := []string{self, "bench", "generate"}
	generate := newBenchGenerateCommand()
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if generate.Flag(flag.Name) == nil {
			return
		}
		value := flag.Value.String()
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		}
		command = append(command, "--"+flag.Name+"="+value)
	})
	return command, err
}

// benchFleetFlags say which generators share a load.
type benchFleetFlags struct {
	processes int
	agents    []string
	tokenFile string
}

func (f *benchFleetFlags) add(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.processes, "processes", 0, "share the load among `N` processes on this machine, each with its own descriptors")
	cmd.Flags().StringSliceVar(&f.agents, "agents", nil, "share the load among the agents at `HOST[:PORT],...`")
	addBenchTokenFlag(cmd, &f.tokenFile)
}

// resolve returns no generators if the load is for this process. It shares this machine's cores among any processes.
func (f *benchFleetFlags) resolve(cmd *cobra.Command, options *loadgen.Options) ([]fleet.Generator, error) {
	if cmd.Flags().Changed("processes") && (f.processes < 1 || f.processes > fleet.MaxGenerators) {
		return nil, fmt.Errorf("--processes must be from 1 to %d", fleet.MaxGenerators)
	}
	if cmd.Flags().Changed("agents") && len(f.agents) == 0 {
		return nil, errors.New("--agents names no agent")
	}
	var generators []fleet.Generator
	if f.processes > 0 {
		command, err := benchGeneratorCommand(cmd)
		if err != nil {
			return nil, err
		}
		generators = fleet.Processes(command, f.processes)
		options.Threads = cmp.Or(options.Threads, max(runtime.NumCPU()/2/f.processes, 1))
	}
	if len(f.agents) == 0 {
		return generators, nil
	}
	token, err := readBenchToken(f.tokenFile)
	if err != nil {
		return nil, err
	}
	agents, err := fleet.Agents(f.agents, token)
	return append(generators, agents...), err
}
