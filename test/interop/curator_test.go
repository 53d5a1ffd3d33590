//go:build linux && interop

package interop

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"rookery/test/internal/cluster"
)

// startJava runs a program in testdata, with Debian's ZooKeeper client and Curator.
func startJava(t *testing.T, source string, args ...string) *dialog {
	var jars []string
	for _, name := range []string{"zookeeper", "zookeeper-jute", "curator-client", "curator-framework", "curator-recipes", "guava", "slf4j-api", "slf4j-simple"} {
		jars = append(jars, "/usr/share/java/"+name+".jar")
	}
	flags := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", strings.Join(jars, ":"), "testdata/" + source}
	return startDialog(t, exec.Command("/usr/bin/java", slices.Concat(cluster.JVMFlags, flags, args)...))
}

func TestCuratorRecipesWorkThroughLeaderKills(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{Properties: []string{"znode.container.checkIntervalMs=200"}})
	work := startJava(t, "CuratorWork.java", strings.Join(e.Addrs(), ","))
	work.expect("started")
	for range 3 {
		work.say("go on", "went on")
		leader, _ := e.Settle()
		leader.Kill()
		work.say("go on", "went on")
		leader.Start(cluster.Rookery)
	}
	e.Settle()
	work.say("finish", "all done")
	if status := work.process.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	t.Log(work.process.Output()[work.heard:])
}
