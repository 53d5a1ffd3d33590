package config

import (
	"fmt"
)

const (
	jvmRevocationKey = "com.sun.net.ssl.checkRevocation"
	crlFileKey       = "rookery.crlFile"
)

// revocationSettings apply to every port that takes TLS.
type revocationSettings struct {
	// revocationByDefault is the JVM's switch, which counts where a port has no crl key of its own.
	revocationByDefault bool
	crlFile             string
	// checksRevocation is whether any port does.
	checksRevocation bool
}

func revocationKeys() []key {
	return []key{
		{jvmRevocationKey, "false", guard | bareFlag, boolean(func(r *reader) *bool { return &r.revocationByDefault })},
		{crlFileKey, "", guard | eitherFlag, path(func(r *reader) *string { return &r.crlFile })},
	}
}

// finishRevocation follows the steps that load TLS stores.
func (r *reader) finishRevocation() error {
	if r.crlFile != "" && !r.checksRevocation {
		return fmt.Errorf("%v: no port checks revocation; set ssl.crl or ssl.quorum.crl to true for a port that takes certificates", r.settings[crlFileKey])
	}
	return nil
}
