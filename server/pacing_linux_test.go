package server

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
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

func TestPingsKeepASessionThatIsBehindWithItsEvents(t *testing.T) {
	const timeout = 2 * time.Second
	f := startWith(t, settings{"tickTime": "100"})
	writer := f.connectPatiently()
	path := writer.Create("/"+strings.Repeat("p", 200_000), "", jute.Persistent)
	behind := zktest.ConnectWith(t, f.Addr(), zktest.Options{Timeout: timeout})
	behind.AllOK(zktest.Create("/behind", nil, jute.Ephemeral), zktest.AddWatch(path, 0))
	for range 80 { // More than the kernel's buffers hold.
		writer.Set(path, "")
		send(t, behind, zktest.Ping())
	}
	zktest.ConnectWith(t, f.Addr(), zktest.Options{Timeout: timeout + timeout/8}).Create("/silent", "", jute.Ephemeral)
	zktest.WaitFor(t, "a silent session with a longer timeout to expire", func() bool {
		send(t, behind, zktest.Ping())
		return !writer.Has("/silent")
	})
	if !writer.Has("/behind") {
		t.Error("the session expired while its client was pinging")
	}
}

func TestARunOfCostlyReadsLetsWritesThrough(t *testing.T) {
	const children, counts = 50_000, 3000 // The requests fit in one read.
	f := startWith(t, nil)
	writer, counter := f.connectPatiently(), f.connectPatiently()
	writer.Create("/p", "", jute.Persistent)
	for range children / 1000 {
		writer.AllOK(slices.Repeat([]zktest.Request{zktest.Create("/p/", nil, jute.PersistentSequential)}, 1000)...)
	}
	send(t, counter, slices.Repeat([]zktest.Request{zktest.GetAllChildrenNumber("/p")}, counts)...)
	receive(t, counter)
	written := writer.Set("/", "").Mzxid
	for range counts - 1 {
		if receive(t, counter).Zxid >= written {
			return
		}
	}
	t.Error("the write waited for every one of the reads")
}
