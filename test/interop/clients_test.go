//go:build linux && interop

package interop

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

const jaasProperty = "java.security.auth.login.config=testdata/jaas.conf"

// startForClients starts Rookery with a znode to use as a chroot, and returns a witness outside it.
func startForClients(t *testing.T) (*cluster.Server, *zktest.Client) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{
		Settings:   []string{saslProvider, "extendedTypesEnabled=true", "enforceQuota=true"},
		Properties: []string{jaasProperty},
	})
	witness := s.Connect()
	witness.Create("/chroot", "", jute.Persistent)
	return s, witness
}

// dialog types commands into a client and waits for its answers.
type dialog struct {
	t       *testing.T
	process *cluster.Process
	input   io.Writer
	heard   int // Bytes of output from before the last command.
}

func startDialog(t *testing.T, cmd *exec.Cmd) *dialog {
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	d := &dialog{t: t, process: cluster.StartProcess(t, cmd), input: input}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%v printed:\n%s", cmd, d.process.Output())
		}
	})
	return d
}

// say sends lines. Every one of wants must then appear.
func (d *dialog) say(lines string, wants ...string) {
	d.t.Helper()
	d.heard = len(d.process.Output())
	if _, err := fmt.Fprintln(d.input, lines); err != nil {
		d.t.Fatal(err)
	}
	d.expect(wants...)
}

func (d *dialog) expect(wants ...string) {
	d.t.Helper()
	for _, want := range wants {
		zktest.WaitFor(d.t, fmt.Sprintf("the output %q", want), func() bool {
			exited := d.process.Exited()
			found := strings.Contains(d.process.Output()[d.heard:], want)
			if exited && !found {
				d.t.Fatalf("the client ended without printing %q", want)
			}
			return found
		})
	}
}

func startZkCli(t *testing.T, connectString string, flags ...string) *dialog {
	cmd := exec.Command("/usr/share/zookeeper/bin/zkCli.sh", "-server", connectString)
	cmd.Env = append(os.Environ(), "CLIENT_JVMFLAGS="+strings.Join(append(flags, cluster.JVMFlags...), " "))
	d := startDialog(t, cmd)
	d.expect("state:SyncConnected")
	return d
}

func TestZkCli(t *testing.T) {
	s, witness := startForClients(t)
	cli := startZkCli(t, s.Addr)
	cli.say("create /app one", "Created /app")
	cli.say("create -s /app/job- x", "Created /app/job-0000000000")
	cli.say("create -e /app/alive", "Created /app/alive")
	cli.say("create -c /box", "Created /box")
	cli.say("create -t 600000 /brief", "Created /brief")
	cli.say("get -s -w /app", "one\n", "cversion = 2", "numChildren = 2")
	cli.say("set -s -v 0 /app two", "dataVersion = 1", "type:NodeDataChanged path:/app")
	cli.say("set -v 0 /app lost", "version No is not valid")
	cli.say("ls /app", "[alive, job-0000000000]")
	cli.say("ls -R /zookeeper", "/zookeeper/quota\n")
	cli.say("sync /app", "Sync is OK")
	cli.say("getEphemerals", "[/app/alive]")
	cli.say("getAllChildrenNumber /app", "2\n")
	cli.say("delete /app", "Node not empty")

	cli.say("setquota -N 3 /app\nlistquota /app", "countHardLimit=3", "count=3,bytes=4")
	cli.say("create /app/excess", "Quota has exceeded")
	cli.say("delquota /app\ncreate /app/excess", "Created /app/excess")

	cli.say("addauth digest bob:secret\nwhoami", "digest: bob")
	cli.say("create /private s auth::cdrwa\ngetAcl /private", zktest.DigestID("bob:secret"), ": cdrwa")
	witness.Want(jute.NoAuth, zktest.GetData("/private", false))

	// A resume makes the Java client send its watches again.
	cli.say("addWatch /app\nstat -w /box", "numChildren = 0")
	s.Kill()
	s.Start(cluster.Rookery)
	cli.expect("state:Disconnected", "state:SyncConnected type:None")
	witness = s.Connect()
	witness.Set("/box", "changed")
	cli.expect("type:NodeDataChanged path:/box")
	cli.say("deleteall /app", "type:NodeDeleted path:/app/alive", "type:NodeDeleted path:/app\n")
	cli.say("removewatches /app -a", "WatchRemoved")
	cli.say("create -e /last", "Created /last")
	cli.say("quit")
	cli.process.Wait()
	if witness.Has("/app") || witness.Has("/last") {
		t.Error("deleteall or quit left a znode behind")
	}
}

func TestZkCliWithChrootAndSASL(t *testing.T) {
	s, witness := startForClients(t)
	cli := startZkCli(t, s.Addr+"/chroot", "-D"+jaasProperty)
	cli.expect("state:SaslAuthenticated")
	cli.say("whoami", "sasl: ann")
	cli.say("create /inner value sasl:ann:cdrwa", "Created /inner")
	cli.say("get /inner", "value\n")
	cli.say("ls -w /", "[inner]")
	witness.Want(jute.NoAuth, zktest.GetData("/chroot/inner", false))
	witness.Create("/chroot/second", "", jute.Persistent)
	cli.expect("type:NodeChildrenChanged path:/\n")
}

func TestCClient(t *testing.T) {
	s, witness := startForClients(t)
	cli := startDialog(t, exec.Command("/usr/lib/zookeeper/bin/cli_mt", "-h", s.Addr+"/chroot"))
	cli.expect("Got a new session id")
	cli.say("create /app", "name = /app")
	cli.say("create2 +e /app/alive", "name = /app/alive", "ephemeralOwner = ")
	cli.say("create +s /app/job-", "name = /app/job-0000000001")
	cli.say("create +c /box", "name = /box")
	cli.say("create +t=600000 /brief", "name = /brief")
	cli.say("set /app hello", "/app: rc = 0", "version=1")
	cli.say("get /app", "hello\n", "version=1")
	if got := witness.Get("/chroot/app"); got != "hello" {
		t.Errorf("outside the chroot the data is %q", got)
	}
	witness.Set("/chroot/app", "changed")
	cli.expect("CHANGED_EVENT state = CONNECTED_STATE for path /app")
	cli.say("ls2 /app", "\talive\n", "\tjob-0000000001\n", "version=2")
	cli.say("delete /app", "rc = -111")
	cli.say("delete /app/job-0000000001", "rc = 0", "CHILD_EVENT state = CONNECTED_STATE for path /app")
	cli.say("sync /app", "rc = 0")
	cli.say("exists /missing", "Error -101")

	bobOnly := []jute.ACL{{Perms: jute.PermAll, Scheme: "digest", ID: zktest.DigestID("bob:secret")}}
	witness.OK(zktest.Create2("/chroot/private", []byte("hidden"), bobOnly, jute.Persistent))
	cli.say("set /private x", "-102")
	cli.say("addauth digest bob:secret\nget /private", "hidden\n")
	cli.say("quit", "Quitting")
	zktest.WaitFor(t, "the ephemeral to go", func() bool { return !witness.Has("/chroot/app/alive") })
}

func TestKazoo(t *testing.T) {
	s, _ := startForClients(t)
	script := startDialog(t, exec.Command("/usr/bin/python3", "testdata/kazoo_work.py", s.Addr+"/chroot"))
	script.expect("waiting for a restart")
	s.Kill()
	s.Start(cluster.Rookery)
	script.expect("all done")
	if got := s.Connect().Get("/chroot/counter"); got != "100" {
		t.Errorf("outside the chroot the counter is %q", got)
	}
}
