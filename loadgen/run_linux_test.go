package loadgen_test

import (
	"net"
	"runtime"
	"slices"
	"testing"
	"time"

	"rookery/internal/testing/fakeserver"
	"rookery/loadgen"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/workloads"
)

func TestSourceAddressesAreUsedInTurn(t *testing.T) {
	server, address := loadtest.StartFake(t, fakeserver.Options{})
	options := loadtest.Quick(address)
	options.Sources = []net.IP{net.IPv4(127, 0, 0, 2), net.IPv4(127, 0, 0, 3)}
	loadtest.MustRun(t, options)
	if got := server.State().Sources; !slices.Equal(got, []string{"127.0.0.2", "127.0.0.3"}) {
		t.Errorf("connections came from %q", got)
	}
}

func TestRequestsDoNotAllocate(t *testing.T) {
	listener := loadtest.Listen(t)
	go fakeserver.Canned(listener)
	options := loadgen.Options{Servers: listener.Addr().String(), Duration: 500 * time.Millisecond, Threads: 1, Workload: workloads.Workload{Sessions: 4, Depth: 256, Rate: 100_000}}
	var before, after runtime.MemStats
	options.OnBoundary = func() { before = after; runtime.ReadMemStats(&after) }
	result, err := loadgen.Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	if allocations := int64(after.Mallocs - before.Mallocs); allocations > result.Ops/50 {
		t.Errorf("%d allocations for %d reads", allocations, result.Ops)
	}
}
