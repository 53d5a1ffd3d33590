package tlsconf

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
)

// Policy restricts the versions and cipher suites of a handshake. The zero
// value allows TLS 1.2 and 1.3 with the suites that Go deems safe.
type Policy struct {
	minVersion, maxVersion uint16
	suites                 []uint16
}

var versionNames = map[string]uint16{"TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13}

// NewPolicy allows no more than the protocols and suites with the given Java
// names. An empty list restricts nothing. It also returns the names that it
// left out, because they are unknown or unsafe.
func NewPolicy(protocols, suites []string) (p Policy, skipped []string, err error) {
	versions := []uint16{tls.VersionTLS12, tls.VersionTLS13}
	if len(protocols) > 0 {
		versions = nil
	}
	for _, name := range protocols {
		if version, known := versionNames[name]; known {
			versions = append(versions, version)
		} else {
			skipped = append(skipped, name)
		}
	}
	if len(versions) == 0 {
		return p, nil, errors.New("no protocol is supported; want TLSv1.2 or TLSv1.3")
	}

	safe := tls.CipherSuites()
	var served []uint16
	for _, name := range suites {
		if i := slices.IndexFunc(safe, func(suite *tls.CipherSuite) bool { return suite.Name == name }); i >= 0 {
			p.suites, served = append(p.suites, safe[i].ID), append(served, safe[i].SupportedVersions...)
		} else {
			skipped = append(skipped, name)
		}
	}
	if len(suites) > 0 {
		versions = slices.DeleteFunc(versions, func(version uint16) bool { return !slices.Contains(served, version) })
	}
	if len(versions) == 0 {
		return p, nil, errors.New("no cipher suite is supported with the allowed protocols; " +
			"TLS_AES_128_GCM_SHA256 serves TLSv1.3, and TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 TLSv1.2")
	}
	p.minVersion, p.maxVersion = slices.Min(versions), slices.Max(versions)
	return p, skipped, nil
}

func (p Policy) allows(suite uint16) bool { return p.suites == nil || slices.Contains(p.suites, suite) }

// check enforces the list of cipher suites under TLS 1.3, for which crypto/tls has no setting.
func (p Policy) check(state tls.ConnectionState) error {
	if !p.allows(state.CipherSuite) {
		return fmt.Errorf("the cipher suite %s is not in the configured list", tls.CipherSuiteName(state.CipherSuite))
	}
	return nil
}

// hideForbidden steers a server away from the TLS 1.3 suites that check would
// refuse: crypto/tls chooses from the very slice that it shows in hello.
func (p Policy) hideForbidden(hello *tls.ClientHelloInfo) {
	const reserved = 0x0a0a // RFC 8701 keeps it from ever being a suite.
	for i, suite := range hello.CipherSuites {
		if suite >= tls.TLS_AES_128_GCM_SHA256 && suite <= tls.TLS_CHACHA20_POLY1305_SHA256 && !p.allows(suite) {
			hello.CipherSuites[i] = reserved
		}
	}
}
