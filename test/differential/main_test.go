//go:build linux && interop

// Package differential sends the same requests to Rookery and to Java
// ZooKeeper 3.8.0, and compares all that comes back.
//
// Rookery follows 3.9. differences_test.go names each case in which the two
// may differ, and says how the random test steps around it.
package differential

import (
	"os"
	"path/filepath"
	"testing"

	"rookery/test/internal/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

const saslProvider = "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider"

// saslUsers are those of jaasProperty. Each one's password is its name and "-secret".
var saslUsers = []string{"ann", "bob", "root"}

func jaasProperty(t *testing.T) string {
	file := filepath.Join(t.TempDir(), "jaas.conf")
	text := "Server {\n  org.apache.zookeeper.server.auth.DigestLoginModule required"
	for _, user := range saslUsers {
		text += "\n  user_" + user + `="` + user + `-secret"`
	}
	if err := os.WriteFile(file, []byte(text+";\n};\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return "java.security.auth.login.config=" + file
}
