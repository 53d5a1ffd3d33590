package config

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// jvmTLSRules restrict TLS in the JVM, as flags or in its security properties.
var jvmTLSRules = []string{
	"jdk.tls.server.protocols", "jdk.tls.server.cipherSuites", "jdk.tls.server.SignatureSchemes", "jdk.tls.namedGroups",
	"jdk.tls.disabledAlgorithms", "jdk.certpath.disabledAlgorithms",
}

// refusedJVMKeys are security restrictions that the JVM enforces, not ZooKeeper. Ignoring one would lift it unnoticed.
func refusedJVMKeys() []key {
	keys := []key{
		{"java.security.manager", "", guard | bareFlag, refused("a Java security manager", "allow", "disallow")},
		{"java.security.properties", "", guard | bareFlag, securityProperties},
	}
	for _, name := range jvmTLSRules {
		keys = append(keys, key{name, "", guard | bareFlag, jvmTLSRule})
	}
	return keys
}

func jvmTLSRule(r *reader, s setting) error {
	r.jvmTLSRules = append(r.jvmTLSRules, s)
	return nil
}

// securityProperties reads the file instead of refusing the flag, since many such files only set how long DNS answers are cached.
func securityProperties(r *reader, s setting) error {
	path := propertyPath(s.value)
	values, err := readProperties(path)
	if errors.Is(err, fs.ErrNotExist) && !isComputed(path) {
		return nil // Java also ignores a file that is missing.
	}
	for _, inside := range settingsOf(values, quoteIfOdd(path)) {
		switch {
		case strings.HasPrefix(inside.name, "login.config.url."):
			return fmt.Errorf("its %s is not read; name the JAAS file with %s, and remove that line", quoteIfOdd(inside.name), jaasKey)
		case slices.Contains(jvmTLSRules, inside.name):
			r.jvmTLSRules = append(r.jvmTLSRules, inside)
		}
	}
	return err
}

// propertyPath returns the file that a JVM flag names. Java takes a URL too, and a first "=" to mean "this file alone".
func propertyPath(value string) string {
	return strings.TrimPrefix(strings.TrimPrefix(value, "="), "file:")
}

func (r *reader) checkJVMTLSRules() error {
	if len(r.jvmTLSRules) == 0 || (!r.clientTLS.used && !r.peerTLS.used && !r.metricsTLS.used) {
		return nil
	}
	return fmt.Errorf("%v restricts only a JVM; restrict TLS with ssl.enabledProtocols, ssl.ciphersuites and their ssl.quorum. twins, and remove it", r.jvmTLSRules[0])
}
