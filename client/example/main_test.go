//go:build linux

package main

import (
	"log/slog"
	"testing"

	"rookery/server"
)

// A test needs nothing installed: it embeds a server on a free port.
func TestCountRun(t *testing.T) {
	s, err := server.Start(server.Options{
		Settings: map[string]string{"dataDir": t.TempDir(), "clientPortAddress": "127.0.0.1", "clientPort": "0"},
		Logger:   slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()

	for want := 1; want <= 3; want++ {
		if got, err := countRun(t.Context(), s.Addr()); got != want || err != nil {
			t.Errorf("countRun = %d, %v; want %d", got, err, want)
		}
	}
}
