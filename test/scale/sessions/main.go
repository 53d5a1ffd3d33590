//go:build linux

// Sessions puts a server or an ensemble with very many sessions through all that can happen to it, and prints what
// each event costs. It fails if a live session expires or a reply is wrong, and never because something is slow.
// `make scale` runs it, and docs/performance.md has the method.
//
// It starts itself again as the generators, and as the servers that take connections in memory.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"time"
)

// The first argument of a child process.
const (
	asGenerator = "generate"
	asServer    = "serve"
)

// options describe one run.
type options struct {
	sessions, voters, observers, generators int
	// resuming bounds the resumes under way, unless it is zero.
	resuming int
	timeout  time.Duration
	// idle is how long the idle server is measured.
	idle time.Duration
	// rookery is the executable that serves real sockets. Without it, the connections are in memory.
	rookery string
	dir     string
}

func main() {
	runIfChild()
	var o options
	flag.IntVar(&o.sessions, "sessions", 1_000_000, "how many sessions to open")
	flag.IntVar(&o.voters, "voters", 1, "how many servers vote; 1 is a standalone server")
	flag.IntVar(&o.observers, "observers", 0, "how many more servers observe")
	flag.IntVar(&o.generators, "generators", runtime.NumCPU(), "how many processes share the sessions")
	flag.IntVar(&o.resuming, "resuming", 0, "how many sessions may try to resume at once; 0 is all")
	flag.DurationVar(&o.timeout, "timeout", 30*time.Second, "the session timeout, from 4s to 40s")
	flag.DurationVar(&o.idle, "idle", 20*time.Second, "how long to measure the idle servers")
	flag.StringVar(&o.rookery, "sockets", "", "use real sockets, and this executable as the server")
	flag.StringVar(&o.dir, "dir", "/var/tmp", "a directory on a disk for the servers' data")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o, os.Stdout)
	stop()
	exit(err)
}

// runIfChild does not return in a process that another has started.
func runIfChild() {
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == asGenerator:
		exit(generate(os.Stdin, os.Stdout))
	case len(args) == 2 && args[0] == asServer:
		exit(serve(args[1]))
	}
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "sessions:", err)
		os.Exit(1)
	}
	os.Exit(0)
}
