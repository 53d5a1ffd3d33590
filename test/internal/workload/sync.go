//go:build linux

package workload

import (
	"slices"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/test/internal/cluster"
)

// SyncNeedsAQuorum checks that a Rookery leader answers no sync while both its followers are frozen.
func SyncNeedsAQuorum(t *testing.T, followers cluster.Kind) {
	e := cluster.StartLedBy(t, cluster.Config{}, cluster.Rookery, followers, followers)
	leader, frozen := e.Settle()
	for _, s := range e.Servers {
		s.Connect().AllOK(slices.Repeat([]zktest.Request{zktest.Sync("/"), zktest.GetData("/", false)}, 500)...)
	}

	c := leader.Connect()
	for _, s := range frozen {
		s.Pause()
	}
	if err := c.Send(zktest.Sync("/")); err != nil {
		t.Fatal(err)
	}
	// No condition shows that an answer will never come. A slow machine can only make this pass.
	c.Wait = 300 * time.Millisecond
	if r, err := c.Reply(); err == nil {
		t.Fatalf("a leader with no follower awake answered a sync: %v", r)
	}
	frozen[0].Continue()
	c.Wait = zktest.Patience
	if _, err := c.Reply(); err != nil {
		t.Errorf("with a quorum awake again: %v", err)
	}
}
