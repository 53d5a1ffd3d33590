package server

import (
	"crypto/tls"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
)

func TestMetricsOverTLSWantATrustedCertificate(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	extra := withHTTP(ca.Settings(t, "metricsProvider.ssl.", ca.Issue(t, "zk", "127.0.0.1")))
	delete(extra, "metricsProvider.httpPort")
	extra["metricsProvider.httpsPort"] = "0"
	f := startWith(t, extra)
	if f.http.metrics != nil {
		t.Error("a plain metrics port is open too")
	}
	path := f.http.secureMetrics.Addr() + "/metrics"
	if got, err := request(t, ca.ClientConfig(ca.Issue(t, "prometheus")), "https://"+path, "", nil); err != nil || !strings.Contains(got.body, "znode_count") {
		t.Errorf("a scrape got %q, %v", got.body, err)
	}
	for url, secure := range map[string]*tls.Config{
		"http://" + path: nil, "https://" + path: ca.ClientConfig(), "https://" + path + "?": ca.ClientConfig(tlstest.NewAuthority(t).Issue(t, "other")),
	} {
		if got, _ := request(t, secure, url, "", nil); strings.Contains(got.body, "znode_count") {
			t.Errorf("%s was served without a trusted certificate", url)
		}
	}
}

func TestARevocationReachesEveryPortWithoutARestart(t *testing.T) {
	t.Parallel()
	ca, lists := tlstest.NewAuthority(t), filepath.Join(t.TempDir(), "lists.pem")
	ann, bob := ca.Issue(t, "ann"), ca.Issue(t, "bob")
	publish := func(revoked ...tls.Certificate) {
		if err := os.WriteFile(lists, ca.SignList(t, tlstest.List(revoked...)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	publish()
	extra := withHTTP(settings{
		"com.sun.net.ssl.checkRevocation": "true", "rookery.crlFile": lists, "client.portUnification": "true",
		"admin.forceHttps": "true", "admin.needClientAuth": "true", "metricsProvider.httpsPort": "0",
	})
	for _, prefix := range []string{"ssl.", "ssl.quorum.", "metricsProvider.ssl."} {
		maps.Copy(extra, ca.Settings(t, prefix, ca.Issue(t, "zk", "127.0.0.1")))
	}
	f := startWith(t, extra)
	portsThatAdmit := func(own tls.Certificate) (count int) {
		if conn, err := zktest.Dial(f.Addr(), zktest.Options{TLS: ca.ClientConfig(own)}); err == nil {
			conn.Close()
			count++
		}
		for _, path := range []string{f.http.admin.Addr() + "/commands/ruok", f.http.secureMetrics.Addr() + "/metrics"} {
			if _, err := request(t, ca.ClientConfig(own), "https://"+path, "", nil); err == nil {
				count++
			}
		}
		return count
	}
	if count := portsThatAdmit(ann); count != 3 {
		t.Fatalf("%d ports admit a good certificate", count)
	}
	publish(ann)
	zktest.WaitFor(t, "every port to refuse", func() bool { return portsThatAdmit(ann) == 0 })
	if count := portsThatAdmit(bob); count != 3 {
		t.Errorf("%d ports admit the other certificate", count)
	}
}
