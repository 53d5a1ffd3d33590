//go:build linux && interop

package interop

import (
	"os/exec"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// idler is a real client, and the words in which it reads, and tells of an event or a lost connection.
type idler struct {
	*dialog
	get, event, lost string
}

func TestIdleClientsDoNotNoticeTheLeadersDeath(t *testing.T) {
	t.Parallel()
	for _, leading := range kinds {
		t.Run(string(leading)+" leads", func(t *testing.T) {
			t.Parallel()
			e := cluster.StartLedBy(t, cluster.Config{Settings: []string{"minSessionTimeout=600000"}}, leading, cluster.Rookery, cluster.Rookery)
			leader, followers := e.Settle()
			c := leader.Connect()
			c.Create("/watched", "old value", jute.Persistent)
			c.Create("/marker", "marker value", jute.Persistent)
			var idlers []idler
			for _, s := range followers { // One of them will lead, and the other follow it.
				s.Connect().OK(zktest.Sync("/"))
				kazoo := startDialog(t, exec.Command("/usr/bin/python3", "testdata/kazoo_idle.py", s.Addr))
				idlers = append(idlers,
					idler{dialog: kazoo, event: "event CHANGED ", lost: "state SUSPENDED"},
					idler{dialog: startZkCli(t, s.Addr), get: "get -w ", event: "type:NodeDataChanged path:", lost: "state:Disconnected"})
			}
			for _, client := range idlers {
				client.say(client.get+"/watched\n"+client.get+"/marker", "old value", "marker value")
			}

			leader.Kill()
			leader, _ = e.Settle()
			c = leader.Connect()
			for _, path := range []string{"/watched", "/watched", "/marker"} {
				c.Set(path, "new value")
			}
			for _, client := range idlers {
				client.expect(client.event + "/marker") // Events come in order, so this is the last.
				client.say(client.get+"/watched", "new value")
				if output := client.process.Output(); strings.Contains(output, client.lost) || strings.Count(output, client.event+"/watched") != 1 {
					t.Errorf("want one event for /watched and no lost connection:\n%s", output)
				}
			}
		})
	}
}
