package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"rookery/internal/security/auth"
	"rookery/internal/security/kerberos"
)

const (
	jaasKey         = "java.security.auth.login.config"
	defaultKrb5File = "/etc/krb5.conf"
)

// passwordModules only hold names and passwords. Kafka's guides use its own.
var passwordModules = []string{
	authPackage + "DigestLoginModule",
	"org.apache.kafka.common.security.plain.PlainLoginModule",
}

// loginSettings lead to the SASL credentials for clients and peers.
type loginSettings struct {
	jaasFile                                     string
	clientSection, learnerSection, quorumSection string
	sections                                     map[string][]auth.LoginModule
	krb5File, realm, kdcs                        string
	peerSASL                                     bool
	peers                                        auth.Peers
}

func loginKeys() []key {
	return []key{
		{jaasKey, "", guard | bareFlag, path(func(r *reader) *string { return &r.jaasFile })},
		{"sasl.serverconfig", "Server", guard, text(func(r *reader) *string { return &r.clientSection })},
		{"java.security.krb5.conf", defaultKrb5File, guard | bareFlag, path(func(r *reader) *string { return &r.krb5File })},
		{"java.security.krb5.realm", "", guard | bareFlag, text(func(r *reader) *string { return &r.realm })},
		{"java.security.krb5.kdc", "", guard | bareFlag, text(func(r *reader) *string { return &r.kdcs })},
		{"kerberos.removeHostFromPrincipal", "false", guard, exactBoolean(func(r *reader) *bool { return &r.Auth.Names.RemoveHost })},
		{"kerberos.removeRealmFromPrincipal", "false", guard, exactBoolean(func(r *reader) *bool { return &r.Auth.Names.RemoveRealm })},
		{"security.auth_to_local", "DEFAULT", guard, nameRules},

		{"quorum.auth.enableSasl", "false", fileOnly | guard, boolean(func(r *reader) *bool { return &r.peerSASL })},
		{"quorum.auth.learnerRequireSasl", "false", fileOnly | guard, boolean(func(r *reader) *bool { return &r.peers.LearnerRequires })},
		{"quorum.auth.serverRequireSasl", "false", fileOnly | guard, boolean(func(r *reader) *bool { return &r.peers.ServerRequires })},
		{"quorum.auth.learner.saslLoginContext", "QuorumLearner", fileOnly | guard, text(func(r *reader) *string { return &r.learnerSection })},
		{"quorum.auth.server.saslLoginContext", "QuorumServer", fileOnly | guard, text(func(r *reader) *string { return &r.quorumSection })},
		{"quorum.auth.kerberos.servicePrincipal", "zkquorum/localhost", fileOnly | guard, text(func(r *reader) *string { return &r.peers.ServiceName })},
	}
}

// exactBoolean is for the keys that Java compares with "true". Reading True as
// true would give a user another id here than on a Java server.
func exactBoolean(to field[bool]) applier {
	return func(r *reader, s setting) error {
		if s.value != "true" && strings.EqualFold(s.value, "true") {
			return errors.New("Java ZooKeeper takes this for false; write true or false in lower case") //nolint:staticcheck // A name comes first.
		}
		return boolean(to)(r, s)
	}
}

func nameRules(r *reader, s setting) (err error) {
	r.Auth.Names.Rules, err = auth.ParseNameRules(s.value)
	return err
}

func (r *reader) readJAAS() error {
	if r.jaasFile == "" {
		return nil
	}
	content, err := readText(propertyPath(r.jaasFile))
	if err == nil {
		r.sections, err = auth.ParseJAAS(content)
	}
	if err != nil {
		return fmt.Errorf("%v: %w", r.settings[jaasKey], err)
	}
	return nil
}

// login is what one section of the JAAS file holds.
type login struct {
	// principal is nil unless the section uses Kerberos, which then comes first, as in Java.
	principal      *kerberos.Principal
	passwords      map[string]string
	user, password string
}

func (r *reader) readLogin(section string) (l login, err error) {
	l.passwords = map[string]string{}
	for _, module := range r.sections[section] {
		if err := r.addModule(&l, module); err != nil {
			return l, fmt.Errorf("%v: section %q: %w", r.settings[jaasKey], section, err)
		}
	}
	return l, nil
}

func (r *reader) addModule(l *login, module auth.LoginModule) (err error) {
	options := map[string]string{}
	for name, value := range module.Options {
		options[name], err = r.expandProperties(value)
		if err != nil {
			return fmt.Errorf("the option %.200q: %w", name, err)
		}
	}
	switch {
	case strings.HasSuffix(module.Class, ".Krb5LoginModule"):
		if !strings.EqualFold(options["useKeyTab"], "true") || options["keyTab"] == "" || options["principal"] == "" || l.principal != nil {
			return errors.New("want one Krb5LoginModule, with useKeyTab=true, keyTab and principal")
		}
		config, err := r.readKrb5()
		if err == nil {
			l.principal, err = kerberos.Open(options["principal"], strings.TrimPrefix(options["keyTab"], "file:"), config)
		}
		return err
	case !slices.Contains(passwordModules, module.Class):
		return fmt.Errorf("the login module %.200q is not supported; use Krb5LoginModule or %s", module.Class, passwordModules[0])
	}
	l.user, l.password = cmp.Or(l.user, options["username"]), cmp.Or(l.password, options["password"])
	for name, value := range options {
		if user, ok := strings.CutPrefix(name, "user_"); ok {
			l.passwords[user] = value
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

func (r *reader) readKrb5() (kerberos.Config, error) {
	if (r.realm == "") != (r.kdcs == "") {
		return "", errors.New("set both java.security.krb5.realm and java.security.krb5.kdc, or neither")
	}
	if r.realm != "" {
		kdcs := strings.ReplaceAll(r.kdcs, ":", "\nkdc = ")
		return kerberos.Config(fmt.Sprintf("[libdefaults]\ndefault_realm = %s\n[realms]\n%[1]s = {\nkdc = %s\n}\n", r.realm, kdcs)), nil
	}
	content, err := readText(r.krb5File)
	if _, named := r.settings["java.security.krb5.conf"]; !named && errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return kerberos.Config(content), err
}

func (r *reader) finishClientLogins() error {
	if s, named := r.settings["sasl.serverconfig"]; named && r.jaasFile == "" {
		return fmt.Errorf("%v: there is no JAAS file; set %s", s, jaasKey)
	}
	if len(r.sections[r.clientSection]) == 0 {
		if r.jaasFile != "" && !r.peerSASL {
			r.warnf("%v: the file has no section %q, so SASL logins are off", r.settings[jaasKey], r.clientSection)
		}
		return nil
	}
	l, err := r.readLogin(r.clientSection)
	if err != nil {
		return err
	}
	r.Auth.Kerberos = l.principal
	if l.principal == nil {
		r.Auth.SASLUsers = l.passwords
	} else if len(l.passwords) > 0 {
		r.warnf("%v: section %q uses Kerberos, so its passwords have no effect", r.settings[jaasKey], r.clientSection)
	}
	names := &r.Auth.Names
	if _, hasRules := r.settings["security.auth_to_local"]; !hasRules && !names.RemoveHost && !names.RemoveRealm {
		return nil
	}
	config, err := r.readKrb5()
	names.DefaultRealm = config.DefaultRealm()
	if names.DefaultRealm == "" && l.principal != nil {
		names.DefaultRealm = l.principal.Realm()
	}
	return err
}

func (r *reader) finishPeerLogins() error {
	switch {
	case r.peers.ServerRequires && !r.peers.LearnerRequires:
		return fmt.Errorf("%v: this needs quorum.auth.learnerRequireSasl=true", r.settings["quorum.auth.serverRequireSasl"])
	case r.peers.LearnerRequires && !r.peerSASL:
		return fmt.Errorf("%v: this needs quorum.auth.enableSasl=true", r.settings["quorum.auth.learnerRequireSasl"])
	case !r.peerSASL || r.Ensemble == nil:
		return nil
	}
	cause := r.settings["quorum.auth.enableSasl"]
	for _, section := range []string{r.quorumSection, r.learnerSection} {
		if len(r.sections[section]) == 0 {
			return fmt.Errorf("%v: this needs a section %q in the JAAS file that %s names", cause, section, jaasKey)
		}
	}
	server, serverErr := r.readLogin(r.quorumSection)
	learner, err := r.readLogin(r.learnerSection)
	if err := errors.Join(serverErr, err); err != nil {
		return err
	}
	peers := r.peers
	peers.Service, peers.Passwords, peers.User, peers.Password = server.principal, server.passwords, learner.user, learner.password
	switch {
	case r.fipsMode && (server.principal == nil || learner.principal == nil):
		return fmt.Errorf("%v: this forbids DIGEST-MD5 between servers; use Kerberos", r.settings["fips-mode"])
	case learner.principal != nil:
		peers.Client, err = learner.principal.NewClient()
		if err != nil {
			return fmt.Errorf("%v: %w", cause, err)
		}
	case learner.user == "":
		return fmt.Errorf("%v: section %q needs a username and a password", r.settings[jaasKey], r.learnerSection)
	}
	r.Ensemble.SASL = &peers
	return nil
}
