package main

import (
	"bufio"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"rookery/internal/release"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// crashOnRequest lets a test make the command panic, with SIGUSR1, or run out of memory, with SIGUSR2.
func crashOnRequest() {
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		request := <-requests
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}) // At worst a core file is left.
		if request == syscall.SIGUSR1 {
			panic("as the test asked")
		}
		const wholeAddressSpace = 1 << 48
		runtime.KeepAlive(make([]byte, wholeAddressSpace))
	}()
}

func TestACrashIsNotTakenForInvalidSettings(t *testing.T) {
	for request, message := range map[syscall.Signal]string{syscall.SIGUSR1: "panic: as the test asked", syscall.SIGUSR2: "fatal error", syscall.SIGABRT: "received SIGABRT"} {
		p := startCommand(t, dirWithConfig(t, ""), "", "serve", "zoo.cfg")
		p.lastWord()
		p.signal(request)
		p.wantExit(-1, message)
		if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGABRT {
			t.Errorf("%s: ended with %v", message, p.cmd.ProcessState)
		}
	}
}

func TestServeOutlivesSIGQUITAndTheReaderOfItsLog(t *testing.T) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer readEnd.Close()
	p := newCommand(t, dirWithConfig(t, "audit.enable=true"), "", "serve", "zoo.cfg")
	p.cmd.Stderr = writeEnd
	p.start()
	writeEnd.Close()
	addr, log := p.lastWord(), bufio.NewReader(readEnd)
	awaitLine(t, log, "version="+release.Version())
	p.signal(syscall.SIGQUIT)
	awaitLine(t, log, "goroutine ")

	readEnd.Close()
	// The audit log has a line for this, and writes it by the time that the server has stopped.
	zktest.Connect(t, addr).Create("/logged", "", jute.Persistent)
	p.stop(syscall.SIGTERM, "")
}

func awaitLine(t *testing.T, log *bufio.Reader, want string) {
	t.Helper()
	for {
		line, err := log.ReadString('\n')
		if strings.Contains(line, want) {
			return
		}
		if err != nil {
			t.Fatalf("the log has no %q: %v", want, err)
		}
	}
}
