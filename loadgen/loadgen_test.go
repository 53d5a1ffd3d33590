package loadgen_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rookery/internal/bench/fake"
	"rookery/loadgen"
)

func TestRun(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go fake.New(fake.Options{}).Serve(listener)
	options := loadgen.Options{Servers: listener.Addr().String(), Workload: filepath.Join(t.TempDir(), "reads.yaml"), Duration: 100 * time.Millisecond}
	if _, err := loadgen.Run(t.Context(), options); err == nil || !strings.Contains(err.Error(), "neither a file nor") {
		t.Errorf("a missing workload gives %v", err)
	}
	if err := os.WriteFile(options.Workload, []byte("{sessions: 4, depth: 32, znodes: 20, rate: 1000}"), 0o600); err != nil {
		t.Fatal(err)
	}
	r, err := loadgen.Run(t.Context(), options)
	if err != nil || r.Ops != 100 || r.Errors != 0 || r.P50 < time.Microsecond || r.P50 > r.P99 || r.P99 > r.P999 || r.P999 > r.Max {
		t.Errorf("got %+v, %v", r, err)
	}
}
