//go:build linux

package tools

import (
	"encoding/json"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func TestStatus(t *testing.T) { testStatus(t, cluster.Rookery) }

// testStatus has a Rookery leader, and a follower of the given kind.
func testStatus(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	e := cluster.StartLedBy(t, cluster.Config{Settings: []string{"4lw.commands.whitelist=srvr"}}, cluster.Rookery, kind)
	follower, leader, servers := e.Servers[0], e.Servers[1], strings.Join(e.Addrs(), ",")
	c := follower.Connect()
	c.Create("/a", "", jute.Persistent)
	zxid := c.Set("/a", "x").Mzxid
	zktest.WaitFor(t, "the leader to apply it", func() bool { return leader.Status().Zxid == zxid })

	type row struct {
		Server, Role, Zxid string
		Lag, Znodes        int
	}
	var rows []row
	got := rookery(t, "status", "--server", servers, "--timeout", "1m", "--json")
	got.want(t, 0, `"version":"3.`)
	must(t, json.Unmarshal([]byte(got.stdout), &rows))
	equal(t, rows, []row{{follower.Addr, "follower", zxid.String(), 0, 6}, {leader.Addr, "leader", zxid.String(), 0, 6}})

	watch := cluster.StartProcess(t, tool(t, "status", "--server", servers, "--watch", "--interval", "50ms"))
	zktest.WaitFor(t, "a table", func() bool { return strings.Contains(watch.Output(), " follower ") })
	leader.Kill()
	zktest.WaitFor(t, "the loss to show", func() bool { return strings.Contains(watch.Output(), follower.Addr+": running, but not serving") })
	rookery(t, "status", "--server", servers).want(t, 1, "connection refused")
}

func TestVersionAndCompletion(t *testing.T) {
	t.Parallel()
	version := rookery(t, "version")
	version.want(t, 0, "rookery ", "linux/")
	equal(t, rookery(t, "--version"), version)
	rookery(t, "completion", "bash").want(t, 0, "complete ")
	rookery(t, "__complete", "data", "ver").want(t, 0, "verify")
	rookery(t, "__complete", "shell", "get").want(t, 0, "getAcl")
	rookery(t, "shell", "--help").want(t, 0, "Examples:", "deleteall")
}
