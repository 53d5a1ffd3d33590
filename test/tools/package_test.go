//go:build linux

package tools

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"rookery/client"
	"rookery/internal/testing/zktest"
	"rookery/test/internal/cluster"
)

func TestContainerEntrypoint(t *testing.T) {
	t.Parallel()
	// Only their ports and directories are used.
	places := []*cluster.Server{cluster.NewServer(t, cluster.Config{}), cluster.NewServer(t, cluster.Config{})}
	var logDirs []string
	for i, id := range []string{"4", "7"} {
		logDirs = append(logDirs, t.TempDir())
		cmd := exec.Command("../../deploy/docker/entrypoint.sh")
		cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(cluster.Binary(t)),
			"ZOO_CONF_DIR="+t.TempDir(), "ZOO_DATA_DIR="+places[i].DataDir, "ZOO_DATA_LOG_DIR="+logDirs[i],
			"ZOO_MY_ID="+id, "ZOO_SERVERS="+places[0].Line(4, "participant")+" "+places[1].Line(7, "participant"),
			"ZOO_ADMINSERVER_ENABLED=false", "ZOO_4LW_COMMANDS_WHITELIST=srvr, ruok",
			"ZOO_CFG_EXTRA=preAllocSize=64 minSessionTimeout=77000 maxSessionTimeout=77000")
		process := cluster.StartProcess(t, cmd)
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(process.Output())
			}
		})
	}
	c := connect(t, strings.Join([]string{places[0].Addr, places[1].Addr}, ","), client.Options{})
	c.create("/a")
	equal(t, c.SessionTimeout().Seconds(), 77)
	answer, err := zktest.FourLetter(places[0].Addr, "ruok")
	must(t, err)
	equal(t, answer, "imok")
	rookery(t, "data", "log", places[0].DataDir, "--log-dir", logDirs[0]).want(t, 0, `create "/a"`)
}
