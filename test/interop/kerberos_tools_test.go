//go:build linux && interop

package interop

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/client"
	"rookery/internal/testing/zktest"
	"rookery/test/internal/cluster"
)

// kinit puts a ticket for name in the cache. MIT's own program writes it.
func (k kdc) kinit(cache, name string, flags ...string) {
	cmd := exec.Command("kinit", slices.Concat([]string{"-k", "-t", k.keytab, "-c", cache}, flags, []string{name})...)
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+k.conf)
	k.run(cmd)
}

// wantTool runs the rookery command with a ticket cache, and wants an exit status and a piece of output.
func (k kdc) wantTool(cache string, status int, want string, args ...string) {
	k.t.Helper()
	cmd := exec.CommandContext(k.t.Context(), cluster.Binary(k.t), args...)
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+k.conf, "KRB5CCNAME="+cache)
	output, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != status || !strings.Contains(string(output), want) {
		k.t.Errorf("rookery %q: exit status %d, want %d and %q in:\n%s", args, got, status, want, output)
	}
}

func TestToolsLogInWithKerberos(t *testing.T) {
	t.Parallel()
	const service, ann = "zookeeper/localhost", "sasl: ann@" + realm
	k := startKDC(t, service, "other/localhost", "ann")
	cache, collection, none := "FILE:"+filepath.Join(k.dir, "cache"), "DIR:"+t.TempDir(), filepath.Join(k.dir, "none")
	k.kinit(cache, "ann")
	k.kinit(collection, "ann")
	bobsKeytab := filepath.Join(k.dir, "bob.keytab")
	k.administer("addprinc -randkey +requires_preauth bob\nktadd -k " + bobsKeytab + " bob\n")

	for _, kind := range kinds {
		s := cluster.Standalone(t, kind, cluster.Config{
			Properties: k.properties("Server=" + service), Settings: []string{saslProvider, "sessionRequireClientSASLAuth=true"},
		})
		// The server is named by its address, so its principal is found through DNS.
		shell := func(flags ...string) []string {
			return slices.Concat([]string{"shell", "--server", s.Addr, "--connect-timeout=1m"}, flags, []string{"whoami"})
		}
		k.wantTool(cache, 0, ann, shell("--kerberos")...)
		k.wantTool(collection, 0, ann, shell("--kerberos")...)
		k.wantTool(none, 0, ann, shell("--kerberos-cache", cache, "--kerberos-service", service+"@"+realm)...)
		k.wantTool(none, 0, ann, shell("--kerberos-keytab", k.keytab, "--kerberos-principal", "ann")...)
		k.wantTool(cache, 0, "sasl: bob@"+realm, shell("--kerberos-keytab", bobsKeytab)...)
		k.wantTool(cache, 1, "the server refused the Kerberos ticket", shell("--kerberos-service", "other")...)

		status := []string{"status", "--server", s.Addr, "--timeout=1m"}
		k.wantTool(cache, 0, `logged in as "sasl:ann@`+realm, append(status, "--kerberos")...)
		k.wantTool(cache, 1, "the login to "+s.Addr+" failed", append(status, "--kerberos-service", "other")...)
		bench := []string{"bench", "run", "--servers", s.Addr, "--sessions=20", "--rate=100", "--warmup=0s", "--duration=200ms"}
		k.wantTool(cache, 0, "", append(bench, "--kerberos")...)
		k.wantTool(cache, 1, "refused the Kerberos ticket", append(bench, "--kerberos-service", "other")...)
		if kind == cluster.Java {
			continue // The rest does not depend on the server.
		}
		k.wantTool(none, 0, "", append(bench, "--processes=2", "--kerberos-keytab", bobsKeytab)...)
		k.wantTool(none, 1, "run kinit", shell("--kerberos")...)
		k.wantTool(k.keytab, 1, "not a ticket cache", shell("--kerberos")...)
		k.wantTool("KCM:", 1, "only FILE and DIR caches", shell("--kerberos")...)
		k.wantTool(cache, 1, `belongs to "ann@`, shell("--kerberos-principal", "bob")...)
		k.wantTool(none, 1, "name the principal", shell("--kerberos-keytab", k.keytab)...)
		k.wantTool(cache, 1, `knows no such service as "absent/localhost@`, shell("--kerberos-service", "absent")...)
	}

	open := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	k.wantTool(cache, 1, "it takes no SASL logins", "shell", "--server", open.Addr, "--connect-timeout=1m", "--kerberos", "whoami")
}

func TestAKerberosSessionOutlastsItsTicket(t *testing.T) {
	t.Parallel()
	const service = "zookeeper/127.0.0.1"
	k := startKDC(t, service, "ann", "bob")
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Properties: k.properties("Server=" + service), Settings: []string{saslProvider}})
	cache := filepath.Join(k.dir, "cache")
	var login *client.Kerberos
	connect := func() (*client.Client, error) {
		return client.Connect(t.Context(), s.Addr, client.Options{Kerberos: login, SessionTimeout: 5 * zktest.Patience})
	}
	var c *client.Client
	provoke(t, "a login with a ticket that lasts two seconds", func() bool {
		k.kinit(cache, "ann", "-l", "2s")
		var err error
		login, err = client.NewKerberos(client.KerberosOptions{Cache: cache, Config: k.conf})
		if err != nil {
			t.Fatal(err)
		}
		c, err = connect()
		return err == nil
	})
	defer c.Close()
	wantRefusal := func(cause string) {
		zktest.WaitFor(t, "a new session to fail with "+cause, func() bool {
			other, err := connect()
			if err == nil {
				other.Close()
			}
			return errors.Is(err, client.ErrAuthFailed) && strings.Contains(err.Error(), cause)
		})
	}
	wantRefusal("ran out")

	s.Stop()
	s.Start(cluster.Rookery)
	s.AwaitServing()
	k.kinit(cache, "bob")
	wantRefusal(`now belongs to "bob@`)
	k.kinit(cache, "ann")
	who, err := c.WhoAmI(t.Context())
	if err != nil || !slices.Contains(who, client.Identity{Scheme: "sasl", User: "ann@" + realm}) {
		t.Errorf("after the next kinit the session is %v, %v", who, err)
	}
}

func TestALoginByAddressNeedsTheKDCOnlyOnce(t *testing.T) {
	t.Parallel()
	const service = "zookeeper/localhost"
	k := startKDC(t, service, "ann")
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Properties: k.properties("Server=" + service), Settings: []string{saslProvider}})
	login, err := client.NewKerberos(client.KerberosOptions{Keytab: k.keytab, Principal: "ann", Config: k.conf})
	if err != nil {
		t.Fatal(err)
	}
	for began := time.Now(); time.Since(began) < 1500*time.Millisecond; time.Sleep(300 * time.Millisecond) { // The KDC's first answer is kept for a second.
		c, err := client.Connect(t.Context(), s.Addr, client.Options{Kerberos: login})
		if err != nil {
			t.Fatal(err)
		}
		c.Close()
		k.stop()
	}
}

// Users often live in one realm, such as Active Directory's, and servers in another that trusts it.
func TestAUserOfAnotherRealmLogsIn(t *testing.T) {
	t.Parallel()
	const service, users = "zookeeper/localhost", "USERS.TEST"
	const trust = "addprinc -pw shared krbtgt/" + realm + "@" + users + "\n"
	servers := startKDC(t, service)
	servers.administer(trust)
	k := startKDCOf(t, users, "ann")
	k.administer(trust)
	conf := fmt.Sprintf("[libdefaults]\ndefault_realm = %s\nudp_preference_limit = 1\n[realms]\n%[1]s = {\nkdc = %s\n}\n%s = {\nkdc = %s\n}\n"+
		"[domain_realm]\nlocalhost = %[3]s\n", users, k.addr, realm, servers.addr)
	k.conf = writeSecurityFile(t, k.dir, "both.conf", conf)
	cache := filepath.Join(k.dir, "cache")
	k.kinit(cache, "ann")

	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Properties: servers.properties("Server=" + service), Settings: []string{saslProvider}})
	for _, flag := range []string{"--kerberos", "--kerberos-keytab=" + k.keytab} {
		k.wantTool(cache, 0, "sasl: ann@"+users, "shell", "--server", s.Addr, "--connect-timeout=1m", flag, "whoami")
	}
}
