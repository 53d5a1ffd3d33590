package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"rookery/internal/auth"
)

const (
	authPackage       = "org.apache.zookeeper.server.auth."
	saslProviderClass = authPackage + "SASLAuthenticationProvider"
)

// passwordModules only hold user_NAME options. Kafka's guides use its own.
var passwordModules = []string{
	authPackage + "DigestLoginModule",
	"org.apache.kafka.common.security.plain.PlainLoginModule",
}

func authProvider(r *reader, s setting) error {
	switch s.value {
	case saslProviderClass:
		r.Auth.SASLProvider = true
	case authPackage + "EnsembleAuthenticationProvider":
		r.Auth.EnsembleProvider = true
	case authPackage + "DigestAuthenticationProvider":
		r.digestProvider = true
	case authPackage + "IPAuthenticationProvider":
	default:
		return fmt.Errorf("only the SASL, Digest, IP and Ensemble providers are supported, such as %s", saslProviderClass)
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
	if r.Auth.SuperDigest = s.value; s.value != "" && !digestID.MatchString(s.value) {
		r.warnf("%v can match no login; want USER: and the base64 of the hash of USER:PASSWORD", s)
	}
	return nil
}

func superUser(r *reader, s setting) error {
	r.Auth.SuperUsers = append(r.Auth.SuperUsers, s.value)
	return nil
}

// principalRule notes a setting that rewrites names of the form NAME@REALM.
func principalRule(offValue string) applier {
	return func(r *reader, s setting) error {
		if !strings.EqualFold(s.value, offValue) {
			r.principalRules = append(r.principalRules, s)
		}
		return nil
	}
}

func (r *reader) finishAuth() error {
	r.Auth.DigestDisabled = !r.digestEnabled && !r.digestProvider
	if r.jaasFile != "" {
		if err := r.readSASLUsers(); err != nil {
			return fmt.Errorf("%v: %w", r.settings["java.security.auth.login.config"], err)
		}
	} else if s, named := r.settings["sasl.serverconfig"]; named {
		return fmt.Errorf("%v: there is no JAAS file; set java.security.auth.login.config", s)
	}
	users := slices.Collect(maps.Keys(r.Auth.SASLUsers))
	hasRealms := slices.ContainsFunc(users, func(user string) bool { return strings.Contains(user, "@") })
	for _, s := range r.principalRules {
		if hasRealms {
			return fmt.Errorf("%v: %w", s, unsupported("shortening the Kerberos-style names in the JAAS file"))
		}
		r.warnf("%v has no effect: no SASL user has a realm", s)
	}
	if r.Auth.SASLSuperPassword != "" && !slices.Contains(users, "super") {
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
	case len(r.enforcedSchemes) > 0:
		r.warnf("%v has no effect without enforce.auth.enabled=true", r.settings["enforce.auth.schemes"])
	}
	if slices.Contains(r.Auth.RequiredSchemes, auth.SchemeSASL) {
		if !r.Auth.SASLProvider {
			return fmt.Errorf("%v: this needs authProvider.1=%s", cause, saslProviderClass)
		}
		if len(r.Auth.SASLUsers) == 0 {
			r.warnf("%v: no client can log in with SASL, because no JAAS file names a user", cause)
		}
	}
	if _, err := auth.New(r.Auth); err != nil {
		return fmt.Errorf("%v: %w", cause, err)
	}
	return nil
}

func (r *reader) readSASLUsers() error {
	// Java takes a URL here too, and a first "=" to mean "this file alone".
	content, err := readText(strings.TrimPrefix(strings.TrimPrefix(r.jaasFile, "="), "file:"))
	if err != nil {
		return err
	}
	sections, err := auth.ParseJAAS(content)
	if err != nil {
		return err
	}
	modules := sections[r.jaasSection]
	if len(modules) == 0 {
		r.warnf("%v: the file has no section %q, so SASL logins are off", r.settings["java.security.auth.login.config"], r.jaasSection)
		return nil
	}
	r.Auth.SASLUsers = map[string]string{}
	for _, module := range modules {
		if strings.HasSuffix(module.Class, ".Krb5LoginModule") {
			return fmt.Errorf("section %q uses Krb5LoginModule, and Kerberos is not supported", r.jaasSection)
		}
		if !slices.Contains(passwordModules, module.Class) {
			return fmt.Errorf("section %q uses the login module %.200q; only %s is supported", r.jaasSection, module.Class, passwordModules[0])
		}
		for option, value := range module.Options {
			if user, ok := strings.CutPrefix(option, "user_"); ok {
				if r.Auth.SASLUsers[user], err = r.expandProperties(value); err != nil {
					return fmt.Errorf("the password of %q: %w", user, err)
				}
			}
		}
	}
	return nil
}

var propertyReference = regexp.MustCompile(`\$\{[^{}]*\}`)

// expandProperties replaces each ${NAME} with the value of -DNAME, as Java does
// in a JAAS file.
func (r *reader) expandProperties(value string) (expanded string, err error) {
	expanded = propertyReference.ReplaceAllStringFunc(value, func(reference string) string {
		replacement, defined := r.properties[reference[2:len(reference)-1]]
		if !defined {
			err = errors.New("it holds a ${NAME} that no -D flag defines")
		}
		return replacement
	})
	return expanded, err
}
