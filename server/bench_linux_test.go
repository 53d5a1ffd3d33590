package server

import (
	"bytes"
	"io"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

const benchDepth = 64

// roundTrips returns a function that sends benchDepth copies of request and reads their replies, allocating nothing itself.
func roundTrips(t testing.TB, request zktest.Request) func() {
	c := startWith(t, nil).connect()
	c.Create("/node", string(make([]byte, 100)), jute.Persistent)
	request.Xid = 1
	frames := bytes.Repeat(request.AppendFrame(nil), benchDepth)
	const getDataReply = 4 + 16 + 4 + 100 + 68
	replies := make([]byte, benchDepth*getDataReply)
	return func() {
		if _, err := c.Write(frames); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(c.Conn.Conn, replies); err != nil || replies[3] != getDataReply-4 {
			t.Fatalf("got %x, %v", replies[:20], err)
		}
	}
}

// BenchmarkGetData counts the whole process: socket, reactor, decoding, tree and reply. One op is 64 reads.
func BenchmarkGetData(b *testing.B) {
	run := roundTrips(b, zktest.GetData("/node", false))
	b.ReportAllocs()
	for b.Loop() {
		run()
	}
}

func TestGetDataAllocatesNothing(t *testing.T) {
	if allocations := testing.AllocsPerRun(500, roundTrips(t, zktest.GetData("/node", false))); allocations != 0 {
		t.Errorf("%v allocations for %d reads", allocations, benchDepth)
	}
}
