//go:build linux && interop

// Package interop runs Rookery with other people's programs: real clients, and
// Java ZooKeeper on the same files and in the same ensemble.
package interop

import (
	"testing"

	"rookery/test/internal/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

var kinds = []cluster.Kind{cluster.Java, cluster.Rookery}

const saslProvider = "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider"

// provoke repeats an attempt until a race inside Java has gone the way that the test needs.
// It counts attempts and not seconds, so that a slow machine has as many chances as a quick one.
func provoke(t *testing.T, what string, attempt func() bool) {
	t.Helper()
	const attempts = 200
	for range attempts {
		if attempt() {
			return
		}
	}
	t.Fatalf("gave up waiting for %s after %d attempts", what, attempts)
}

func wantNoMismatch(t *testing.T, servers ...*cluster.Server) {
	t.Helper()
	for _, s := range servers {
		if count := s.DigestMismatches(); count != 0 {
			t.Errorf("%v counts %d digest mismatches", s, count)
		}
	}
}
