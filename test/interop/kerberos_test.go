//go:build linux && interop

package interop

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rookery/internal/security/kerberos"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

const realm = "ROOKERY.TEST"

// kdcConf serves as both krb5.conf and kdc.conf.
const kdcConf = `[libdefaults]
default_realm = %[3]s
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
udp_preference_limit = 1
[realms]
%[3]s = {
kdc = %[1]s
kdc_listen = %[1]s
kdc_tcp_listen = %[1]s
database_name = %[2]s/database
key_stash_file = %[2]s/stash
}
[logging]
default = STDERR
`

// kdc is MIT's, on loopback. One keytab holds the keys of all its principals.
type kdc struct {
	t                       *testing.T
	addr, dir, conf, keytab string
	stop                    func()
}

func startKDC(t *testing.T, principals ...string) kdc { return startKDCOf(t, realm, principals...) }

func startKDCOf(t *testing.T, realm string, principals ...string) kdc {
	addr := fmt.Sprint("127.0.0.1:", cluster.SparePort(t))
	k := kdc{t: t, addr: addr, dir: t.TempDir()}
	k.conf, k.keytab = writeSecurityFile(t, k.dir, "krb5.conf", fmt.Sprintf(kdcConf, addr, k.dir, realm)), filepath.Join(k.dir, "keytab")
	k.run(k.command("kdb5_util", "create", "-s", "-P", "master"))
	var script strings.Builder
	for _, name := range principals {
		fmt.Fprintf(&script, "addprinc -randkey +requires_preauth %s\nktadd -k %s %[1]s\n", name, k.keytab)
	}
	k.administer(script.String())
	process := cluster.StartProcess(t, k.command("krb5kdc", "-n"))
	k.stop = process.Kill
	zktest.WaitFor(t, "the KDC", func() bool {
		if process.Exited() {
			t.Fatalf("the KDC ended:\n%s", process.Output())
		}
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return k
}

func (k kdc) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command("/usr/sbin/"+name, args...)
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+k.conf, "KRB5_KDC_PROFILE="+k.conf)
	return cmd
}

func (k kdc) run(cmd *exec.Cmd) {
	if output, err := cmd.CombinedOutput(); err != nil {
		k.t.Fatalf("%v: %v\n%s", cmd, err, output)
	}
}

func (k kdc) administer(script string) {
	admin := k.command("kadmin.local", "-p", "admin")
	admin.Stdin = strings.NewReader(script)
	k.run(admin)
}

// properties lead to a JAAS file with the given SECTION=PRINCIPAL logins.
func (k kdc) properties(logins ...string) []string {
	var jaas strings.Builder
	for _, login := range logins {
		section, name, _ := strings.Cut(login, "=")
		fmt.Fprintf(&jaas, "%s { com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true useTicketCache=false keyTab=%q principal=%q; };\n",
			section, k.keytab, name)
	}
	return []string{"java.security.krb5.conf=" + k.conf, "java.security.auth.login.config=" + writeSecurityFile(k.t, k.t.TempDir(), "jaas.conf", jaas.String())}
}

func (k kdc) open(name, keytab string) *kerberos.Principal {
	conf, err := os.ReadFile(k.conf)
	if err != nil {
		k.t.Fatal(err)
	}
	principal, err := kerberos.Open(name, keytab, kerberos.Config(conf))
	if err != nil {
		k.t.Fatal(err)
	}
	return principal
}

func (k kdc) client(name string) *kerberos.Client {
	client, err := k.open(name, k.keytab).NewClient()
	if err != nil {
		k.t.Fatal(err)
	}
	return client
}

// recordLogin logs in with Rookery's own Kerberos client, and returns the tokens that it sent.
func (k kdc) recordLogin(c *zktest.Client, name, service string) (sent [][]byte) {
	var err error
	var token []byte
	for exchange, done := k.client(name).Initiate(service), false; !done; {
		token, done, err = exchange.Step(token)
		if err != nil {
			k.t.Fatal(err)
		}
		sent, token = append(sent, token), c.OK(zktest.SASL(token)).Data
	}
	return sent
}

func TestJavaClientOverKerberos(t *testing.T) {
	t.Parallel()
	const service = "zookeeper/localhost"
	k := startKDC(t, service, "other/localhost", "ann", "hbase/localhost", "joe/admin")
	var flags []string
	for _, property := range k.properties("Ann=ann", "HBase=hbase/localhost", "Joe=joe/admin") {
		flags = append(flags, "-D"+property)
	}
	client := startSecureClient(t, flags...)
	for _, kind := range kinds {
		s := cluster.Standalone(t, kind, cluster.Config{Properties: k.properties("Server=" + service), Settings: []string{
			saslProvider, "sessionRequireClientSASLAuth=true", "kerberos.removeHostFromPrincipal=true", "kerberos.removeRealmFromPrincipal=true",
			"security.auth_to_local=RULE:[2:$1;$2](.*;admin)s/(.*);admin/$1-boss/ DEFAULT",
		}})
		for section, id := range map[string]string{"Ann": "sasl:ann", "HBase": "sasl:hbase", "Joe": "sasl:joe-boss"} {
			client.want(id, s.Addr, "sasl.clientconfig="+section, "server.principal="+service)
		}
		client.want("refused", s.Addr, "sasl.clientconfig=Ann", "server.principal=other/localhost")
		client.want("refused", s.Addr, "sasl.client=false")

		c := s.Connect()
		sent := k.recordLogin(c, "ann", service)
		if who := c.OK(zktest.WhoAmI()).Identities; !slices.Contains(who, "sasl:ann") {
			t.Errorf("%v knows the client as %v", s, who)
		}
		replay := s.Connect()
		replay.Want(jute.AuthRequired, zktest.SASL(sent[0]))
		replay.WantClosed()
	}
}

const kazooKerberos = `
import sys
from kazoo.client import KazooClient
from kazoo.security import CREATOR_ALL_ACL
client = KazooClient(sys.argv[1], sasl_options={"mechanism": "GSSAPI", "service": "zookeeper"})
client.start(timeout=60)
print(client.get_acls(client.create("/own", acl=CREATOR_ALL_ACL))[0][0].id.id)
`

// kazoo logs in through MIT's library, as the C client does.
func TestKazooOverKerberos(t *testing.T) {
	t.Parallel()
	const service = "zookeeper/127.0.0.1"
	k := startKDC(t, "ann", service)
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Properties: k.properties("Server=" + service), Settings: []string{saslProvider}})
	kazoo := exec.CommandContext(t.Context(), "/usr/bin/python3", "-c", kazooKerberos, s.Addr)
	kazoo.Env = append(os.Environ(), "KRB5_CONFIG="+k.conf, "KRB5_CLIENT_KTNAME="+k.keytab, "KRB5CCNAME=MEMORY:ann")
	if output, err := kazoo.CombinedOutput(); err != nil || string(output) != "ann@"+realm+"\n" {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestMixedEnsembleWithKerberosPeers(t *testing.T) {
	const service, member, outsider = "zkquorum/localhost", "zk/127.0.0.1", "zk/laptop"
	k := startKDC(t, service, member, outsider)
	as := func(name string) cluster.Config {
		return cluster.Config{Settings: requireSASL, Properties: k.properties("QuorumServer="+service, "QuorumLearner="+name)}
	}
	wantOnlyMembersAdmitted(t, as(member), as(outsider))
}

func TestAKerberosPeerOutlastsANewKeyAndTheKDC(t *testing.T) {
	t.Parallel()
	const service, member = "zkquorum/localhost", "zk/127.0.0.1"
	k := startKDC(t, service, member)
	client := k.client(member)
	accepts := func(server *kerberos.Principal) bool {
		token, _, err := client.Initiate(service).Step(nil)
		if err != nil {
			t.Fatal(err)
		}
		_, _, err = server.Accept().Step(token)
		return err == nil
	}
	if !accepts(k.open(service, k.keytab)) {
		t.Fatal("the first ticket is refused")
	}
	k.administer("ktadd -k " + k.keytab + ".new " + service + "\n")
	rekeyed := k.open(service, k.keytab+".new")
	if accepts(rekeyed) {
		t.Fatal("the ticket was not kept, or the key did not change")
	}
	zktest.WaitFor(t, "a ticket for the new key", func() bool { return accepts(rekeyed) })
	k.stop()
	for range 20 {
		if !accepts(rekeyed) {
			t.Fatal("the ticket is refused once the KDC is down")
		}
	}
}
