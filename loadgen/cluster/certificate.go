package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

// tlsSettings name the files that writeStores leaves in a server's directory.
const tlsSettings = "secureClientPortAddress=127.0.0.1\nssl.keyStore.location=keystore.pem\nssl.trustStore.location=truststore.pem\n"

// identity is one self-signed certificate, which the servers and their clients all present and trust.
type identity struct {
	certificate, key []byte // As PEM.
	client           *tls.Config
}

func newIdentity() (*identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	signed, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(signErr, keyErr); err != nil {
		return nil, fmt.Errorf("make a certificate: %w", err)
	}
	id := &identity{
		certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}),
		key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		client:      &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: key}}},
	}
	id.client.RootCAs.AppendCertsFromPEM(id.certificate)
	return id, nil
}

func (id *identity) writeStores(dir string) error {
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "keystore.pem"), fmt.Appendf(nil, "%s%s", id.key, id.certificate), 0o600),
		os.WriteFile(filepath.Join(dir, "truststore.pem"), id.certificate, 0o600),
	)
}
