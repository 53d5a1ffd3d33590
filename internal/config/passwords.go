package config

import (
	"bytes"
	"fmt"
	"strings"

	"rookery/internal/model/session"
)

const leastSecretBytes = 16

func passwordPolicy(r *reader, s setting) error {
	switch strings.ToLower(s.value) {
	case "auto":
		r.SessionPasswords = session.Automatic
	case "accept", "issue": // These are stages of the change to keyed passwords, which auto goes through by itself.
		r.SessionPasswords = session.Automatic
		r.warnf("%v now means auto; remove the line", s)
	case "java":
		r.SessionPasswords = session.JavaOnly
	case "require":
		r.SessionPasswords = session.KeyedOnly
	default:
		return fmt.Errorf("want auto, java or require%s", commentAdvice(s))
	}
	return nil
}

func (r *reader) finishPasswords() error {
	file := r.settings["rookery.sessionSecretFile"]
	switch {
	case r.secretFile == "" && r.SessionPasswords == session.KeyedOnly:
		return fmt.Errorf("%v: this needs rookery.sessionSecretFile", r.settings["rookery.sessionPasswords"])
	case r.secretFile == "":
		return nil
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
