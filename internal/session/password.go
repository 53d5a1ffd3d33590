package session

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"

	"rookery/jute"
)

// PasswordSize is the length of every session password.
const PasswordSize = 16

// Password proves that a client owns its session.
type Password [PasswordSize]byte

// Policy is the operator's word on which passwords are used.
type Policy uint8

const (
	// Automatic keys passwords whenever every member can.
	Automatic Policy = iota
	// JavaOnly hands out Java's passwords on the whole ensemble, to prepare a move back to Java.
	JavaOnly
	// KeyedOnly never hands out or takes Java's passwords. It needs the operator's secret.
	KeyedOnly
)

// Passwords says which passwords a server gives out and takes. The zero value behaves as Java does.
type Passwords struct {
	// Secret, if set, makes passwords keyed by it valid. Every member needs the same one.
	Secret                 []byte
	IssueKeyed, RefuseJava bool
}

// Issue returns the password to give the owner of id.
func (p *Passwords) Issue(id jute.SessionID) Password {
	if p.IssueKeyed {
		return p.keyed(id)
	}
	return javaPassword(id)
}

// Check reports whether given opens the session, and if so whether it is the keyed kind.
func (p *Passwords) Check(id jute.SessionID, given []byte) (valid, keyed bool) {
	if len(p.Secret) > 0 {
		if want := p.keyed(id); hmac.Equal(want[:], given) {
			return true, true
		}
	}
	want := javaPassword(id)
	return hmac.Equal(want[:], given) && !p.RefuseJava, false
}

// keyed must never change: clients hold its results across upgrades.
func (p *Passwords) keyed(id jute.SessionID) Password {
	mac := hmac.New(sha256.New, p.Secret)
	mac.Write(jute.AppendInt64([]byte("rookery session password "), id))
	return Password(mac.Sum(nil)[:PasswordSize])
}

// javaPassword follows from the id alone, as on every Java server, so that a
// session can move between the two kinds. Whoever knows the id knows the password.
func javaPassword(id jute.SessionID) (password Password) {
	// The parameters of java.util.Random, and ZooKeeper's fixed salt.
	const multiplier, increment, mask, salt = 0x5DEECE66D, 11, 1<<48 - 1, 0xB3415C00
	state := (uint64(id) ^ salt ^ multiplier) & mask
	for i := 0; i < PasswordSize; i += 4 {
		state = (state*multiplier + increment) & mask
		binary.LittleEndian.PutUint32(password[i:], uint32(state>>16))
	}
	return password
}
