package server

import (
	"encoding/binary"
	"io"
	"log/slog"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

const benchDepth = 64

// roundTrips returns a function that sends benchDepth requests, writes of them setData and the
// rest getData, and reads their replies. It allocates nothing itself.
func roundTrips(t testing.TB, reactors string, writes int) func() {
	const header, stat, valueSize = 4 + 16, 68, 100
	// The disk in memory would allocate for each sector.
	s, err := start(readSettings(t, settings{"rookery.reactors": reactors, "dataDir": t.TempDir(), "forceSync": "no"}), nil, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	c, value := zktest.Connect(t, s.Addr()), make([]byte, valueSize)
	c.Create("/node", string(value), jute.Persistent)
	var frames, replies []byte
	var last int
	for i := range benchDepth {
		request, replySize := zktest.GetData("/node", false), header+4+valueSize+stat
		if i*writes%benchDepth < writes {
			request, replySize = zktest.SetData("/node", value, jute.AnyVersion), header+stat
		}
		request.Xid, last = jute.Xid(i+1), len(replies)
		frames, replies = request.AppendFrame(frames), append(replies, make([]byte, replySize)...)
	}
	return func() {
		if _, err := c.Write(frames); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(c.Conn.Conn, replies); err != nil || binary.BigEndian.Uint32(replies[last+4:]) != benchDepth {
			t.Fatalf("the last reply starts with %x, %v", replies[last:][:header], err)
		}
	}
}

var benchLoads = []struct {
	name   string
	writes int
	// mostAllocations are for a whole round trip. One with writes makes 7, for the job, the batch and the queues, and more under the race detector.
	mostAllocations float64
}{
	{"getData", 0, 0},
	{"setData", benchDepth, 24},
	{"mixed", benchDepth / 8, 24},
}

// BenchmarkRoundTrips counts the whole process: socket, reactor, decoding, stages, tree and reply. One op is 64 requests.
func BenchmarkRoundTrips(b *testing.B) {
	for _, load := range benchLoads {
		b.Run(load.name, func(b *testing.B) {
			run := roundTrips(b, "2", load.writes)
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}

func TestNoRequestAllocates(t *testing.T) {
	for _, load := range benchLoads {
		for _, reactors := range []string{"1", "2"} {
			t.Run(load.name+" on "+reactors+" reactors", func(t *testing.T) {
				if allocations := testing.AllocsPerRun(500, roundTrips(t, reactors, load.writes)); allocations > load.mostAllocations {
					t.Errorf("%v allocations for %d requests, want at most %v", allocations, benchDepth, load.mostAllocations)
				}
			})
		}
	}
}
