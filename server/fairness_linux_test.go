package server

import (
	"io"
	"slices"
	"strconv"
	"sync"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// figure is metric as a number.
func (f *fixture) figure(name string) int {
	f.t.Helper()
	value, err := strconv.Atoi(f.metric(name))
	if err != nil {
		f.t.Fatalf("%s: %v", name, err)
	}
	return value
}

func TestAWriterAndAHandshakeGetTheirTurnBesideAFlood(t *testing.T) {
	const credit = 32 // Less than the window that heavy writers share.
	withEachReactorCount(t, func(t *testing.T, f *fixture) {
		write := zktest.SetData("/", make([]byte, 100), jute.AnyVersion)
		burst := slices.Repeat(write.AppendFrame(nil), 500)
		modest := f.connect()
		var floods sync.WaitGroup
		defer floods.Wait()
		flooders := make([]*zktest.Client, 32)
		for i := range flooders {
			flooders[i] = f.connect()
			defer flooders[i].Close()
		}
		// The stall makes sure that the credit runs out, however slow the flooders are.
		_, release := f.stallSyncs()
		for _, c := range flooders {
			floods.Go(func() { _, _ = io.Copy(io.Discard, c.Conn.Conn) })
			floods.Go(func() {
				for err := error(nil); err == nil; {
					_, err = c.Write(burst)
				}
			})
		}
		waiting := func() int {
			return f.figure("rookery_paused_connections_server_load") + f.figure("rookery_paused_connections_own_requests")
		}
		zktest.WaitFor(t, "every flooder to wait", func() bool { return f.figure("outstanding_requests") >= credit && waiting() == len(flooders) })
		send(t, modest, write)
		conn, err := zktest.Open(f.Addr(), zktest.Options{})
		if err != nil {
			t.Fatal(err)
		}
		newcomer := zktest.Wrap(t, conn)
		zktest.WaitFor(t, "the two to wait as well", func() bool { return waiting() == len(flooders)+2 })
		release()

		// Ahead of them are the writes in flight, and at most two turns of each flooder.
		const mostAhead = (1 + 2*32) * 4096
		if version := receive(t, modest).Stat.Version; version > mostAhead {
			t.Errorf("%d writes went ahead of one", version)
		}
		if err := newcomer.AwaitSession(); err != nil {
			t.Fatal(err)
		}
	}, settings{"rookery.maxRequestsInFlightInAll": strconv.Itoa(credit)})
}
