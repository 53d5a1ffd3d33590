//go:build linux

// Package fault kills, freezes and floods real Rookery processes. Without the interop tag it needs only Go.
package fault

import (
	"testing"

	"rookery/test/internal/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }
