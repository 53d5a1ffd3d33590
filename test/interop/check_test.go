//go:build linux && interop

package interop

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"rookery/internal/testing/soak"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/server"
	"rookery/test/internal/cluster"
)

func TestCheckBesideAServerThatIsWriting(t *testing.T) {
	t.Parallel()
	for _, kind := range kinds {
		s := cluster.Standalone(t, kind, cluster.Config{Settings: []string{"snapCount=200"}})
		c := s.Connect()
		c.Create("/busy", "", jute.Persistent)
		var written atomic.Int64
		var done atomic.Bool
		var writer sync.WaitGroup
		writer.Go(func() {
			for !done.Load() {
				reply, err := c.Do(zktest.SetData("/busy", make([]byte, 700), -1))
				if err != nil {
					t.Errorf("%v: %v", s, err)
					return
				}
				written.Store(int64(reply.Zxid))
			}
		})
		for range soak.Size(3, 50) {
			acknowledged := written.Load()
			output, err := exec.CommandContext(t.Context(), cluster.Binary(t), "check", "--json", filepath.Join(s.DataDir, "../zoo.cfg")).Output()
			var report server.Report
			var zxid int64
			if err == nil && json.Unmarshal(output, &report) == nil {
				_, err = fmt.Sscan(report.Data.Zxid, &zxid)
			}
			older := strings.Contains(string(output), "older than 3.9")
			if err != nil || !report.WouldStart || zxid < acknowledged || !strings.Contains(report.Running, "standalone") || older != (kind == cluster.Java) {
				t.Errorf("%v, at %#x: %v\n%s", s, acknowledged, err, output)
				break
			}
		}
		done.Store(true)
		writer.Wait()
	}
}
