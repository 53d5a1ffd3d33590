package tlsconf

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"testing"

	keystore "github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"rookery/internal/testing/tlstest"
)

// The interop tests read what keytool and openssl really write.
func TestStores(t *testing.T) {
	const password = "hunter2"
	ca := tlstest.NewAuthority(t)
	own := ca.Issue(t, "own", "127.0.0.1")
	plain := tlstest.KeyPEM(t, own)
	keyBlock, certificatePEM := pem.Decode(plain)
	keyPEM := pem.EncodeToMemory(keyBlock)

	sealed, err := pkcs8.MarshalPrivateKey(own.PrivateKey, []byte(password), nil)
	must(t, err)
	encrypted := append(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: sealed}), certificatePEM...)
	p12, err := pkcs12.Modern.Encode(own.PrivateKey, own.Leaf, nil, password)
	must(t, err)
	p12Trust, err := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{own.Leaf}, password)
	must(t, err)
	var jks bytes.Buffer
	entries := keystore.New()
	must(t, entries.SetPrivateKeyEntry("own", keystore.PrivateKeyEntry{
		PrivateKey: keyBlock.Bytes, CertificateChain: []keystore.Certificate{{Type: "X.509", Content: own.Leaf.Raw}},
	}, []byte(password)))
	must(t, entries.Store(&jks, []byte(password)))

	saved := "\ufeff" + strings.ReplaceAll(string(plain), "\n", " \r\n  ")
	for name, tt := range map[string]struct {
		content        []byte
		password, want string
		asTrust        bool
	}{
		"PEM as an editor saves it":     {content: []byte(saved)},
		"PEM in any order":              {content: slices.Concat(ca.PEM(), certificatePEM, keyPEM)},
		"encrypted PEM":                 {content: encrypted, password: password},
		"PKCS12":                        {content: p12, password: password},
		"JKS":                           {content: jks.Bytes(), password: password},
		"PKCS12 trust store":            {content: p12Trust, password: password, asTrust: true},
		"PEM without its password":      {content: encrypted, want: "no password is set"},
		"PEM with a wrong password":     {content: encrypted, password: password + "x", want: "password is wrong"},
		"PKCS12 with a wrong password":  {content: p12, password: password + "x", want: "password is wrong"},
		"JKS with a wrong password":     {content: jks.Bytes(), password: password + "x", want: "password is wrong"},
		"no key":                        {content: certificatePEM, want: "no private key"},
		"another key's certificate":     {content: slices.Concat(keyPEM, ca.PEM()), want: "no certificate for its private key"},
		"empty":                         {want: "not JKS or PEM"},
		"a damaged block among good":    {content: slices.Concat(certificatePEM[:90], []byte("\n"), ca.PEM()), asTrust: true, want: "damaged"},
		"a JKS key is not an authority": {content: jks.Bytes(), password: password, asTrust: true, want: "no trusted certificate"},
		"a PKCS12 key is no authority":  {content: p12, password: password, asTrust: true, want: "no trusted certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			options := Options{KeyStore: store(t, tt.content)}
			options.KeyStore.Password, options.KeyStore.PasswordFile = "overruled", store(t, []byte(tt.password+"\r\n")).Path
			if tt.asTrust {
				options = Options{TrustStore: options.KeyStore}
			}
			source, err := Load(options)
			wantError(t, err, tt.want)
			if err != nil && strings.Contains(err.Error(), password) {
				t.Errorf("the password is shown: %v", err)
			}
			if err == nil && !tt.asTrust && !source.current.certificates[0].Leaf.Equal(own.Leaf) {
				t.Errorf("presents %v", source.current.certificates[0].Leaf.Subject)
			}
		})
	}

	// A reload can meet a file that is still being written.
	for _, whole := range [][]byte{bytes.TrimSpace(plain), p12, jks.Bytes()} {
		for cut := range whole {
			if _, err := (storeFiles{keys: storeFile{"cut", string(whole[:cut]), password}}).parse(); err == nil {
				t.Fatalf("the first %d of %d bytes pass for a store", cut, len(whole))
			}
		}
	}
}
