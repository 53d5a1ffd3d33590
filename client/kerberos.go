package client

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"rookery/internal/clientproto"
	"rookery/internal/security/kerberos"
)

// KerberosOptions say who logs in with Kerberos, and to what. The zero value uses the tickets of the last kinit.
type KerberosOptions struct {
	// Keytab is a file with the principal's keys. With one, the client gets its own tickets for as long as it runs.
	Keytab string
	// Principal is NAME or NAME@REALM. If it is empty, it is the one in the keytab or the ticket cache.
	Principal string
	// Cache names the ticket cache to use without a keytab. Empty means $KRB5CCNAME, or else kinit's default.
	Cache string
	// Config is the path of krb5.conf. Empty means $KRB5_CONFIG, or else /etc/krb5.conf.
	Config string
	// Service is the servers' principal, as NAME, NAME/HOST or NAME/HOST@REALM. A host that
	// is left out or is _HOST stands for each server's own. Empty means "zookeeper".
	Service string
}

// Kerberos is a login for Options. Any number of Clients may share one, and then share
// its tickets. Its method Principal returns who logs in, as NAME@REALM.
type Kerberos = clientproto.Kerberos

// NewKerberos reads krb5.conf, and the keytab or the ticket cache. It does not talk to the KDC.
func NewKerberos(options KerberosOptions) (*Kerberos, error) {
	login, err := options.open()
	if err != nil {
		return nil, err
	}
	return clientproto.NewKerberos(login, cmp.Or(options.Service, "zookeeper")), nil
}

func (o *KerberosOptions) open() (*kerberos.Client, error) {
	config, err := o.readConfig()
	switch {
	case err != nil:
		return nil, err
	case o.Keytab != "" && o.Cache != "":
		return nil, errors.New("name a keytab or a ticket cache, not both")
	case o.Keytab != "":
		return kerberos.NewKeytabClient(o.Principal, strings.TrimPrefix(o.Keytab, "FILE:"), config)
	}
	cache := cmp.Or(o.Cache, os.Getenv("KRB5CCNAME"), config.DefaultCache())
	login, err := kerberos.NewCacheClient(cache, config)
	if err == nil && o.Principal != "" && o.Principal != login.String() && o.Principal+"@"+config.DefaultRealm() != login.String() {
		return nil, fmt.Errorf("ticket cache %q belongs to %q; run kinit for %q, or name its keytab", cache, login, o.Principal)
	}
	return login, err
}

// readConfig takes the first file that exists, since KRB5_CONFIG may list several.
func (o *KerberosOptions) readConfig() (kerberos.Config, error) {
	paths := []string{o.Config}
	if o.Config == "" {
		paths = filepath.SplitList(cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf"))
	}
	var text []byte
	var err error
	for _, path := range paths {
		text, err = os.ReadFile(path)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return "", fmt.Errorf("krb5.conf: %w", err)
	}
	return kerberos.Config(strings.TrimPrefix(string(text), "\ufeff")), nil
}

func (c *Client) logInWithKerberos(conn *connection, login *clientproto.KerberosLogin) error {
	err := login.Finish(func(token []byte) ([]byte, error) { return c.askSASL(conn, token) })
	switch {
	case errors.Is(err, clientproto.ErrUnproved):
		return fmt.Errorf("%w: %w", ErrAuthFailed, err)
	case errors.Is(err, ErrAuthFailed), errors.Is(err, ErrAuthRequired):
		return fmt.Errorf("%w: the server refused the Kerberos ticket of %q; its log says why", ErrAuthFailed, c.options.Kerberos.Principal())
	}
	return err
}
