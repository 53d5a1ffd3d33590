package config

import "rookery/internal/security/tlsconf"

// ReadClientPort returns the address on which a server with this zoo.cfg listens for
// clients, and if that takes only TLS, the server's stores. It checks no other setting's files.
func ReadClientPort(file string, getenv func(string) string) (address string, secure *tlsconf.Source, err error) {
	r := newReader(file)
	if err := r.gather(nil, getenv); err != nil {
		return "", nil, err
	}
	for _, step := range []func() error{r.applyKeys, r.finishMembers} {
		if err := step(); err != nil {
			return "", nil, err
		}
	}
	if r.ClientAddress != "" {
		return r.ClientAddress, nil, nil
	}
	err = r.finishClientTLS()
	return r.SecureClientAddress, r.ClientTLS, err
}
