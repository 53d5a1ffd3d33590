//go:build linux

package cluster

import (
	"testing"

	"rookery/internal/launch"
)

// reservePorts finds a server's ports, which stay free until the test ends.
func reservePorts(t testing.TB) launch.Member {
	t.Helper()
	reservation, err := launch.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reservation.Release)
	return reservation.Member()
}
