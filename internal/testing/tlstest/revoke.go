package tlstest

import (
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"testing"
	"time"
)

// List describes a revocation list that was issued just now, is valid for a day, and names the certificates.
func List(revoked ...tls.Certificate) *x509.RevocationList {
	list := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: time.Now(), NextUpdate: time.Now().Add(24 * time.Hour)}
	for _, certificate := range revoked {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries,
			x509.RevocationListEntry{SerialNumber: certificate.Leaf.SerialNumber, RevocationTime: time.Now().Add(-time.Hour)})
	}
	return list
}

// SignList returns the list in PEM.
func (a *Authority) SignList(t testing.TB, list *x509.RevocationList) []byte {
	t.Helper()
	der, err := x509.CreateRevocationList(rand.Reader, list, a.own.Leaf, a.own.PrivateKey.(crypto.Signer))
	check(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der})
}

// Subordinate returns an authority whose certificate a has signed, and that certificate.
func (a *Authority) Subordinate(t testing.TB) (*Authority, tls.Certificate) {
	t.Helper()
	template := Template("Subordinate authority")
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	own := a.Sign(t, template)
	return &Authority{own: own}, own
}
