package faults_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"rookery/internal/testing/fakeserver"
	"rookery/internal/testing/zktest"
	"rookery/loadgen"
	"rookery/loadgen/engine"
	"rookery/loadgen/faults"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

func TestCommandMakesAFaultAndUndoesItOnInterruption(t *testing.T) {
	_, address := loadtest.StartFake(t, fakeserver.Options{})
	log := filepath.Join(t.TempDir(), "log")
	t.Setenv("LOG", log)
	options := loadtest.Quick(address)
	options.Duration, options.Workload.Faults = time.Hour, []workloads.Fault{{Do: workloads.Freeze, Member: workloads.Leader}}
	_, err := loadgen.Run(t.Context(), options)
	loadtest.WantError(t, err, "--start or --fault-command")

	options.Faults = faults.Command{Line: `echo "$FAULT_ACTION $FAULT_MEMBER $FAULT_HOST $FAULT_PORT" >>"$LOG"`, Servers: []string{address}}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = loadgen.Run(ctx, options) // It is interrupted.
	}()
	zktest.WaitFor(t, "the freeze", func() bool { _, err := os.Stat(log); return err == nil })
	cancel()
	<-done
	_, port, _ := net.SplitHostPort(address)
	if text, err := os.ReadFile(log); string(text) != "freeze 1 127.0.0.1 "+port+"\nthaw 1 127.0.0.1 "+port+"\n" {
		t.Errorf("the command ran as %q, %v", text, err)
	}
}

func TestFailedCommandFailsTheRun(t *testing.T) {
	_, address := loadtest.StartFake(t, fakeserver.Options{})
	options := loadtest.Quick(address)
	options.Workload.Faults, options.Faults = []workloads.Fault{{Do: workloads.Kill, Member: "1"}}, faults.Command{Line: "exit 3", Servers: []string{address}}
	loadtest.WantError(t, loadtest.MustRun(t, options).Failure(), "kill: the fault command: exit status 3")
}

func TestEachFaultIsChargedWithItsOwnOutage(t *testing.T) {
	const ms = time.Millisecond
	run := &results.Run{Faults: []results.Fault{{At: 1}, {At: 2.5}, {At: 4}}, PerSecond: []results.Summary{{Errors: 1}, {Errors: 2}, {Expiries: 4}, {Errors: 8}, {}}}
	faults.Assess(run, []engine.Outage{{From: 100 * ms, To: 900 * ms}, {From: 1100 * ms, To: 1300 * ms}, {From: 2490 * ms, To: 3500 * ms}})
	for i, want := range []results.Fault{
		{At: 1, Errors: 2, OutageMillis: 200, RecoveryMillis: 300}, {At: 2.5, Errors: 8, Expiries: 4, OutageMillis: 1000, RecoveryMillis: 1000}, {At: 4},
	} {
		if run.Faults[i] != want {
			t.Errorf("got %#v; want %#v", run.Faults[i], want)
		}
	}
}
