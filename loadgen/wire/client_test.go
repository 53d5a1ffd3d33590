package wire

import (
	"bufio"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rookery/internal/clientproto"
	"rookery/jute"
)

const testTimeout = 30 * time.Second

// pipedClient has a server that gives answer the xids that it has not answered yet, after each request.
func pipedClient(t *testing.T, answer func(waiting []jute.Xid) bool) *Client {
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	go func() {
		var waiting []jute.Xid
		for {
			frame, err := clientproto.ReadFrame(far, clientproto.MaxReply)
			if err != nil {
				return
			}
			request := jute.NewDecoder(frame)
			waiting = append(waiting, jute.Xid(request.Int32()))
			if answer(waiting) {
				var b []byte
				for _, xid := range waiting {
					var start int
					b, start = jute.BeginFrame(b)
					b = jute.EndFrame(jute.ReplyHeader{Xid: xid}.Append(b), start)
				}
				_, _ = far.Write(b) // The client reports a failure.
				waiting = nil
			}
		}
	}()
	return &Client{conn: &Conn{Conn: near}, reader: bufio.NewReader(near), last: clientproto.Session{Timeout: testTimeout}}
}

var oneWrite = Batch{
	Op: jute.OpSetData, Count: 1,
	Append: func(b []byte, _ int) []byte { return b },
	Reply:  func(int, jute.Code, *jute.Decoder) error { return nil },
}

func TestPingWakesAServerThatSleepsOnAReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := pipedClient(t, func(waiting []jute.Xid) bool { return waiting[len(waiting)-1] == jute.XidPing })
		// The second write meets the answer to the first one's ping.
		for range 2 {
			began := time.Now()
			if err := client.Do(t.Context(), oneWrite); err != nil || time.Since(began) != testTimeout/3 {
				t.Fatalf("got %v after %v of simulated time", err, time.Since(began))
			}
		}
	})
}

func TestSilenceIsNotReportedAsAClosedConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := pipedClient(t, func([]jute.Xid) bool { return false })
		if err := client.Do(t.Context(), oneWrite); err == nil || !strings.Contains(err.Error(), "does not answer") {
			t.Fatalf("got %v", err)
		}
	})
}
