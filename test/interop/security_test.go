//go:build linux && interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// nettyJars are what TLS needs and Debian's manifest omits.
const nettyJars = "/usr/share/java/netty-codec.jar:/usr/share/java/netty-resolver.jar"

// secureClient is Java's client, in one JVM for many logins.
type secureClient struct{ *dialog }

func startSecureClient(t *testing.T, flags ...string) secureClient {
	return secureClient{startDialog(t, exec.Command("/usr/bin/java", slices.Concat(cluster.JVMFlags, flags, []string{
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar:" + nettyJars, "testdata/SecureLogin.java",
	})...))}
}

var outcomeLine = regexp.MustCompile(`outcome: (.*);\n`)

// want logs in, and expects the identities that the server gives the client, or "refused".
func (c secureClient) want(outcome, addr string, settings ...string) {
	c.t.Helper()
	c.say(strings.Join(append([]string{addr}, settings...), " "))
	var got []string
	zktest.WaitFor(c.t, "an outcome", func() bool {
		got = outcomeLine.FindStringSubmatch(c.process.Output()[c.heard:])
		return got != nil || c.process.Exited()
	})
	if got == nil || got[1] != outcome {
		c.t.Errorf("%s %v: outcome %q; want %q", addr, settings, got, outcome)
	}
}

func writeSecurityFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAuditLogMatchesJavas(t *testing.T) {
	t.Parallel()
	event := regexp.MustCompile(`Slf4jAuditLogger(?::| -) (.*)`)
	session := regexp.MustCompile(`session=0x[0-9a-f]+`)
	var logs [][]string
	for _, kind := range kinds {
		s := cluster.Standalone(t, kind, cluster.Config{Settings: []string{"audit.enable=true"}})
		c := s.Connect()
		c.AllOK(zktest.Create("/a", nil, jute.Persistent), zktest.SetData("/a", nil, -1), zktest.Create("/a/s", nil, jute.PersistentSequential),
			zktest.CreateContainer("/box", nil), zktest.Create("/e", nil, jute.Ephemeral), zktest.GetData("/a", false),
			zktest.SetACL("/a", append([]jute.ACL{{Perms: jute.PermRead | jute.PermAdmin, Scheme: "ip", ID: "10.0.0.0/8"}}, zktest.OpenACL...), -1),
			zktest.Multi(zktest.Create("/m", nil, jute.Persistent), zktest.Check("/m", 0), zktest.SetData("/m", nil, 0), zktest.Delete("/m", 1)))
		c.Want(jute.NodeExists, zktest.Create("/a", nil, jute.Persistent))
		c.Want(jute.NotEmpty, zktest.Delete("/a", -1))
		c.Want(jute.BadVersion, zktest.SetData("/a", nil, 7))
		c.Want(jute.NoNode, zktest.SetACL("/none", zktest.OpenACL, -1))
		c.Want(jute.NoNode, zktest.Multi(zktest.Create("/m", nil, jute.Persistent), zktest.Delete("/none", -1)))
		c.OK(zktest.CloseSession())
		s.AwaitLog("operation=ephemeralZNodeDeletion")
		s.AwaitLog("operation=serverStart") // Java may serve before it logs its start.
		var lines []string
		for _, match := range event.FindAllStringSubmatch(s.Log(), -1) {
			lines = append(lines, session.ReplaceAllString(match[1], "session"))
		}
		slices.Sort(lines)
		logs = append(logs, lines)
	}
	if !slices.Equal(logs[0], logs[1]) {
		t.Errorf("%s:\n%s\n%s:\n%s", kinds[0], strings.Join(logs[0], "\n"), kinds[1], strings.Join(logs[1], "\n"))
	}
}
