package config

import (
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	metricsTLSPrefix = "metricsProvider.ssl."
	metricsHTTPSKey  = "metricsProvider.httpsPort"
)

// metricsTLSSettings are the keys of the metrics port that takes TLS.
type metricsTLSSettings struct {
	tlsSettings
	port                   int
	needClient, wantClient bool
}

func metricsTLSKeys() []key {
	const inFile = fileOnly | guard
	storeType := oneOf(func(r *reader) *string { return &r.metricsTLS.storeType }, "jks", "pkcs12", "pem", "")
	return []key{
		{metricsHTTPSKey, "", inFile, number(0, maxPort, func(r *reader) *int { return &r.metricsTLS.port })},
		{metricsTLSPrefix + "keyStore.location", "", inFile, text(func(r *reader) *string { return &r.metricsTLS.KeyStore.Path })},
		{metricsTLSPrefix + "keyStore.password", "", inFile | secret, text(func(r *reader) *string { return &r.metricsTLS.KeyStore.Password })},
		{metricsTLSPrefix + "keyStore.type", "", inFile, storeType},
		{metricsTLSPrefix + "trustStore.location", "", inFile, text(func(r *reader) *string { return &r.metricsTLS.TrustStore.Path })},
		{metricsTLSPrefix + "trustStore.password", "", inFile | secret, text(func(r *reader) *string { return &r.metricsTLS.TrustStore.Password })},
		{metricsTLSPrefix + "trustStore.type", "", inFile, storeType},
		{metricsTLSPrefix + "need.client.auth", "true", inFile, boolean(func(r *reader) *bool { return &r.metricsTLS.needClient })},
		{metricsTLSPrefix + "want.client.auth", "true", inFile, boolean(func(r *reader) *bool { return &r.metricsTLS.wantClient })},
		{metricsTLSPrefix + "enabledProtocols", "", inFile, list(func(r *reader) *[]string { return &r.metricsTLS.protocols })},
		{metricsTLSPrefix + "ciphersuites", "", inFile, list(func(r *reader) *[]string { return &r.metricsTLS.suites })},
	}
}

// finishMetricsTLS follows finishHTTP. With a TLS port there is a plain one only if its key is set too.
func (r *reader) finishMetricsTLS() (err error) {
	cause, secure := r.settings[metricsHTTPSKey]
	if !r.metrics.enabled {
		if secure {
			r.warnf("%v has no effect without metricsProvider.className=%s", cause, prometheusProviderClass)
		}
		return nil
	}
	if !secure {
		for _, name := range slices.Sorted(maps.Keys(r.settings)) {
			if strings.HasPrefix(name, metricsTLSPrefix) {
				return fmt.Errorf("%v: this needs %s", r.settings[name], metricsHTTPSKey)
			}
		}
		return nil
	}
	m, set := &r.Metrics, &r.metricsTLS
	m.SecureAddress = listener{enabled: true, host: r.metrics.host, port: set.port}.address()
	plain, hasPlain := r.settings["metricsProvider.httpPort"]
	m.PortUnification = hasPlain && set.port != 0 && m.Address == m.SecureAddress
	if !hasPlain || m.PortUnification {
		m.Address = ""
	}
	if hasPlain && set.needClient {
		r.warnf("%v serves metrics without TLS, to callers who have no certificate; remove it to require one", plain)
	}

	options := set.Options
	options.Reload = true
	switch {
	case set.needClient:
		options.ClientAuth = tls.RequireAndVerifyClientCert
	case set.wantClient && options.TrustStore.Path != "":
		options.ClientAuth = tls.VerifyClientCertIfGiven
	}
	m.TLS, err = r.loadTLS(cause, metricsTLSPrefix, &set.tlsSettings, options, false)
	return err
}
