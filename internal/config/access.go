package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"rookery/internal/security/auth"
)

const (
	authPackage       = "org.apache.zookeeper.server.auth."
	saslProviderClass = authPackage + "SASLAuthenticationProvider"
)

func authProvider(r *reader, s setting) error {
	switch s.value {
	case saslProviderClass:
		r.Auth.SASLProvider = true
	case authPackage + "EnsembleAuthenticationProvider":
		r.Auth.EnsembleProvider = true
	case authPackage + "DigestAuthenticationProvider":
		r.digestProvider = true
	case authPackage + "X509AuthenticationProvider":
		r.Auth.X509Provider = true
	case authPackage + "IPAuthenticationProvider":
	default:
		return fmt.Errorf("only the SASL, X509, Digest, IP and Ensemble providers are supported, such as %s", saslProviderClass)
	}
	return nil
}

func digestAlgorithm(r *reader, s setting) error {
	r.Auth.DigestAlg = s.value
	_, err := auth.New(auth.Options{DigestAlg: s.value})
	return err
}

var digestID = regexp.MustCompile(`^[^:]*:[A-Za-z0-9+/]{22,}={0,2}$`)

func superDigest(r *reader, s setting) error {
	r.Auth.SuperDigest = s.value
	if s.value != "" && !digestID.MatchString(s.value) {
		r.warnf("%v can match no login; want USER: and the base64 of the hash of USER:PASSWORD", s)
	}
	return nil
}

func superUser(r *reader, s setting) error {
	r.Auth.SuperUsers = append(r.Auth.SuperUsers, s.value)
	return nil
}

func (r *reader) finishAuth() error {
	r.Auth.DigestDisabled = !r.digestEnabled && !r.digestProvider
	if _, listed := r.Auth.SASLUsers["super"]; r.Auth.SASLSuperPassword != "" && !listed {
		r.warnf("%v has no effect: the JAAS file has no user_super", r.settings["SASLAuthenticationProvider.superPassword"])
	}
	return r.requireLogins()
}

func (r *reader) requireLogins() error {
	var cause setting
	switch {
	case r.requireSASL:
		cause, r.Auth.RequiredSchemes = r.settings["sessionRequireClientSASLAuth"], []string{auth.SchemeSASL}
	case r.enforceAuth && len(r.enforcedSchemes) == 0:
		return fmt.Errorf("%v: enforce.auth.schemes must list at least one scheme", r.settings["enforce.auth.enabled"])
	case r.enforceAuth:
		cause, r.Auth.RequiredSchemes = r.settings["enforce.auth.schemes"], r.enforcedSchemes
	case len(r.enforcedSchemes) > 0 && !r.isSet("enforce.auth.enabled"):
		return fmt.Errorf("%v turns nobody away by itself; set enforce.auth.enabled to true, or to false to let everyone in", r.settings["enforce.auth.schemes"])
	}
	if r.requiredScheme == auth.SchemeSASL && !slices.Contains(r.Auth.RequiredSchemes, auth.SchemeSASL) {
		cause = r.settings["requireClientAuthScheme"]
		if err := r.honourRequiredScheme(cause); err != nil {
			return fmt.Errorf("%v: %w, or remove it to serve clients that do not log in", cause, err)
		}
	}
	if slices.Contains(r.Auth.RequiredSchemes, auth.SchemeSASL) {
		if !r.Auth.SASLProvider {
			return fmt.Errorf("%v: this needs authProvider.1=%s", cause, saslProviderClass)
		}
		if !r.hasSASLLogins() {
			r.warnf("%v: no client can log in with SASL, because no JAAS file names a user", cause)
		}
	}
	if _, err := auth.New(r.Auth); err != nil {
		return fmt.Errorf("%v: %w", cause, err)
	}
	return nil
}

func (r *reader) hasSASLLogins() bool { return len(r.Auth.SASLUsers) > 0 || r.Auth.Kerberos != nil }

// honourRequiredScheme makes requireClientAuthScheme=sasl turn away clients that do not log in.
// Java never reads that key, but many guides recommend it, so an operator who sets it expects this.
func (r *reader) honourRequiredScheme(s setting) error {
	switch {
	case r.enforceAuth || r.isSet("sessionRequireClientSASLAuth"):
		return errors.New("the other settings do not require SASL; set sessionRequireClientSASLAuth=true")
	case !r.Auth.SASLProvider || !r.hasSASLLogins():
		return fmt.Errorf("no client could log in; set authProvider.1=%s and %s", saslProviderClass, jaasKey)
	}
	r.Auth.RequiredSchemes = []string{auth.SchemeSASL}
	r.warnf("%v turns away clients that do not log in. Java servers ignore it, and need sessionRequireClientSASLAuth=true", s)
	return nil
}

const defaultAuditClass = "org.apache.zookeeper.audit.Slf4jAuditLogger"

func (r *reader) finishAudit() error {
	if r.Audit && r.auditClass != "" && r.auditClass != defaultAuditClass {
		return fmt.Errorf("%v: %w", r.settings["audit.impl.class"], unsupported("a Java class as the audit log"))
	}
	if !r.Audit && r.AuditFile != "" {
		r.warnf("%v has no effect without audit.enable=true", r.settings["rookery.auditFile"])
	}
	return nil
}
