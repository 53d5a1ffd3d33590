package config

import "rookery/internal/security/tlsconf"

// ReadClientPort returns the address on which a server with this zoo.cfg listens for
// clients. If that port takes only TLS, it also returns the server's key and trust stores.
// It does not check the files that other settings name.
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
