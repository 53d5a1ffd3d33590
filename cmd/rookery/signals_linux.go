package main

import (
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/pprof"
	"syscall"
)

// setServerSignals changes Go's default handling of signals and crashes, which suits only a short command.
func setServerSignals() {
	// Go ends a process that writes to a standard output or error whose reader has gone.
	signal.Ignore(syscall.SIGPIPE)

	// A panic or a lack of memory now ends in SIGABRT. Go's own status for them is
	// statusInvalidConfig, after which a supervisor does not restart.
	debug.SetTraceback("crash")

	// Operators send SIGQUIT to a JVM for its stacks, and expect it to live.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGQUIT, syscall.SIGABRT)
	go func() {
		const asText = 2
		for received := range signals {
			// Left to Go, SIGABRT would hang for ten seconds on the SIGQUITs that it sends to its own threads.
			if received == syscall.SIGABRT {
				panic("received SIGABRT")
			}
			_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, asText) // Nobody is left to tell of a failure.
		}
	}()
}
