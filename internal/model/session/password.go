package session

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"
	"sync"

	"rookery/internal/replication"
	"rookery/jute"
)

// PasswordSize is the length of every session password.
const PasswordSize = 16

// Password proves that a client owns its session.
type Password [PasswordSize]byte

// Policy is the operator's choice of which passwords are used.
type Policy uint8

const (
	// Automatic uses keyed passwords whenever every member supports them.
	Automatic Policy = iota
	// JavaOnly hands out Java's passwords on the whole ensemble, to prepare a move back to Java.
	JavaOnly
	// KeyedOnly never hands out or takes Java's passwords. It needs the operator's secret.
	KeyedOnly
)

// Kind says how a password is made.
type Kind uint8

const (
	// Invalid means that a password does not belong to the session.
	Invalid Kind = iota
	// Java is computed from the session id alone.
	Java
	// Keyed is computed from the id and a secret. The secret is the keyring's for a keyed id, and otherwise the
	// operator's.
	Keyed
)

// Passwords says which passwords a server gives out and takes. It is never changed in place.
// The zero value behaves as Java does.
type Passwords struct {
	Keyring replication.Keyring
	Policy  Policy
	// OperatorSecret is from rookery.sessionSecretFile, or nil.
	OperatorSecret []byte
}

// Agreed reports whether the ensemble has agreed to give new sessions keyed passwords.
func (p *Passwords) Agreed() bool {
	return p.Keyring.Stage == replication.KeyedPasswords && p.Policy != JavaOnly
}

// ForNew returns the kind of password that a new session gets. Its id must be keyed if Agreed.
func (p *Passwords) ForNew() Kind {
	if p.Agreed() || p.Policy == KeyedOnly {
		return Keyed
	}
	return Java
}

// ForResumed returns the kind of password to give a session that has reconnected with a valid password of the kind
// shown. It returns Invalid while this server may give out only Java's passwords, but other members would still refuse
// one for this session.
func (p *Passwords) ForResumed(id jute.SessionID, shown Kind) Kind {
	beganKeyed := KeyedSerial(id) != 0
	switch {
	case p.Policy == KeyedOnly:
		return Keyed
	case beganKeyed && p.Keyring.Stage == replication.JavaPasswords, !beganKeyed && p.Policy == JavaOnly:
		return Java
	case p.Policy == JavaOnly:
		return Invalid
	}
	return shown
}

// Issue returns the session's password of a kind that ForNew or ForResumed gave.
func (p *Passwords) Issue(id jute.SessionID, kind Kind) Password {
	if kind == Keyed {
		return keyedPassword(p.secretOf(id), id)
	}
	return javaPassword(id)
}

// Check returns the kind of password that given is for the session.
func (p *Passwords) Check(id jute.SessionID, given []byte) Kind {
	matches := func(want Password) bool { return hmac.Equal(want[:], given) }
	onlyKeyed := p.Policy == KeyedOnly || (p.Keyring.Stage == replication.KeyedPasswords && KeyedSerial(id) > p.Keyring.OpenThrough)
	switch secret := p.secretOf(id); {
	case secret != nil && matches(keyedPassword(secret, id)):
		return Keyed
	case !onlyKeyed && matches(javaPassword(id)):
		return Java
	}
	return Invalid
}

func (p *Passwords) secretOf(id jute.SessionID) []byte {
	if KeyedSerial(id) != 0 && p.Keyring.HasSecret() {
		return p.Keyring.Secret[:]
	}
	return p.OperatorSecret
}

// signer is an HMAC that is kept for reuse. A new one makes more garbage than all the rest of a resume.
type signer struct {
	secret, scratch []byte
	mac             hash.Hash
}

var signers = sync.Pool{New: func() any { return new(signer) }}

// keyedPassword's formula must never change, because clients keep their passwords across upgrades.
func keyedPassword(secret []byte, id jute.SessionID) Password {
	s := signers.Get().(*signer)
	defer signers.Put(s)
	if s.mac == nil || !hmac.Equal(s.secret, secret) {
		s.secret, s.mac = slices.Clone(secret), hmac.New(sha256.New, secret)
	}
	s.mac.Reset()
	s.scratch = jute.AppendInt64(append(s.scratch[:0], "rookery session password "...), id)
	s.mac.Write(s.scratch)
	s.scratch = s.mac.Sum(s.scratch[:0])
	return Password(s.scratch[:PasswordSize])
}

// javaPassword is computed from the id alone, as on every Java server, so that a session can move between Java and
// Rookery. Whoever knows the id knows the password.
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
