package config

import (
	"fmt"
	"strings"
	"testing"
)

const withMetrics = "metricsProvider.className=" + prometheusProviderClass + " metricsProvider.ssl.keyStore.location=keys.pem "

func TestWhichPortsCheckRevocation(t *testing.T) {
	const ports = stores + withMetrics + "metricsProvider.httpsPort=1 metricsProvider.ssl.trustStore.location=trust.pem " +
		"secureClientPort=2281 sslQuorum=true admin.forceHttps=true admin.needClientAuth=true "
	secured := securedSites(t)
	for lines, want := range map[string]string{
		"":                         "false false false false",
		"ssl.crl=true":             "true false false false",
		"ssl.quorum.crl=true":      "false true true false",
		jvmRevocationKey + "=true": "true true true true",
		jvmRevocationKey + "=true ssl.quorum.crl=false": "true false false true",
		"rookery.crlFile=trust.pem":                     "no port checks revocation",
		"rookery.crlFile=trust.pem ssl.crl=true":        "want revocation lists",
		"rookery.crlFile=nowhere ssl.quorum.crl=true":   "no such file",
	} {
		c, err := secured(ports + lines).load(t)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(c.ClientTLS.Options().CheckRevocation, c.Ensemble.TLS.Options().CheckRevocation,
				c.Admin.TLS.Options().CheckRevocation, c.Metrics.TLS.Options().CheckRevocation)
			if warned := strings.Contains(fmt.Sprint(c.Warnings), "names no http"); warned != strings.Contains(got, "true") {
				t.Errorf("%s: warnings = %q", lines, c.Warnings)
			}
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s; want %s", lines, got, want)
		}
	}
}

func TestMetricsPorts(t *testing.T) {
	const open = "metricsProvider.httpsPort=1 metricsProvider.ssl.need.client.auth=false "
	secured := securedSites(t)
	for lines, want := range map[string]string{
		open:                                 `"" "0.0.0.0:1" false`,
		open + "metricsProvider.httpPort=2":  `"0.0.0.0:2" "0.0.0.0:1" false`,
		open + "metricsProvider.httpPort=1":  `"" "0.0.0.0:1" true`,
		open + "metricsProvider.ssl.other=1": "is not supported",
		"metricsProvider.httpsPort=1":        "needs metricsProvider.ssl.trustStore.location",
		"":                                   "needs metricsProvider.httpsPort",
	} {
		c, err := secured(withMetrics + lines).load(t)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%q %q %v", c.Metrics.Address, c.Metrics.SecureAddress, c.Metrics.PortUnification)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s; want %s", lines, got, want)
		}
	}
}
