package loadtest

import (
	"log/slog"
	"testing"

	"rookery/server"
)

// StartRookery serves from this process until the test ends.
func StartRookery(t *testing.T) (address, dataDir string) {
	t.Helper()
	dataDir = t.TempDir()
	s, err := server.Start(server.Options{Logger: slog.New(slog.DiscardHandler), Settings: map[string]string{
		"clientPort": "0", "clientPortAddress": "127.0.0.1", "admin.enableServer": "false", "dataDir": dataDir, "forceSync": "no",
		"preAllocSize": "64", "maxClientCnxns": "0", "extendedTypesEnabled": "true", "4lw.commands.whitelist": "*",
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s.Addr(), dataDir
}
