//go:build linux

package tools

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"rookery/client"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// outcome is what a run of the rookery command gave.
type outcome struct {
	stdout, stderr string
	status         int
}

func tool(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(patient(t), cluster.Binary(t), args...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

func capture(t *testing.T, cmd *exec.Cmd, stdin string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func rookery(t *testing.T, args ...string) outcome {
	t.Helper()
	return capture(t, tool(t, args...), "")
}

// want checks the status, and that each of parts was printed.
func (o outcome) want(t *testing.T, status int, parts ...string) {
	t.Helper()
	if o.status != status {
		t.Errorf("exit status %d, want %d:\n%s%s", o.status, status, o.stdout, o.stderr)
	}
	for _, part := range parts {
		if !strings.Contains(o.stdout+o.stderr, part) {
			t.Errorf("%q is not in:\n%s%s", part, o.stdout, o.stderr)
		}
	}
}

func TestShellOneOff(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	c := s.Connect()
	c.Create("/raw", "\xff\x1b\n", jute.Persistent)
	shell := func(args ...string) outcome {
		return rookery(t, append([]string{"shell", "-server", s.Addr}, args...)...)
	}

	equal(t, shell("get", "/raw"), outcome{stdout: "\xff\x1b\n"})
	equal(t, shell("get", "/missing"), outcome{stderr: "rookery: get \"/missing\": node does not exist\n", status: 1})
	shell("create", "/a", "two words").want(t, 0, "Created /a")
	shell("get", "/raw", "--json").want(t, 0, `"dataBase64":"/xsK"`)
	var got struct {
		Data string
		Stat struct{ DataLength int }
	}
	must(t, json.Unmarshal([]byte(shell("--json", "get", "/a").stdout), &got))
	if got.Data != "two words" || got.Stat.DataLength != 9 {
		t.Errorf("got %+v", got)
	}
	shell("deleteall", "/").want(t, 1, "nothing below it was touched")
	equal(t, c.Has("/a"), true)
	shell("--digest-user", "ann", "whoami").want(t, 1, "ROOKERY_PASSWORD")
	login := tool(t, "shell", "--server", s.Addr, "--digest-user", "ann", "whoami")
	login.Env = append(login.Env, "ROOKERY_PASSWORD=secret")
	capture(t, login, "").want(t, 0, "digest: ann")

	watcher := cluster.StartProcess(t, tool(t, "shell", "--server", s.Addr, "stat", "-w", "/later"))
	zktest.WaitFor(t, "the watch", func() bool { return strings.Contains(watcher.Output(), "watching") })
	c.Create("/later", "", jute.Persistent)
	outcome{stdout: "", status: watcher.Wait(), stderr: watcher.Output()}.want(t, 0, "type:NodeCreated path:/later")

	s.Stop()
	shell("--connect-timeout", "1s", "ls", "/").want(t, 1, "connection refused")
}

func TestShellScript(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	got := capture(t, tool(t, "shell", "--server", s.Addr), strings.ReplaceAll("\ufeff"+`create /a
# Comments and blank lines count as lines.

create /a/b x
create /a/b/c
create /a/shut x world:anyone:a
create -e /a/e
tree /a
tree -d 1 /a
ls -R /a/b
getEphemerals
addauth digest ann:secret
setAcl /a digest:ann:x:rq
setquota -n 5 /a/b
setquota -b 5 /a
listquota /a/b
get -x /a/b
redo 13
history
connect
ls /a
quit
create /never
`, "\n", "\r\n"))
	got.want(t, 1, `/a
├── b
│   └── c
├── e
└── shut  [no permission to list]
/a
├── b
├── e
└── shut
/a/b
/a/b/c
[/a/e]
Output quota for /a/b count=5,bytes=-1=;byteHardLimit=-1;countHardLimit=-1
Output stat for /a/b count=2,bytes=1
`, "|x|\n00000000  78", "8 - getEphemerals\n9 - setAcl", "[b, shut]\n",
		`line 8: list "/a/shut": not permitted`, "line 13: ACL entry", `line 15: "/a/b" has a quota already`, "3 of the commands failed")
	equal(t, s.Connect().Has("/never"), false)
}

func TestShellReconfig(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 2, 1, cluster.Config{Settings: []string{"reconfigEnabled=true"}})
	changed := newRecorder()
	_, stat, err := connect(t, e.Voters[0].Addr+"/chroot", client.Options{}).Config(patient(t), changed.watch)
	must(t, err)
	capture(t, tool(t, "shell", "--server", e.Voters[0].Addr), "addauth digest "+cluster.SuperCredentials+
		"\nreconfig -v 7 -remove 3\nreconfig -v "+stat.Mzxid.String()+" -remove 3\nconfig -c").
		want(t, 1, "line 2: reconfig: version does not match", "Committed new configuration:", " "+e.Voters[0].Addr+","+e.Voters[1].Addr+"\n", "1 of the commands")
	changed.want(t, "NodeDataChanged /zookeeper/config")
}
