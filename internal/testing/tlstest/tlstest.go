// Package tlstest makes certificates for tests, in files that both Rookery and
// Java ZooKeeper read.
package tlstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Authority signs certificates.
type Authority struct{ own tls.Certificate }

// NewAuthority returns an authority that nothing trusts yet. All have the same
// name, so a client offers its certificate even to a server that will refuse it.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	template := Template("Test authority")
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	return &Authority{own: new(Authority).Sign(t, template)}
}

// Template describes a certificate for CN=name and hosts, valid for a day around now.
func Template(name string, hosts ...string) *x509.Certificate {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-12 * time.Hour), NotAfter: time.Now().Add(12 * time.Hour),
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// Issue returns a certificate for CN=name that serves a client or a server on hosts.
func (a *Authority) Issue(t testing.TB, name string, hosts ...string) tls.Certificate {
	t.Helper()
	return a.Sign(t, Template(name, hosts...))
}

// IssueExpired is Issue for a certificate that ran out an hour ago.
func (a *Authority) IssueExpired(t testing.TB, name string, hosts ...string) tls.Certificate {
	t.Helper()
	template := Template(name, hosts...)
	template.NotAfter = time.Now().Add(-time.Hour)
	return a.Sign(t, template)
}

// Sign makes a key and a certificate for it.
func (a *Authority) Sign(t testing.TB, template *x509.Certificate) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	parent, parentKey := a.own.Leaf, a.own.PrivateKey
	if parent == nil {
		parent, parentKey = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	check(t, err)
	leaf, err := x509.ParseCertificate(der)
	check(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// PEM returns a trust store that holds the authority.
func (a *Authority) PEM() []byte { return certificatePEM(a.own) }

func certificatePEM(certificate tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})
}

// KeyPEM returns a key store that holds certificate and its key.
func KeyPEM(t testing.TB, certificate tls.Certificate) []byte {
	t.Helper()
	der, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	check(t, err)
	return append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), certificatePEM(certificate)...)
}

// Settings writes stores that present certificate and trust the authority. It
// returns the settings that name them, which start with prefix, such as "ssl.".
func (a *Authority) Settings(t testing.TB, prefix string, certificate tls.Certificate) map[string]string {
	t.Helper()
	dir := t.TempDir()
	keys, trust := filepath.Join(dir, "keys.pem"), filepath.Join(dir, "trust.pem")
	check(t, os.WriteFile(keys, KeyPEM(t, certificate), 0o600))
	check(t, os.WriteFile(trust, a.PEM(), 0o600))
	return map[string]string{prefix + "keyStore.location": keys, prefix + "trustStore.location": trust}
}

// ClientConfig trusts the authority for a server on 127.0.0.1, and presents certificates.
func (a *Authority) ClientConfig(certificates ...tls.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.own.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: certificates, ServerName: "127.0.0.1"}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
