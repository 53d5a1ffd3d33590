package config

import (
	"crypto/tls"
	"reflect"
	"slices"
	"strings"
	"testing"

	"rookery/internal/model/session"
	"rookery/internal/security/tlsconf"
	"rookery/internal/testing/krbtest"
	"rookery/internal/testing/tlstest"
)

const (
	stores = "ssl.keyStore.location=keys.pem ssl.trustStore.location=trust.pem " +
		"ssl.quorum.keyStore.location=keys.pem ssl.quorum.trustStore.location=trust.pem "
	peerSASL     = "quorum.auth.enableSasl=true "
	krb5Module   = `com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true keyTab="zk.keytab" principal="zk/zk1";`
	digestModule = `org.apache.zookeeper.server.auth.DigestLoginModule required username="peer" password="hunter2" user_super="hunter2";`
	securedJAAS  = "Server {" + digestModule + "}; QuorumServer {" + digestModule + "}; QuorumLearner {" + digestModule + "}; Kerberos {" + krb5Module + "};"
	krb5Conf     = "[libdefaults]\ndefault_realm = " + krbtest.Realm + "\n[realms]\n" + krbtest.Realm + " = {\nkdc = 127.0.0.1\n}\n"
)

// securedSites makes members of an ensemble that have every kind of credential at hand.
func securedSites(t *testing.T) func(lines string) site {
	ca := tlstest.NewAuthority(t)
	files := map[string]string{
		"keys.pem": string(tlstest.KeyPEM(t, ca.Issue(t, "zk1"))), "expired.pem": string(tlstest.KeyPEM(t, ca.IssueExpired(t, "zk1"))),
		"trust.pem": string(ca.PEM()), "password": password, "secret": "\ufeff 0123456789abcdef\r\n",
		"zk.keytab": string(krbtest.Keytab(t, "zk/zk1", password, 1)), "krb5.conf": krb5Conf,
	}
	return func(lines string) site {
		return site{
			cfg:  limits + "clientPort=2181\n" + "server.1=zk1:1:2\nserver.2=zk2:1:2\nserver.3=zk3:1:2\n" + strings.Join(strings.Fields(lines), "\n"),
			myid: "1", jaas: securedJAAS, files: files, flags: jaasFlag + " -Djava.security.krb5.conf=krb5.conf",
		}
	}
}

// securityRow is a setting with those that it needs. It is refused if honoured is nil.
type securityRow struct {
	line, with string
	honoured   func(*Config) bool
}

func securityTable() []securityRow {
	sasl := strings.TrimSpace(withSASL) + " "
	clientTLS, peerTLS := stores+"secureClientPort=2281 ", stores+"sslQuorum=true "
	named := func(want string) func(*Config) bool {
		return func(c *Config) bool { return c.Auth.Names.Map("u/h@"+krbtest.Realm) == want }
	}
	unrestricted, _, _ := tlsconf.NewPolicy(nil, nil)
	restricted := func(o tlsconf.Options) bool { return !reflect.DeepEqual(o.Policy, unrestricted) }
	rows := []securityRow{
		{"clientPortAddress=127.0.0.1", "", func(c *Config) bool { return c.ClientAddress == "127.0.0.1:2181" }},
		{"secureClientPortAddress=::1", clientTLS, func(c *Config) bool { return c.SecureClientAddress == "[::1]:2281" }},
		{"admin.serverAddress=127.0.0.1", "", func(c *Config) bool { return c.Admin.Address == "127.0.0.1:8080" }},
		{"metricsProvider.httpHost=::1", "metricsProvider.className=" + prometheusProviderClass, func(c *Config) bool { return c.Metrics.Address == "[::1]:7000" }},
		{"quorumListenOnAllIPs=true", "", func(c *Config) bool { return c.Ensemble.ListenOnAllIPs }},
		{"4lw.commands.whitelist=dump", "", func(c *Config) bool { return c.FourLetter.Allows("dump") }},
		{"admin.enableServer=false", "", func(c *Config) bool { return c.Admin.Address == "" }},
		{"admin.serverPort=81", "", func(c *Config) bool { return c.Admin.Address == "0.0.0.0:81" }},
		{"admin.forceHttps=true", stores + "admin.portUnification=true", func(c *Config) bool { return c.Admin.TLS != nil && !c.Admin.PortUnification }},
		{"admin.portUnification=true", stores, func(c *Config) bool { return c.Admin.TLS != nil && c.Admin.PortUnification }},
		{"admin.needClientAuth=true", stores + "admin.forceHttps=true", func(c *Config) bool { return c.Admin.TLS.Options().ClientAuth == tls.RequireAndVerifyClientCert }},
		{"admin.snapshot.enabled=false", "", func(c *Config) bool { return !c.Admin.Snapshot }},
		{"admin.restore.enabled=false", "", func(c *Config) bool { return !c.Admin.Restore }},
		{"secureClientPort=2281", stores, func(c *Config) bool {
			return c.SecureClientAddress == "0.0.0.0:2281" && c.ClientTLS != nil && c.Auth.X509Provider
		}},
		{"client.portUnification=true", stores, func(c *Config) bool { return c.ClientPortUnification && c.ClientTLS != nil && c.Auth.X509Provider }},
		{"client.certReload=true", clientTLS, func(c *Config) bool { return c.ClientTLS.Options().Reload }},
		{"sslQuorum=true", stores, func(c *Config) bool { return c.Ensemble.SSLQuorum && c.Ensemble.TLS != nil }},
		{"portUnification=true", stores, func(c *Config) bool { return c.Ensemble.PortUnification && c.Ensemble.TLS != nil }},
		{"sslQuorumReloadCertFiles=true", peerTLS, func(c *Config) bool { return c.Ensemble.TLS.Options().Reload }},
		{"ssl.authProvider=mine", clientTLS, nil},
		{"fips-mode=true", peerSASL, nil},
		{"authProvider.1=" + saslProviderClass, "", func(c *Config) bool { return c.Auth.SASLProvider }},
		{"authProvider.1=com.example.Mine", "", nil},
		{"sasl.serverconfig=Kerberos", "", func(c *Config) bool {
			return c.Auth.Kerberos != nil && c.Auth.Kerberos.String() == "zk/zk1@"+krbtest.Realm
		}},
		{"sessionRequireClientSASLAuth=true", sasl, func(c *Config) bool { return slices.Equal(c.Auth.RequiredSchemes, []string{"sasl"}) }},
		{"enforce.auth.enabled=true", clientTLS + "enforce.auth.schemes=x509 zookeeper.enforce.auth.enabled=false", func(c *Config) bool { return slices.Equal(c.Auth.RequiredSchemes, []string{"x509"}) }},
		{"enforce.auth.schemes=x509", "enforce.auth.enabled=true", nil},
		{"allowSaslFailedClients=true", "", func(c *Config) bool { return c.Auth.AllowSASLFailed }},
		{"requireClientAuthScheme=sasl", sasl, func(c *Config) bool { return slices.Equal(c.Auth.RequiredSchemes, []string{"sasl"}) }},
		{"kerberos.removeHostFromPrincipal=true", "", named("u@" + krbtest.Realm)},
		{"kerberos.removeRealmFromPrincipal=true", "", named("u/h")},
		{"security.auth_to_local=RULE:[2:$1-$2]", "", named("u-h/h@" + krbtest.Realm)},
		{"quorum.auth.enableSasl=true", "", func(c *Config) bool { return c.Ensemble.SASL != nil && c.Ensemble.SASL.Password == password }},
		{"quorum.auth.learnerRequireSasl=true", peerSASL, func(c *Config) bool { return c.Ensemble.SASL.LearnerRequires }},
		{"quorum.auth.serverRequireSasl=true", peerSASL + "quorum.auth.learnerRequireSasl=true", func(c *Config) bool { return c.Ensemble.SASL.ServerRequires }},
		{"quorum.auth.server.saslLoginContext=Kerberos", peerSASL, func(c *Config) bool { return c.Ensemble.SASL.Service != nil }},
		{"quorum.auth.learner.saslLoginContext=Kerberos", peerSASL, func(c *Config) bool { return c.Ensemble.SASL.Client != nil }},
		{"DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=", "", func(c *Config) bool { return c.Auth.SuperDigest != "" }},
		{"DigestAuthenticationProvider.digestAlg=SHA-256", "", func(c *Config) bool { return c.Auth.DigestAlg == "SHA-256" }},
		{"DigestAuthenticationProvider.enabled=false", "", func(c *Config) bool { return c.Auth.DigestDisabled }},
		{"superUser=root", "", func(c *Config) bool { return slices.Contains(c.Auth.SuperUsers, "root") }},
		{"X509AuthenticationProvider.superUser=CN=root", "", func(c *Config) bool { return c.Auth.X509SuperUser == "CN=root" }},
		{"SASLAuthenticationProvider.superPassword=hunter2", "", func(c *Config) bool { return c.Auth.SASLSuperPassword == password }},
		{"skipACL=yes", "", func(c *Config) bool { return c.Auth.SkipACL }},
		{"reconfigEnabled=true", "", func(c *Config) bool { return c.Reconfig }},
		{"enforceQuota=true", "", func(c *Config) bool { return c.EnforceQuota }},
		{"audit.enable=true", "", func(c *Config) bool { return c.Audit }},
		{"audit.impl.class=my.Logger", "audit.enable=true", nil},
		{"ensembleAuthName=east", "", func(c *Config) bool { return slices.Contains(c.Auth.EnsembleNames, "east") }},
		{"rookery.sessionPasswords=require", "rookery.sessionSecretFile=secret", func(c *Config) bool {
			return c.SessionPasswords == session.KeyedOnly && string(c.SessionSecret) == "0123456789abcdef"
		}},
	}
	for prefix, source := range map[string]func(*Config) *tlsconf.Source{
		clientTLSPrefix: func(c *Config) *tlsconf.Source { return c.ClientTLS },
		peerTLSPrefix:   func(c *Config) *tlsconf.Source { return c.Ensemble.TLS },
	} {
		for line, honoured := range map[string]func(tlsconf.Options) bool{
			"keyStore.location=expired.pem":       func(o tlsconf.Options) bool { return o.KeyStore.Path == "expired.pem" },
			"keyStore.password=hunter2":           func(o tlsconf.Options) bool { return o.KeyStore.Password == password },
			"keyStore.passwordPath=password":      func(o tlsconf.Options) bool { return o.KeyStore.PasswordFile == "password" },
			"trustStore.location=keys.pem":        func(o tlsconf.Options) bool { return o.TrustStore.Path == "keys.pem" },
			"trustStore.password=hunter2":         func(o tlsconf.Options) bool { return o.TrustStore.Password == password },
			"trustStore.passwordPath=password":    func(o tlsconf.Options) bool { return o.TrustStore.PasswordFile == "password" },
			"crl=true":                            func(o tlsconf.Options) bool { return o.CheckRevocation },
			"clientAuth=want":                     func(o tlsconf.Options) bool { return o.ClientAuth == tls.VerifyClientCertIfGiven },
			"hostnameVerification=false":          func(o tlsconf.Options) bool { return !o.VerifyServer && !o.VerifyClient },
			"protocol=TLSv1.2":                    restricted,
			"enabledProtocols=TLSv1.3":            restricted,
			"ciphersuites=TLS_AES_256_GCM_SHA384": restricted,
		} {
			rows = append(rows, securityRow{prefix + line, clientTLS + peerTLS, func(c *Config) bool { return honoured(source(c).Options()) }})
		}
		for _, line := range []string{"keyStore.type=BCFKS", "trustStore.type=BCFKS", "ocsp=true"} {
			rows = append(rows, securityRow{prefix + line, clientTLS + peerTLS, nil})
		}
	}
	return rows
}

func TestEverySecuritySettingIsHonouredOrRefused(t *testing.T) {
	secured := securedSites(t)
	for _, row := range securityTable() {
		name, _, _ := strings.Cut(row.line, "=")
		t.Run(name, func(t *testing.T) {
			inFile, asFlag := secured(row.with+" "+row.line), secured(strings.ReplaceAll(row.with, name+"=", "replaced."+name+"="))
			asFlag.flags += " -D" + propertyPrefix + row.line
			for place, s := range map[string]site{"file": inFile, "flag": asFlag} {
				got, err := s.load(t)
				refused := err != nil && strings.Contains(err.Error(), name)
				switch {
				case row.honoured == nil || (place == "flag" && findKey(name).traits&fileOnly != 0):
					if !refused {
						t.Errorf("%s: error = %v; want one that names the key", place, err)
					}
				case err != nil || !row.honoured(got):
					t.Errorf("%s: not honoured: %v", place, err)
				}
			}
			if row.honoured != nil && row.honoured(secured(row.with).mustLoad(t)) {
				t.Error("the check passes without the setting")
			}
		})
	}
}

func TestHalfSecuredSettingsStopTheStart(t *testing.T) {
	secured := securedSites(t)
	for lines, want := range map[string]string{
		"secureClientPort=1": "needs ssl.keyStore.location",
		"secureClientPort=1 ssl.keyStore.location=keys.pem":            "needs ssl.trustStore.location",
		"secureClientPortAddress=::1":                                  "needs secureClientPort",
		"sslQuorum=true ssl.keyStore.location=keys.pem":                "needs ssl.quorum.keyStore.location",
		"admin.forceHttps=true":                                        "needs ssl.quorum.keyStore.location",
		"admin.needClientAuth=true":                                    "set admin.forceHttps=true",
		stores + "sslQuorum=true ssl.quorum.keyStore.location=nowhere": `key store: "nowhere": no such file`,
		stores + "secureClientPort=1 ssl.enabledProtocols=TLSv1":       "no protocol is supported",
		"ssl.clientAuth=required":                                      "want none, want or need",
		"quorum.auth.learnerRequireSasl=true":                          "needs quorum.auth.enableSasl=true",
		peerSASL + "quorum.auth.serverRequireSasl=true":                "needs quorum.auth.learnerRequireSasl=true",
		peerSASL + "quorum.auth.server.saslLoginContext=Other":         `needs a section "Other"`,
		"kerberos.removeHostFromPrincipal=True":                        "takes this for false",
		"security.auth_to_local=RULE:x":                                "want DEFAULT or RULE",
		"rookery.sessionPasswords=require":                             "needs rookery.sessionSecretFile",
		"rookery.sessionSecretFile=password":                           "needs at least 16",
	} {
		if _, err := secured(lines).load(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v; want it to hold %q", lines, err, want)
		}
	}
}

func TestOnlyASecurePort(t *testing.T) {
	s := securedSites(t)(stores + "secureClientPort=2281 ssl.keyStore.location=expired.pem sslQuorum=true")
	s.cfg = strings.Replace(s.cfg, "clientPort=2181\n", "", 1)
	got := s.mustLoad(t)
	wantEqual(t, got.ClientAddress, "")
	if len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "valid only from") {
		t.Errorf("warnings = %q; want one about the expired certificate", got.Warnings)
	}
}
