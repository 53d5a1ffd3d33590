//go:build linux && interop

package interop

import (
	"os/exec"
	"testing"

	"rookery/internal/testing/soak"
	"rookery/test/internal/workload"
)

func TestRealClientsNoticeNoElection(t *testing.T) {
	t.Parallel()
	e := workload.StartElections(t, soak.Size(10, 5000))
	first, second := e.Hosts[0].Addr, e.Hosts[1].Addr
	clients := []*dialog{
		startJava(t, "SteadyWork.java", first, second),
		startDialog(t, exec.Command("/usr/bin/python3", "testdata/kazoo_steady.py", first, second)),
	}
	sayToAll := func(line, want string) {
		for _, c := range clients {
			c.say(line, want)
		}
	}
	sayToAll("go on", "went on")
	e.Run(soak.Size(2, 100), func() { sayToAll("go on", "went on") })
	sayToAll("finish", "no change of state")
	for _, c := range clients {
		t.Log(c.process.Output()[c.heard:])
	}
	e.Check()
}
