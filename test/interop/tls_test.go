//go:build linux && interop

package interop

import (
	"crypto/tls"
	"fmt"
	"testing"

	"rookery/internal/testing/tlstest"
	"rookery/test/internal/cluster"
)

func TestJavaClientOverMutualTLS(t *testing.T) {
	t.Parallel()
	ca := tlstest.NewAuthority(t)
	stores := func(own tls.Certificate, more ...string) []string {
		for name, value := range ca.Settings(t, "ssl.", own) {
			more = append(more, name+"="+value)
		}
		return more
	}
	secure := func(own tls.Certificate, protocol string) []string {
		return stores(own, "client.secure=true", "clientCnxnSocket=org.apache.zookeeper.ClientCnxnSocketNetty", "ssl.protocol="+protocol)
	}
	template := tlstest.Template("ann")
	template.Subject.Organization, template.Subject.SerialNumber = []string{"Acme, Inc."}, "7"
	ann, annID := ca.Sign(t, template), `x509:2.5.4.5=#130137,CN=ann,O=Acme\, Inc.`

	client := startSecureClient(t)
	for _, kind := range kinds {
		port := cluster.SparePort(t)
		addr := fmt.Sprint("127.0.0.1:", port)
		s := cluster.Standalone(t, kind, cluster.Config{Settings: stores(ca.Issue(t, "zk", "127.0.0.1"),
			fmt.Sprint("secureClientPort=", port), "secureClientPortAddress=127.0.0.1", "client.portUnification=true",
			"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory")})
		client.want(annID, addr, secure(ann, "TLSv1.2")...)
		if kind == cluster.Java {
			continue // It has confirmed the spelling of the id.
		}
		client.want(annID, s.Addr, append(secure(ann, "TLSv1.3"), "ssl.ciphersuites=TLS_AES_256_GCM_SHA384")...)
		client.want("INVALIDACL", s.Addr) // Plaintext gets in there, with no identity.
		client.want("refused", addr, secure(tlstest.NewAuthority(t).Issue(t, "ann"), "TLSv1.2")...)
		client.want("refused", addr, secure(ca.IssueExpired(t, "ann"), "TLSv1.2")...)
		client.want("refused", addr)
	}
}
