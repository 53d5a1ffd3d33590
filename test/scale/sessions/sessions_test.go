//go:build linux

package main

import (
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	runIfChild()
	m.Run()
}

func TestSessionsInMemoryComeThroughEveryEvent(t *testing.T) {
	small := options{sessions: 5000, voters: 1, generators: 2, timeout: 10 * time.Second, idle: 100 * time.Millisecond, dir: "/var/tmp"}
	if err := run(t.Context(), small, t.Output()); err != nil {
		t.Fatal(err)
	}
}
