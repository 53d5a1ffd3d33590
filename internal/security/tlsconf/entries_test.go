package tlsconf

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"slices"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"rookery/internal/testing/tlstest"
)

// altered returns a certificate that Go would not have written.
func altered(t *testing.T, from, to string) *x509.Certificate {
	template := tlstest.Template("odd")
	template.SerialNumber = big.NewInt(0x7a7a7a7a)
	der := tlstest.NewAuthority(t).Sign(t, template).Leaf.Raw
	if !bytes.Contains(der, []byte(from)) {
		t.Fatalf("the certificate has no %x", from)
	}
	return &x509.Certificate{Raw: bytes.Replace(der, []byte(from), []byte(to), 1)}
}

func TestOneOddCertificateDoesNotSpoilATrustStore(t *testing.T) {
	const p256, unknownCurve = "\x2a\x86\x48\xce\x3d\x03\x01\x07", "\x2a\x86\x48\xce\x3d\x03\x01\x01"
	ca := tlstest.NewAuthority(t)
	negative, unreadable := altered(t, "\x02\x04zzzz", "\x02\x04\xfazzz"), altered(t, p256, unknownCurve)
	asPEM := func(c *x509.Certificate) []byte {
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})
	}
	block, _ := pem.Decode(ca.PEM())
	p12, err := pkcs12.Passwordless.EncodeTrustStore([]*x509.Certificate{negative, unreadable, {Raw: block.Bytes}}, "")
	must(t, err)
	for _, content := range [][]byte{slices.Concat(asPEM(negative), asPEM(unreadable), ca.PEM()), p12} {
		options := peer(t, ca, ca.Issue(t, "own", "localhost"))
		options.TrustStore = store(t, content)
		source := load(t, options)
		_, err := handshake(t, source.Server(discard), source, "localhost")
		must(t, err)
		if len(source.LeftOut()) != 1 {
			t.Fatalf("left out: %v; want only the certificate on an unknown curve", source.LeftOut())
		}
		wantError(t, source.LeftOut()[0], "leaving out certificate 2: x509: unsupported elliptic curve")
	}
	_, err = Load(Options{TrustStore: store(t, asPEM(unreadable))})
	wantError(t, err, "unsupported elliptic curve")
}

func TestEveryEncodingOfAnotherPKCS12Library(t *testing.T) {
	own := tlstest.NewAuthority(t).Issue(t, "own")
	for name, encoder := range map[string]*pkcs12.Encoder{
		"RC2": pkcs12.LegacyRC2, "3DES": pkcs12.LegacyDES, "AES": pkcs12.Modern2023, "PBMAC1": pkcs12.Modern2026, //nolint:staticcheck // Such files exist.
	} {
		for _, password := range []string{"", "sécret"} {
			content, err := encoder.Encode(own.PrivateKey, own.Leaf, nil, password)
			must(t, err)
			if _, err := (storeFiles{keys: storeFile{name, string(content), password}}).parse(); err != nil {
				t.Errorf("%s with the password %q: %v", name, password, err)
			}
			_, err = (storeFiles{keys: storeFile{name, string(content), "wrong"}}).parse()
			wantError(t, err, "the password is wrong")
		}
	}
}

func FuzzPKCS12(f *testing.F) {
	own := tlstest.NewAuthority(f).Issue(f, "own")
	for _, encoder := range []*pkcs12.Encoder{pkcs12.Passwordless, pkcs12.LegacyDES.WithIterations(1), pkcs12.Modern2026.WithIterations(1)} {
		content, err := encoder.Encode(own.PrivateKey, own.Leaf, nil, "")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		loaded, err := storeFiles{keys: storeFile{path: "fuzzed", content: string(content)}}.parse()
		if err == nil && len(loaded.certificates) == 0 {
			t.Error("a store without a key was taken")
		}
	})
}
