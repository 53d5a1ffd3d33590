//go:build linux && interop

package tools

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

const zkCliScript = `create /app
create /app/empty ""
create /app/json {"a":"b\n",'c':1}
create "/app/two words" 'it is "so"'
create /app/é ü
create -s /app/job- x
create -s -e /app/lock-
create -c /app/box
create -t 3600000 /app/ttl x
create -s -t 3600000 /app/ttl-
create /app/acl x world:anyone:r,ip:127.0.0.0/8:cdrwa
create /app
set /app one
set -v 1 /app two
set -v 1 /app stale
set /app/empty x -v 0
create /app/gone
delete -v 3 /app/gone
delete -v 0 /app/gone
create /deep
create /deep/a
create /deep/a/b
create /deep/c
ls -R /deep
addauth digest ann:secret
setAcl -R /deep auth::cdrwa,world:anyone:r
getAcl /deep/a/b
deleteall /deep/a
setAcl -v 0 /app/json digest:bob:hash=:rw,world:anyone:a
setquota -n 20 /app/box
setquota -B 1000 /app/box
setquota -N 30 /app/box
delquota -n /app/box
setquota -n 5 /app
setquota -b 9 /deep/c
delquota /deep/c
sync /
get /app
ls /app
getAllChildrenNumber /app
getEphemerals
whoami
quit
`

func zkCli(t *testing.T, addr, script string) outcome {
	cmd := exec.CommandContext(patient(t), "/usr/share/zookeeper/bin/zkCli.sh", "-server", addr)
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "CLIENT_JVMFLAGS="+strings.Join(cluster.JVMFlags, " "))
	return capture(t, cmd, script)
}

func TestShellGivesZkCliTree(t *testing.T) {
	t.Parallel()
	config := cluster.Config{Settings: []string{"extendedTypesEnabled=true"}}
	ours, theirs := cluster.Standalone(t, cluster.Rookery, config), cluster.Standalone(t, cluster.Rookery, config)
	got, want := capture(t, tool(t, "shell", "--server", ours.Addr), zkCliScript), zkCli(t, theirs.Addr, zkCliScript)
	got.want(t, 1, "4 of the commands failed")
	for line := range strings.Lines(got.stdout) {
		want.want(t, want.status, line)
	}

	read := func(s *cluster.Server) zktest.Tree {
		c := s.ConnectAsSuper()
		zktest.WaitFor(t, "the session to end", func() bool { return !c.Has("/app/lock-0000000005") })
		tree := c.Tree()
		for path, node := range tree {
			stat := &node.Stat // The shells batch differently, and run at different times.
			stat.Czxid, stat.Mzxid, stat.Pzxid, stat.Ctime, stat.Mtime = 0, 0, 0, 0, 0
			tree[path] = node
		}
		return tree
	}
	if diff := read(ours).Diff(read(theirs)); diff != "" {
		t.Errorf("%s\nzkCli printed:\n%s%s", diff, want.stdout, want.stderr)
	}
}

func TestShellInATerminal(t *testing.T) {
	t.Parallel()
	s, home := cluster.Standalone(t, cluster.Rookery, cluster.Config{}), t.TempDir()
	c := s.Connect()
	c.Create("/service", "", jute.Persistent)
	c.Create("/service/one", "\x1b[2Jred", jute.Persistent)
	c.Create("/service/two words", "spaced", jute.Persistent)
	tmux := func(args ...string) string {
		cmd := exec.Command("tmux", append([]string{"-u", "-f", os.DevNull, "-S", filepath.Join(home, "tmux")}, args...)...)
		cmd.Env = append(os.Environ(), "HOME="+home)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("tmux %q: %v: %s", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	// press sends keys, and waits until the screen ends with the text.
	press := func(text string, keys ...string) {
		t.Helper()
		tmux(append([]string{"send-keys"}, keys...)...)
		zktest.WaitFor(t, "the screen to end with "+text, func() bool { return strings.HasSuffix(tmux("capture-pane", "-p"), text) })
	}
	tmux("new-session", "-d", "-x", "120", "-y", "50", "sh", "-c", `"$0" "$@"; echo again; "$0" "$@"`, cluster.Binary(t), "shell", "--server", s.Addr)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(tmux("capture-pane", "-p"))
		}
		tmux("kill-server")
	})
	prompt := "\n" + s.Addr + ">"
	press(prompt)
	press("> getAcl", "getac", "Tab")
	press("> getAcl /service", "/se", "Tab")
	press("> getAcl /service/", "Tab")
	press(prompt, "C-c")
	press("> get /service/one", "get /service/o", "Tab")
	press(`\u001b[2Jred`+prompt, "Enter")
	press(`> get "/service/two words"`, "get /service/t", "Tab")
	press("spaced"+prompt, "Enter")
	press("ann:secret"+prompt, "addauth digest ann:secret", "Enter")
	press("commands."+prompt, "C-d")
	press(`> get "/service/two words"`, "Up")
	press("> get /service/one", "Up")
}
