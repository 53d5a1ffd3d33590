package frontend

import (
	"fmt"
	"testing"
	"time"

	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
)

// BenchmarkReads has no socket and no system call, so it shows the most that the frontend's own work can weigh. One op is
// one batch of getData. Each read moves the clock by about the time that a real server takes for it.
func BenchmarkReads(b *testing.B) {
	for _, load := range []struct {
		depth int
		each  time.Duration
	}{{1, 10 * time.Microsecond}, {64, 200 * time.Nanosecond}} {
		b.Run(fmt.Sprint("depth=", load.depth), func(b *testing.B) {
			r := inService(b, stagetest.Create("/node"), stagetest.SetData("/node", string(make([]byte, 100))))
			c := r.connect()
			var frames []byte
			for range load.depth {
				frames = zktest.GetData("/node", false).AppendFrame(frames)
			}
			b.ReportAllocs()
			for b.Loop() {
				r.Now += load.each * time.Duration(load.depth)
				c.Unread, c.Got = frames, c.Got[:0]
				r.Run()
			}
		})
	}
}
