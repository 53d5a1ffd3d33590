package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"rookery/client"
)

const passwordVariable = "ROOKERY_PASSWORD"

// loginFlags are the flags of every tool that opens a session: TLS, passwords and Kerberos.
type loginFlags struct {
	tls                  tlsFlags
	kerberos             kerberosFlags
	digestUser, saslUser string
}

func (f *loginFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.digestUser, "digest-user", "", "log in with the digest scheme; the password is $"+passwordVariable)
	flags.StringVar(&f.saslUser, "sasl-user", "", "log in with SASL DIGEST-MD5; the password is $"+passwordVariable)
	f.kerberos.register(flags)
	f.tls.register(flags)
}

// apply sets the TLS configuration and the logins of options.
func (f *loginFlags) apply(options *client.Options) (err error) {
	if f.saslUser != "" && f.kerberos != (kerberosFlags{}) {
		return errors.New("a connection has one SASL login; use --sasl-user or the --kerberos flags")
	}
	password := os.Getenv(passwordVariable)
	if user := cmp.Or(f.digestUser, f.saslUser); user != "" && password == "" {
		return fmt.Errorf("set %s to the password of %s", passwordVariable, user)
	}
	options.Digest = client.Credentials{User: f.digestUser, Password: password}
	options.SASL = client.Credentials{User: f.saslUser, Password: password}
	options.TLS, err = f.tls.config()
	if err != nil {
		return err
	}
	options.Kerberos, err = f.kerberos.login()
	return err
}

// kerberosFlags say how a tool logs in with Kerberos.
type kerberosFlags struct {
	enabled bool
	client.KerberosOptions
}

func (f *kerberosFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.enabled, "kerberos", false, "log in with the tickets of kinit; the other --kerberos flags imply it")
	flags.StringVar(&f.Keytab, "kerberos-keytab", "", "log in with the keys in this `file` instead")
	flags.StringVar(&f.Principal, "kerberos-principal", "", "log in as this `name` (default: the one in the keytab or the cache)")
	flags.StringVar(&f.Cache, "kerberos-cache", "", "the ticket cache's `name` (default: $KRB5CCNAME, or kinit's)")
	flags.StringVar(&f.Config, "kerberos-config", "", "the `krb5.conf` to read (default: $KRB5_CONFIG, or /etc/krb5.conf)")
	flags.StringVar(&f.Service, "kerberos-service", "", "the servers' `principal` (default: zookeeper/_HOST)")
}

// login returns nil if no flag asks for Kerberos.
func (f *kerberosFlags) login() (*client.Kerberos, error) {
	if *f == (kerberosFlags{}) {
		return nil, nil
	}
	return client.NewKerberos(f.KerberosOptions)
}
