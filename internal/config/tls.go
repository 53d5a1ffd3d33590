package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"rookery/internal/security/tlsconf"
)

// The prefixes of the two sets of TLS keys.
const (
	clientTLSPrefix = "ssl."
	peerTLSPrefix   = "ssl.quorum."
)

// tlsSettings are one set of TLS keys.
type tlsSettings struct {
	tlsconf.Options
	protocol string
	// storeType is only checked, since a store's content tells its type.
	storeType         string
	protocols, suites []string
	// used means that some port depends on them.
	used bool
}

func tlsKeys() []key {
	return slices.Concat(
		[]key{
			{"secureClientPort", "", fileOnly | guard, number(0, maxPort, func(r *reader) *int { return &r.securePort })},
			{"secureClientPortAddress", "", fileOnly | guard, host(func(r *reader) *string { return &r.secureHost })},
			{"client.portUnification", "false", guard, boolean(func(r *reader) *bool { return &r.ClientPortUnification })},
			{"client.certReload", "false", guard, boolean(func(r *reader) *bool { return &r.clientTLS.Reload })},
			{"X509AuthenticationProvider.superUser", "", guard, text(func(r *reader) *string { return &r.Auth.X509SuperUser })},
			{"sslQuorum", "false", fileOnly | guard, boolean(func(r *reader) *bool { return &r.ensemble.SSLQuorum })},
			{"portUnification", "false", fileOnly | guard, boolean(func(r *reader) *bool { return &r.ensemble.PortUnification })},
			{"sslQuorumReloadCertFiles", "false", fileOnly | guard, boolean(func(r *reader) *bool { return &r.peerTLS.Reload })},
			{"fips-mode", "false", guard, boolean(func(r *reader) *bool { return &r.fipsMode })},
		},
		storeKeys(clientTLSPrefix, "false", func(r *reader) *tlsSettings { return &r.clientTLS }),
		storeKeys(peerTLSPrefix, "true", func(r *reader) *tlsSettings { return &r.peerTLS }),
	)
}

// storeKeys are the keys that both prefixes have. byHost is the default for checking a
// caller's host name and for reverse lookups. It differs because only peers have known hosts.
func storeKeys(prefix, byHost string, set field[tlsSettings]) []key {
	keys := []key{
		{prefix + "clientAuth", "need", guard, clientAuth(func(r *reader) *tls.ClientAuthType { return &set(r).ClientAuth })},
		{prefix + "hostnameVerification", "true", guard, boolean(func(r *reader) *bool { return &set(r).VerifyServer })},
		{prefix + "clientHostnameVerification", byHost, guard, boolean(func(r *reader) *bool { return &set(r).VerifyClient })},
		{prefix + "allowReverseDnsLookup", byHost, guard, boolean(func(r *reader) *bool { return &set(r).ReverseLookup })},
		{prefix + "crl", "", guard, boolean(func(r *reader) *bool { return &set(r).CheckRevocation })},
		{prefix + "protocol", "", guard, text(func(r *reader) *string { return &set(r).protocol })},
		{prefix + "enabledProtocols", "", guard, list(func(r *reader) *[]string { return &set(r).protocols })},
		{prefix + "ciphersuites", "", guard, list(func(r *reader) *[]string { return &set(r).suites })},
	}
	for _, store := range []struct {
		name string
		of   field[tlsconf.Store]
	}{
		{prefix + "keyStore.", func(r *reader) *tlsconf.Store { return &set(r).KeyStore }},
		{prefix + "trustStore.", func(r *reader) *tlsconf.Store { return &set(r).TrustStore }},
	} {
		keys = append(keys,
			key{store.name + "location", "", guard, text(func(r *reader) *string { return &store.of(r).Path })},
			key{store.name + "password", "", guard | secret, text(func(r *reader) *string { return &store.of(r).Password })},
			key{store.name + "passwordPath", "", guard, text(func(r *reader) *string { return &store.of(r).PasswordFile })},
			key{store.name + "type", "", guard, oneOf(func(r *reader) *string { return &set(r).storeType }, "jks", "pkcs12", "pem", "")})
	}
	return keys
}

func refusedTLSKeys() []key {
	keys := []key{
		{"ssl.authProvider", "", guard, refused("any provider but x509", "x509")},
	}
	for _, prefix := range []string{clientTLSPrefix, peerTLSPrefix} {
		keys = append(keys,
			key{prefix + "ocsp", "", guard, refused("asking an OCSP responder for revoked certificates", "false")},
			key{prefix + "context.supplier.class", "", guard, refused("a Java class as the source of keys")})
	}
	return keys
}

var clientAuthModes = map[string]tls.ClientAuthType{
	"none": tls.NoClientCert, "want": tls.VerifyClientCertIfGiven, "need": tls.RequireAndVerifyClientCert, "": tls.RequireAndVerifyClientCert,
}

func clientAuth(to field[tls.ClientAuthType]) applier {
	return func(r *reader, s setting) error {
		mode, known := clientAuthModes[strings.ToLower(s.value)]
		*to(r) = mode
		if !known {
			return errors.New("want none, want or need" + commentAdvice(s))
		}
		return nil
	}
}

func (r *reader) finishClientTLS() (err error) {
	cause, secure := r.settings["secureClientPort"]
	if address, set := r.settings["secureClientPortAddress"]; set && !secure {
		return fmt.Errorf("%v: this needs secureClientPort", address)
	}
	if secure {
		r.SecureClientAddress = net.JoinHostPort(cmp.Or(r.secureHost, anyHost), strconv.Itoa(r.securePort))
	} else {
		if !r.ClientPortUnification {
			return nil
		}
		cause = r.settings["client.portUnification"]
	}
	r.Auth.X509Provider = true
	r.ClientTLS, err = r.loadTLS(cause, clientTLSPrefix, &r.clientTLS, r.clientTLS.Options, false)
	return err
}

func (r *reader) finishPeerTLS() (err error) {
	e, cause := r.Ensemble, r.settings["sslQuorum"]
	if e == nil || (!e.SSLQuorum && !e.PortUnification) {
		return nil
	}
	if !e.SSLQuorum {
		cause = r.settings["portUnification"]
	}
	e.TLS, err = r.loadTLS(cause, peerTLSPrefix, &r.peerTLS, r.peerTLS.Options, true)
	return err
}

// loadTLS reads the key store and the trust store. cause is the setting that turned TLS on, which errors name.
func (r *reader) loadTLS(cause setting, prefix string, set *tlsSettings, options tlsconf.Options, dials bool) (*tlsconf.Source, error) {
	if options.KeyStore.Path == "" {
		return nil, fmt.Errorf("%v: this needs %skeyStore.location", cause, prefix)
	}
	// Without a trust store the system's authorities are trusted, and a certificate from any of them would be let in.
	if options.TrustStore.Path == "" && (dials || options.ClientAuth != tls.NoClientCert) {
		return nil, fmt.Errorf("%v: this needs %strustStore.location, to check certificates against", cause, prefix)
	}
	protocols := set.protocols
	if len(protocols) == 0 && set.protocol != "" && set.protocol != "TLS" {
		// Java takes the protocol setting as the only version for clients, and as the highest for peers.
		protocols = []string{set.protocol}
		if prefix == peerTLSPrefix && set.protocol == "TLSv1.3" {
			protocols = nil
		}
	}
	policy, skipped, err := tlsconf.NewPolicy(protocols, set.suites)
	if err != nil {
		return nil, fmt.Errorf("%[1]sprotocol, %[1]senabledProtocols and %[1]sciphersuites: %w", prefix, err)
	}
	options.Policy, options.VerifyClient = policy, options.VerifyClient && options.VerifyServer
	if !r.isSet(prefix + "crl") {
		options.CheckRevocation = r.revocationByDefault
	}
	options.CheckRevocation, options.RevocationFile = options.CheckRevocation && (dials || options.ClientAuth != tls.NoClientCert), r.crlFile
	r.checksRevocation = r.checksRevocation || options.CheckRevocation
	source, err := tlsconf.Load(options)
	if err != nil {
		return nil, fmt.Errorf("%v: %s* settings: %w", cause, prefix, err)
	}
	if !set.used {
		if len(skipped) > 0 {
			r.warnf("%[1]senabledProtocols and %[1]sciphersuites: %q are unknown or unsafe, and are left out", prefix, skipped)
		}
		for _, cause := range source.LeftOut() {
			r.warnf("%v", cause)
		}
		if err := source.CheckDates(time.Now()); err != nil {
			r.warnf("%v: %v", r.settings[prefix+"keyStore.location"], err)
		}
	}
	if !set.used && source.LacksLists() {
		r.warnf("%v: the certificate names no http, https or file URL for its revocation list. Certificates like it are refused unless %s has their list",
			r.settings[prefix+"keyStore.location"], crlFileKey)
	}
	set.used = true
	return source, nil
}

// warnOfIdleTLS warns of TLS settings that no port uses, since naming a store does not turn TLS on.
func (r *reader) warnOfIdleTLS() error {
	if s, set := r.settings[clientTLSPrefix+"keyStore.location"]; set && !r.clientTLS.used {
		r.warnf("%v has no effect without secureClientPort or client.portUnification", s)
	}
	if s, set := r.settings[peerTLSPrefix+"keyStore.location"]; set && !r.peerTLS.used {
		r.warnf("%v has no effect without an ensemble that has sslQuorum or portUnification", s)
	}
	if r.fipsMode {
		r.warnf("%v only forbids DIGEST-MD5 between servers; GODEBUG=fips140=on selects Go's FIPS 140 module", r.settings["fips-mode"])
	}
	return nil
}
