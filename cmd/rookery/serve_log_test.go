//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStalledLogReaderDelaysOnceAndHearsWhatItMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lineSize, extra = 1 << 10, 7
		reader, writer := io.Pipe()
		log, began := &bufferedLog{out: writer}, time.Now()
		for i := range 1 + maxLogBacklog/lineSize + extra {
			fmt.Fprintf(log, "%0*d\n", lineSize-1, i)
		}
		if waited := time.Since(began); waited != logStallWait {
			t.Errorf("waited %v in all, want %v", waited, logStallWait)
		}
		go func() {
			log.flush(time.Hour)
			writer.Close()
		}()
		text, _ := io.ReadAll(reader)
		kept, mark, _ := strings.Cut(string(text), "time=")
		if len(kept) != lineSize+maxLogBacklog || !strings.HasSuffix(mark, fmt.Sprintf("count=%d\n", extra)) {
			t.Errorf("kept %d bytes, and then %q", len(kept), mark)
		}
	})
}
