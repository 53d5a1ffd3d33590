package server

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"rookery/internal/zktest"
	"rookery/jute"
)

// A learner sends the identities with each write, and an auth ACL copies them into the txn.
func TestIdentitiesCountTowardsTheBytesInFlight(t *testing.T) {
	const identityBytes, writes, bytesInFlight = 100_000, 200, 2 << 20
	f := startWith(t, nil)
	c := f.connect()
	c.OK(zktest.Auth("digest", strings.Repeat("u", identityBytes)+":p"))
	stalled, release := f.stallSyncs()
	send(t, c, slices.Repeat([]zktest.Request{zktest.SetData("/", nil, -1)}, writes)...)
	<-stalled
	if taken, _ := strconv.Atoi(f.metric("outstanding_requests")); taken < 1 || (taken-1)*identityBytes > bytesInFlight {
		t.Errorf("%d writes are in flight, each with %d bytes of identities", taken, identityBytes)
	}
	release()
	for range writes {
		if reply := receive(t, c); reply.Code != jute.OK {
			t.Fatalf("got %v", reply)
		}
	}
}
