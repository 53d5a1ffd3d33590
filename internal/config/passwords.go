package config

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// PasswordStage says how far a server has moved from Java's session passwords,
// which follow from the session id, to those keyed by a secret.
type PasswordStage uint8

// The stages, in the order in which an ensemble goes through them.
const (
	// PasswordsJava issues and accepts only Java's.
	PasswordsJava PasswordStage = iota
	// PasswordsAccept issues Java's and accepts both.
	PasswordsAccept
	// PasswordsIssue issues keyed ones and accepts both.
	PasswordsIssue
	// PasswordsRequire issues and accepts only keyed ones.
	PasswordsRequire
)

var passwordStages = []string{"java", "accept", "issue", "require"}

func (s PasswordStage) String() string { return passwordStages[s] }

const leastSecretBytes = 16

func passwordStage(r *reader, s setting) error {
	stage := slices.Index(passwordStages, strings.ToLower(s.value))
	if stage < 0 {
		return fmt.Errorf("want one of %q%s", passwordStages, commentAdvice(s))
	}
	r.SessionPasswords = PasswordStage(stage)
	return nil
}

func (r *reader) finishPasswords() error {
	file := r.settings["rookery.sessionSecretFile"]
	switch {
	case r.SessionPasswords == PasswordsJava && r.secretFile != "":
		r.warnf("%v has no effect while rookery.sessionPasswords is java", file)
		return nil
	case r.SessionPasswords == PasswordsJava:
		return nil
	case r.secretFile == "":
		return fmt.Errorf("%v: this needs rookery.sessionSecretFile", r.settings["rookery.sessionPasswords"])
	}
	content, err := readBytes(r.secretFile)
	if err != nil {
		return fmt.Errorf("%v: %w", file, err)
	}
	// Servers must agree on the secret however each one's copy was saved.
	r.SessionSecret = bytes.Trim(bytes.TrimPrefix(content, []byte("\ufeff")), " \t\r\n")
	if len(r.SessionSecret) < leastSecretBytes {
		return fmt.Errorf("%v: the secret has %d bytes and needs at least %d; `openssl rand -hex 32` makes one",
			file, len(r.SessionSecret), leastSecretBytes)
	}
	return nil
}
