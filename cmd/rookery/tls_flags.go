package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/spf13/pflag"
)

// tlsFlags say how a tool secures its connections.
type tlsFlags struct {
	enabled       bool
	ca, cert, key string
}

func (f *tlsFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.enabled, "tls", false, "connect with TLS; the other --tls flags imply it")
	flags.StringVar(&f.ca, "tls-ca", "", "PEM `file` of the authorities to trust (default: the system's)")
	flags.StringVar(&f.cert, "tls-cert", "", "PEM `file` of the client's certificate")
	flags.StringVar(&f.key, "tls-key", "", "PEM `file` of its key (default: the --tls-cert file)")
}

// config returns nil for plain connections.
func (f *tlsFlags) config() (*tls.Config, error) {
	if *f == (tlsFlags{}) {
		return nil, nil
	}
	config := new(tls.Config)
	if f.ca != "" {
		pem, err := os.ReadFile(f.ca)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(withoutBOM(pem)) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", f.ca)
		}
	}
	if f.cert != "" || f.key != "" {
		cert, certErr := os.ReadFile(f.cert)
		key, keyErr := os.ReadFile(cmp.Or(f.key, f.cert))
		pair, err := tls.X509KeyPair(withoutBOM(cert), withoutBOM(key))
		err = cmp.Or(certErr, keyErr, err)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }
