package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rookery/internal/testing/fakeserver"
)

func TestBenchSavesAndFailsARunThatMissedAServer(t *testing.T) {
	var addresses []string
	for _, serve := range []func(net.Listener){
		fakeserver.New(fakeserver.Options{}).Serve,
		func(listener net.Listener) {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				conn.Close()
			}
		},
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		go serve(listener)
		addresses = append(addresses, listener.Addr().String())
	}
	workload, saved := filepath.Join(t.TempDir(), "reads.yaml"), filepath.Join(t.TempDir(), "run.json")
	if err := os.WriteFile(workload, []byte("{sessions: 2, depth: 64, znodes: 1, rate: 1000}"), 0o600); err != nil {
		t.Fatal(err)
	}
	load := []string{"--servers", strings.Join(addresses, ","), "--workload", workload, "--warmup", "0s", "--duration", "50ms"}
	for _, args := range [][]string{
		append([]string{"bench", "run", "--json", saved}, load...),
		{"bench", "merge", saved},
		append([]string{"bench", "capacity", "--vary", "sessions", "--to", "2", "--rate", "0", "--latency", "1m"}, load...),
	} {
		var output strings.Builder
		cmd := newRootCommand()
		cmd.SetArgs(args)
		cmd.SetOut(&output)
		cmd.SetErr(&output)
		err := cmd.ExecuteContext(t.Context())
		want := addresses[1] + " took none of the load"
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(output.String(), want) {
			t.Errorf("%s: want %q in the error and the output; got %v and\n%s", args[1], want, err, &output)
		}
	}
}

func TestBenchTargetsAndMistakesSetTheExitStatus(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go fakeserver.New(fakeserver.Options{}).Serve(listener)
	const load, fault = "sessions: 2\ndepth: 64\nznodes: 1\nrate: 1000\n", "faults: {at: 0s, do: kill, member: 1}\ntargets: {recovery: 1s}"
	for _, tt := range []struct{ more, flags, want string }{
		{"targets: {p99: 1h, errors: 0}", "", ""},
		{"targets: {p99: 1ns}", "", "a target was missed: p99 of all was"},
		{fault, "", "--start or --fault-command"},
		{fault, "--no-faults", ""},
		{"phases: {duration: 1s}", "", "leave out --duration"},
		{"", "--verify --processes 2", "one generator only"},
		{"", "--start rookery", "leave out --servers"},
		{"", "--members 5", "need --start"},
	} {
		file := filepath.Join(t.TempDir(), "app.yaml")
		if err := os.WriteFile(file, []byte(load+tt.more), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := newRootCommand()
		cmd.SetArgs(append([]string{"bench", "run", "--servers", listener.Addr().String(), "--workload", file, "--warmup", "0s", "--duration", "20ms"},
			strings.Fields(tt.flags)...))
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		if err := cmd.ExecuteContext(t.Context()); (err == nil) != (tt.want == "") || !strings.Contains(fmt.Sprint(err), tt.want) {
			t.Errorf("%q with %q: got %v; want %q", tt.more, tt.flags, err, tt.want)
		}
	}
}
