//go:build linux && interop

package interop

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/test/internal/cluster"
)

func TestRevocationAgreesWithJava(t *testing.T) {
	t.Parallel()
	ca, dir := tlstest.NewAuthority(t), t.TempDir()
	web := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(web.Close)
	issue := func(points ...string) tls.Certificate {
		template := tlstest.Template("ann")
		template.CRLDistributionPoints = points
		return ca.Sign(t, template)
	}
	revoked := issue(web.URL + "/list")
	writeSecurityFile(t, dir, "list", string(ca.SignList(t, tlstest.List(revoked))))
	writeSecurityFile(t, dir, "forged", string(tlstest.NewAuthority(t).SignList(t, tlstest.List())))

	for _, kind := range kinds {
		port := cluster.SparePort(t)
		settings := []string{
			"ssl.crl=true", fmt.Sprint("secureClientPort=", port), "secureClientPortAddress=127.0.0.1", "ssl.clientHostnameVerification=false",
			"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
		}
		for name, value := range ca.Settings(t, "ssl.", ca.Issue(t, "zk", "127.0.0.1")) {
			settings = append(settings, name+"="+value)
		}
		s := cluster.Standalone(t, kind, cluster.Config{Settings: settings})
		zktest.WaitFor(t, "the TLS port, which Java opens last", func() bool {
			conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
			return err == nil && conn.Close() == nil
		})
		for _, tt := range []struct {
			name     string
			own      tls.Certificate
			admitted bool
		}{
			{"not on the list", issue(web.URL + "/list"), true},
			{"on the list", revoked, false},
			{"without a distribution point", issue(), false},
			{"whose list is missing", issue(web.URL + "/missing"), false},
			{"whose list is forged", issue(web.URL + "/forged"), false},
			{"whose second distribution point works", issue(web.URL+"/missing", web.URL+"/list"), true},
		} {
			conn, err := zktest.Dial(fmt.Sprint("127.0.0.1:", port), zktest.Options{TLS: ca.ClientConfig(tt.own)})
			if err == nil {
				conn.Close()
			}
			if (err == nil) != tt.admitted {
				t.Errorf("%v, a certificate %s: %v", s, tt.name, err)
			}
		}
	}
}

// Without a crlnumber file, openssl writes lists of version 1.
const opensslAuthority = `set -e
ec="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
leaf="-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false"
openssl req -x509 $ec -subj /CN=ca -keyout ca.key -out ca.pem
for name in zk ann bob; do
	openssl req -x509 $ec $leaf -subj /CN=$name -addext subjectAltName=IP:127.0.0.1 -keyout $name.key -out $name.crt
	cat $name.key $name.crt >$name.pem
done
printf '[ca]\ndefault_ca=own\n[own]\ndatabase=index\ncertificate=ca.pem\nprivate_key=ca.key\ndefault_md=sha256\ndefault_crl_days=1\n' >ca.conf
touch index
openssl ca -config ca.conf -revoke ann.crt
openssl ca -config ca.conf -gencrl -out crl.pem
openssl crl -in crl.pem -noout -text | grep 'Version 1'
`

func TestAListFromOpenSSLRevokes(t *testing.T) {
	t.Parallel()
	dir, script := t.TempDir(), exec.CommandContext(t.Context(), "sh", "-c", opensslAuthority)
	script.Dir = dir
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: []string{
		"client.portUnification=true", "ssl.crl=true", "rookery.crlFile=" + dir + "/crl.pem",
		"ssl.keyStore.location=" + dir + "/zk.pem", "ssl.trustStore.location=" + dir + "/ca.pem",
	}})
	for name, admitted := range map[string]bool{"ann": false, "bob": true} {
		status := exec.CommandContext(t.Context(), cluster.Binary(t), "status", "--server", s.Addr, "--timeout=1m", "--tls-ca=ca.pem", "--tls-cert="+name+".pem")
		status.Dir = dir
		if output, err := status.CombinedOutput(); (err == nil) != admitted {
			t.Errorf("%s: %v\n%s", name, err, output)
		}
	}
	zktest.WaitFor(t, "the reason in the log", func() bool { return strings.Contains(s.Log(), "it has been revoked") })
}
