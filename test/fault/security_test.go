//go:build linux

package fault

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func saveFile(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAuditLogNamesWhoAskedOnce(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{Settings: []string{"audit.enable=true"}})
	leader, followers := e.Settle()
	asked, file := followers[0], filepath.Join(t.TempDir(), "audit.log")
	asked.Stop()
	asked.Config.Settings = []string{"audit.enable=true", "rookery.auditFile=" + file}
	asked.Start(cluster.Rookery)
	asked.AwaitServing()

	c := asked.Connect()
	c.OK(zktest.Auth("digest", "eve\tresult=success\n:hunter2"))
	c.Create("/lock", "", jute.Ephemeral)
	c.OK(zktest.SetACL("/lock", []jute.ACL{{Perms: jute.PermRead, Scheme: "digest", ID: zktest.DigestID("ann:hunter2")}}, -1))
	c.Want(jute.NoAuth, zktest.SetData("/lock", nil, -1))
	c.OK(zktest.CloseSession())
	asked.Stop()
	leader.Stop()

	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	session := fmt.Sprintf("session=0x%x\t", uint64(c.Session))
	who := session + `user=127\.0\.0\.1,eve\\tresult=success\\n\tip=127\.0\.0\.1\t`
	var want strings.Builder
	for _, event := range []string{
		`user=\S+\toperation=serverStart\tresult=success`,
		who + `operation=create\tznode=/lock\tznode_type=ephemeral\tresult=success`,
		who + `operation=setAcl\tznode=/lock\tacl=digest:ann:x:r\tresult=success`,
		who + `operation=setData\tznode=/lock\tresult=failure`,
		session + `user=\S+\toperation=ephemeralZNodeDeletionOnSessionCloseOrExpire\tznode=/lock\tresult=success`,
		`user=\S+\toperation=serverStop\tresult=invoked`,
	} {
		want.WriteString(`[\d :,-]+ (INFO|ERROR) audit\.Slf4jAuditLogger: ` + event + `\n`)
	}
	if !regexp.MustCompile("^" + want.String() + "$").Match(content) {
		t.Errorf("the audit log is\n%s", content)
	}
	if log := leader.Log(); strings.Contains(log, "operation=create") || !strings.Contains(log, "operation=serverStop") {
		t.Errorf("the leader must log its own events and no other server's:\n%s", log)
	}
}

func TestClientTLS(t *testing.T) {
	t.Parallel()
	ca, next := tlstest.NewAuthority(t), tlstest.NewAuthority(t)
	stores, port := ca.Settings(t, "ssl.", ca.Issue(t, "zk", "127.0.0.1")), cluster.SparePort(t)
	addr := fmt.Sprint("127.0.0.1:", port)
	settings := []string{
		fmt.Sprint("secureClientPort=", port), "secureClientPortAddress=127.0.0.1", "client.certReload=true",
		"enforce.auth.enabled=true", "enforce.auth.schemes=x509", "X509AuthenticationProvider.superUser=CN=root",
	}
	for name, value := range stores {
		settings = append(settings, name+"="+value)
	}
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: settings})
	as := func(name string) *zktest.Client {
		return zktest.ConnectWith(t, addr, zktest.Options{TLS: ca.ClientConfig(ca.Issue(t, name))})
	}
	admits := func(addr string, config *tls.Config) bool {
		conn, err := zktest.Dial(addr, zktest.Options{TLS: config})
		if err == nil {
			conn.Close()
		}
		return err == nil
	}

	ann := as("ann")
	ann.OK(zktest.Create2("/own", nil, []jute.ACL{{Perms: jute.PermAll, Scheme: "auth"}}, jute.Persistent))
	if who := ann.OK(zktest.WhoAmI()).Identities; !slices.Contains(who, "x509:CN=ann") {
		t.Errorf("ann is %v", who)
	}
	as("bob").Want(jute.NoAuth, zktest.GetData("/own", false))
	as("root").OK(zktest.GetData("/own", false))
	s.Connect().Want(jute.AuthRequired, zktest.GetData("/", false))
	for name, config := range map[string]*tls.Config{
		"plaintext": nil, "no certificate": ca.ClientConfig(),
		"expired": ca.ClientConfig(ca.IssueExpired(t, "ann")), "untrusted": ca.ClientConfig(next.Issue(t, "ann")),
	} {
		if admits(addr, config) {
			t.Errorf("%s is admitted", name)
		}
	}
	if admits(s.Addr, ca.ClientConfig(ca.Issue(t, "ann"))) {
		t.Error("the plain port takes TLS without client.portUnification")
	}

	saveFile(t, stores["ssl.keyStore.location"], tlstest.KeyPEM(t, next.Issue(t, "zk", "127.0.0.1")))
	saveFile(t, stores["ssl.trustStore.location"], next.PEM())
	renewed := next.ClientConfig(next.Issue(t, "ann"))
	zktest.WaitFor(t, "the new stores", func() bool { return admits(addr, renewed) })
	if admits(addr, next.ClientConfig(ca.Issue(t, "ann"))) {
		t.Error("the old authority is still trusted")
	}
	ann.OK(zktest.GetData("/own", false))
}
